"""Hold the GPU's kernels to budgets, in the emulator's counts. It would also raise on a race."""

import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda")
sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))
from emulator import Counts
from gpu_counts import cases, force_traffic, heated, step_counts

from mdflow.engine.cuda.variants import COUNTED, DEFAULTS, prune_warps


def test_a_j14_step_keeps_to_its_budgets(reference_data):
    case = heated(cases.j14(reference_data))
    atoms = len(case.system)
    warps, tiles = (sum(step_counts(case, each).values(), Counts()) for each in DEFAULTS)
    assert warps.launches <= 10
    assert warps.global_atomics <= 150 * atoms < tiles.global_atomics / 10
    assert warps.sectors <= 2500 * atoms < tiles.sectors / 2
    assert warps.warp_instructions <= 7500 * atoms
    assert warps.bank_conflicts == 0 < warps.shared_accesses


def test_the_counts_that_the_tuner_prunes_by_are_true():
    case = heated(cases.shipped_j14())
    for lanes, recorded in COUNTED.items():
        assert list(force_traffic(case, lanes)) == pytest.approx(list(recorded), rel=0.03)
    faults = prune_warps()
    assert {variant.threads_per_atom for variant, fault in faults.items() if not fault} == {4, 8}
    assert not faults[DEFAULTS[0]]
