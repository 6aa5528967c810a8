"""The counters that Flink's and Dataflow's pages show, in the namespace `shardwright`."""

from collections import Counter
from typing import Any

from apache_beam.metrics.metric import Metrics, MetricsFilter

from shardwright.core.rejects import Reason

_NAMESPACE = "shardwright"


def add_to(name: str, amount: int = 1) -> None:
    Metrics.counter(_NAMESPACE, name).inc(amount)


def add_rejects(reason: Reason, amount: int = 1) -> None:
    add_to(f"rejected_{reason.name.lower()}", amount)


def counters_of(job: Any) -> dict[str, int]:
    """Of a job that has ended, summed over its steps. A runner that cannot tell counts repeated work twice."""
    totals = Counter[str]()
    for counter in job.metrics().query(MetricsFilter().with_namespace(_NAMESPACE))["counters"]:
        totals[counter.key.metric.name] += counter.result
    return dict(sorted(totals.items()))
