import functools

import numpy as np

from shardwright.converting.fingerprints import function_fingerprint

SOURCE = """
GAIN = {gain}
def helper(pixels): return pixels {operator} GAIN
def change(pixels, rng, extra={default}): return [helper(pixels) for _ in {{"a", "b"}}][0]
"""


def defined(gain=1, operator="+", default=0):
    exec(SOURCE.format(gain=gain, operator=operator, default=default), names := {})
    return names["change"]


class Shift:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, pixels, rng):
        return pixels + self.amount


def adding(amount):
    return lambda pixels, rng: pixels + amount


def variants():
    return [
        *(defined(), defined(gain=2), defined(operator="-"), defined(default=1)),
        *(adding(1), adding(2), adding(np.zeros(3000)), adding(np.arange(3000) == 1500)),
        *(Shift(1), Shift(2), Shift(1).__call__, functools.partial(defined(), extra=5)),
    ]


def test_a_function_is_known_by_all_that_decides_its_result():
    first, second = (list(map(function_fingerprint, variants())) for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)
