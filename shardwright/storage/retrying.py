"""The one policy for every request to a store. The clients' own retries are switched off."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from shardwright.core import activity
from shardwright.core.errors import ShardwrightError, UsageError

PATIENCE = "SHARDWRIGHT_RETRY_SECONDS"
_LEAST_ATTEMPTS, _NOTICED_ATTEMPT = 3, 6
T = TypeVar("T")


def _patience() -> int:
    if not (text := os.environ.get(PATIENCE) or "60").isdecimal():
        raise UsageError(f"{PATIENCE} is {text!r}. Set it to a whole number of seconds.")
    return int(text)


def retried(request: Callable[[], T], may_pass: Callable[[Exception], bool], path: str) -> T:
    first_failure: list[float] = []  # the clock starts there, as a request may be a long upload

    def is_hopeless(state: tenacity.RetryCallState) -> bool:
        first_failure[:] = first_failure or [time.monotonic()]
        return time.monotonic() - first_failure[0] >= _patience() and state.attempt_number >= _LEAST_ATTEMPTS

    def show_life(state: tenacity.RetryCallState) -> None:
        activity.working_on(path)
        if state.attempt_number == _NOTICED_ATTEMPT:
            activity.report(activity.Warned("store", f"Requests for {path} are failing. Trying for {_patience()} s."))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, Exception) and not isinstance(error, ShardwrightError) and may_pass(error)
        ),
        wait=tenacity.wait_random_exponential(multiplier=0.25, max=10),
        stop=is_hopeless,
        before_sleep=show_life,
        reraise=True,
    )(request)
