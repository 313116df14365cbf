"""Random numbers with no state: each is a hash of the key, the step and a channel.

So they do not depend on which thread draws them, and a checkpoint need hold only the step.
"""

import math

import numpy as np

from mdflow.jit import device

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@device
def _mix(x: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood, OOPSLA 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@device
def substream(stream: np.uint64, index: int) -> np.uint64:
    return _mix(stream + _GOLDEN * np.uint64(index + 1))


@device
def uniform(stream: np.uint64) -> float:
    """Between 0 and 1, and never either."""
    return float((np.int64(stream >> np.uint64(12)) + 0.5) * 2.0**-52)


@device
def normal(stream: np.uint64, channel: int) -> float:
    """By Box and Muller's method."""
    own = substream(stream, channel)
    radius = math.sqrt(-2 * math.log(uniform(own)))
    return radius * math.cos(2 * math.pi * uniform(substream(own, 0)))


@device
def chi_squared(stream: np.uint64, freedom: float) -> float:
    """By Marsaglia and Tsang's gamma variates; `freedom` is at least 2."""
    d = freedom / 2 - 1 / 3
    attempt = 0
    while True:
        x = normal(stream, attempt)
        root = 1 + x / math.sqrt(9 * d)
        v = root * root * root
        threshold = math.log(uniform(substream(stream, attempt + 1)))
        if v > 0 and threshold < x * x / 2 + d * (1 - v + math.log(v)):
            return 2 * d * v
        attempt += 2
