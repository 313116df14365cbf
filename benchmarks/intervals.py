"""How often the 95% intervals cover the truth, over seeded trials of correlated synthetic data.

python benchmarks/intervals.py [--trials 10000] [--seed 0]
"""

import argparse

import numpy as np
from scipy.signal import lfilter

from mdflow.methods.sizing import growth_needed
from mdflow.stats.estimate import Estimate
from mdflow.stats.pooling import pool
from mdflow.study.material_points import FIRST_PRODUCTION_PS

TRUTH, SAMPLE_PS, MEMORY_PS = 1.0, 2.0, 2.0
RUN_PS, LONGEST_PS = 400.0, 6400.0
TARGET = 0.03


def draw(
    rng: np.random.Generator, arrangements: int, replicas: int, scatter: float, ps: float
) -> np.ndarray:
    """(arrangements, replicas, samples), whose thermal error is TARGET after RUN_PS.

    The scatter is in units of one arrangement's thermal error at that time.
    """
    memory, burn_in = np.exp(-SAMPLE_PS / MEMORY_PS), 20
    shocks = rng.normal(size=(arrangements, replicas, burn_in + round(ps / SAMPLE_PS)))
    noise = lfilter([1 - memory], [1, -memory], shocks)[..., burn_in:]
    offsets = scatter * rng.normal(size=(arrangements, 1, 1))
    size = TARGET * np.sqrt(arrangements)
    return TRUTH + size * (offsets + noise * np.sqrt(replicas * RUN_PS / SAMPLE_PS))


def stop_at_target(series: np.ndarray) -> Estimate:
    ps = FIRST_PRODUCTION_PS
    while True:
        found = pool(series[..., : round(ps / SAMPLE_PS)], SAMPLE_PS)
        growth = growth_needed(found, TARGET)
        if growth == 1 or ps >= LONGEST_PS:
            return found
        ps = min(ps * growth, LONGEST_PS)


def coverage(
    arrangements: int, replicas: int, scatter: float, stopped: bool, trials: int, seed: int = 0
) -> float:
    rng, covered = np.random.default_rng(seed), 0
    for _ in range(trials):
        series = draw(rng, arrangements, replicas, scatter, LONGEST_PS if stopped else RUN_PS)
        found = stop_at_target(series) if stopped else pool(series, SAMPLE_PS)
        covered += found.low <= TRUTH <= found.high
    return covered / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("arrangements replicas scatter  fixed length  stopped by target_error")
    designs = [(1, 1, 0), (1, 5, 0)]
    designs += [(count, 1, scatter) for count in (2, 3, 6) for scatter in (0, 1, 2, 5)]
    for design in designs:
        fixed, stopped = (coverage(*design, s, options.trials, options.seed) for s in (False, True))
        print("{:12} {:8} {:7}".format(*design), f"{fixed:13.1%} {stopped:24.1%}", flush=True)


if __name__ == "__main__":
    main()
