"""The counters that Flink's and Dataflow's pages show, in the namespace `shardwright`."""

from apache_beam.metrics.metric import Metrics

from shardwright.core.rejects import Reason


def add_to(name: str, amount: int = 1) -> None:
    Metrics.counter("shardwright", name).inc(amount)


def add_rejects(reason: Reason, amount: int = 1) -> None:
    add_to(f"rejected_{reason.name.lower()}", amount)
