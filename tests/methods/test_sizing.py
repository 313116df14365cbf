from types import SimpleNamespace

import numpy as np
import pytest
from synthetic_runs import CRYSTAL, evidence, green_kubo_run, hnemd_run, nemd_run

from mdflow.methods.hnemd import linearity
from mdflow.methods.hnemd.sizing import choose_force
from mdflow.methods.sizing import next_production
from mdflow.registry import analyse_point, method_named


def next_step(point, *longest_ps):
    return next_production(point, method_named(point.method).conduction(point), *longest_ps)


def search(rng, response, precision=0.05):
    """The runs at the force chosen, and those at each other."""
    tried = {}
    while not (step := choose_force(list(tried.values()), CRYSTAL.volume, precision)).settled:
        assert step.force_per_A not in tried
        force = step.force_per_A
        tried[force] = [hnemd_run(rng, response(force), force, step.sampled_ps)]
    return tried.pop(step.force_per_A), list(tried.values())


def test_a_linear_response_keeps_the_strongest_force():
    rng = np.random.default_rng(0)
    forces = [search(rng, lambda _: 2.5)[0][0].stage.driving_force_per_A[1] for _ in range(60)]
    assert np.mean(np.array(forces) == 8e-4) > 0.85


def test_the_interval_covers_the_linear_kappa_after_a_search():
    """At the worst strength of non-linearity: a bias about as large as the error."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        runs, others = search(rng, lambda force: 2.5 * (1 + (force / 3e-3) ** 2))
        kappa, _ = linearity.assess(linearity.trials([runs])[0], linearity.trials(others))
        covered.append(kappa.low < 2.5 < kappa.high)
    assert np.mean(covered) >= 0.95


def test_two_saturated_forces_that_agree_do_not_end_the_search():
    def saturating(force):
        return 50 * (1 + min(force / 4e-4, 1) ** 2)

    runs, others = search(np.random.default_rng(0), saturating, precision=0.03)
    result = analyse_point(evidence(runs, other_forces=others))
    assert result.driving_force_per_A <= 1e-4
    kappa = result.kappa_W_mK
    assert kappa.low < 50 < kappa.high and kappa.high - kappa.mean > kappa.bias > 0
    assert result.details.linearity.detectable_W_mK == pytest.approx(1.3 * 0.03 * 50, rel=0.5)


def test_nor_do_they_when_two_arrangements_give_a_wide_interval():
    rng = np.random.default_rng(0)
    tried = [
        [hnemd_run(rng, kappa, force, 500, loud=0, arrangement=kappa) for kappa in (40, 60)]
        for force in (8e-4, 1.6e-3)
    ]
    assert not choose_force(tried, CRYSTAL.volume).settled


@pytest.mark.parametrize(
    ("make", "target"), [(hnemd_run, 0.05), (green_kubo_run, 0.15), (nemd_run, 0.02)]
)
def test_production_grows_until_the_target_is_met(make, target):
    ps, status = 100.0, "extend"
    while status == "extend":
        point = evidence([make(np.random.default_rng(0), ps=ps)], target_error=target)
        step = next_step(point)
        ps, status = step.production_ps, step.status
    result = analyse_point(point)
    assert status == "done" and not result.warnings
    assert target / 2.5 < result.kappa_W_mK.error / result.kappa_W_mK.mean <= target


def test_production_ends_at_its_budget_or_when_time_cannot_help():
    rng = np.random.default_rng(0)
    short = evidence([hnemd_run(rng, ps=500)], target_error=0.01)
    assert next_step(short, 800).production_ps == 800
    assert next_step(short, 500).status == "exhausted"
    runs = [hnemd_run(rng, kappa, ps=10_000, arrangement=kappa) for kappa in (2, 3, 4)]
    scattered = evidence(runs, target_error=0.08)
    assert next_step(scattered).status == "unreachable"
    assert "the arrangements differ" in analyse_point(scattered).warnings[0]


def test_the_predicted_errors_are_those_found():
    rng = np.random.default_rng(0)
    channel = {"layers": [0, 0, 5, 0], "bath_offset_K": 90.0, "temperature_K": 900.0}
    for make, method, volume, conditions in (
        (hnemd_run, "hnemd", CRYSTAL.volume, {"driving_force_per_A": 4e-4}),
        (green_kubo_run, "green-kubo", CRYSTAL.volume, {}),
        (nemd_run, "nemd", 25.2**2 * 21, channel),
    ):
        kappa = analyse_point(evidence([make(rng, ps=2000) for _ in range(5)])).kappa_W_mK
        point = SimpleNamespace(
            conditions=SimpleNamespace(**conditions),
            assumed_kappa_W_mK=kappa.mean,
            volume_A3=volume,
            length_A=21,
        )
        error, at_1_ps = (method_named(method).predicted_error(point, ps) for ps in (10_000, 1))
        assert kappa.error / kappa.mean == pytest.approx(error, rel=0.2)
        assert (at_1_ps / error) ** 2 == pytest.approx(10_000)
