from dataclasses import replace

import numpy as np
import pytest
from scipy import constants
from studies import plan
from synthetic_runs import evidence, hnemd_run

from benchmarks import force_error as toy
from mdflow.core.errors import InputError
from mdflow.core.protocol import Thermostat
from mdflow.methods.hnemd.force_error import NOISE_LEVELS, coupling_for, extrapolate
from mdflow.registry import analyse_point
from mdflow.stats.estimate import with_interval
from mdflow.study.plan import read_plan
from mdflow.workflow.results.gather import standing_of

MASS_AMU, ERROR_EV_A = (24.305 + 15.999) / 2, 0.1
_NEWTONS = ERROR_EV_A * constants.eV / constants.angstrom
OWN_RATE_PER_FS = _NEWTONS**2 * 1e-30 / (2 * MASS_AMU * constants.atomic_mass * constants.k * 900)
"""The friction that goes with a random force of 100 meV/Å, drawn each femtosecond."""


def corrected(kappa_at, step_fs):
    """`kappa_at` takes the whole friction, in units of the potential's own."""
    rng = np.random.default_rng(0)

    def run(friction, **changes):
        made = hnemd_run(rng, kappa_at(friction), force=2e-3, loud=0)
        return replace(made, stage=replace(made.stage, time_step_fs=step_fs, **changes))

    noisy = []
    for level in NOISE_LEVELS:
        coupling_fs = coupling_for(level * ERROR_EV_A, MASS_AMU, 900, step_fs)
        bath = Thermostat("langevin", 900, coupling_fs)
        noisy.append([run(1 + 1 / (coupling_fs * OWN_RATE_PER_FS), thermostat=bath)])
    result = analyse_point(evidence([run(1)], noisy=noisy, force_error_eV_A=ERROR_EV_A))
    assert result.kappa_W_mK.mean == pytest.approx(kappa_at(1), rel=1e-4)
    return result.details.force_error.corrected_W_mK.mean


@pytest.mark.parametrize("step_fs", [0.5, 1, 2, 3])
def test_the_true_kappa_is_found_at_any_time_step(step_fs):
    def one_lifetime(friction):
        return 5 / (1 + 0.033 * friction)

    def linear_in_the_error(friction):
        return 5 / (1 + 0.2 * np.sqrt(friction))

    def debye(friction):
        """Rates that grow as ω², which neither term of the fit describes. κ is 15% too low."""
        root = np.sqrt(0.01 * friction)
        return 5 * (1 - root * np.arctan(1 / root))

    assert corrected(one_lifetime, step_fs) == pytest.approx(5, rel=1e-3)
    assert corrected(linear_in_the_error, step_fs) == pytest.approx(5, rel=1e-3)
    assert corrected(debye, step_fs) == pytest.approx(5, rel=0.015)


def test_the_interval_holds_the_true_kappa():
    rng, errors = np.random.default_rng(0), np.array([0.1, 0.17, 0.3, 0.44])
    truths = 5 / (1 + errors + 3 * errors**2)
    found = [
        extrapolate(errors, [with_interval(rng.normal(k, 0.01 * k), 0.01 * k, 200) for k in truths])
        for _ in range(400)
    ]
    held = [each.corrected_W_mK.low < 5 < each.corrected_W_mK.high for each in found]
    assert 0.92 < np.mean(held) < 0.98


def test_two_levels_do_not_fix_a_parabola():
    assert extrapolate([0.1, 0.2], [with_interval(k, 0.01, 50) for k in (5, 4)]) is None


def test_friction_lowers_the_kappa_of_a_real_crystal_alike_at_any_time_step():
    rng = np.random.default_rng(0)
    short, long, weak = (
        toy.conductivity(rng, 200, step_fs, 4e-3, friction)
        for step_fs, friction in ((1, 4e-3), (3, 4e-3), (3, 4e-3 / 3))
    )
    assert abs(short.mean - long.mean) < 3 * np.hypot(short.error, long.error)
    assert weak.mean - long.mean > 5 * np.hypot(weak.error, long.error)


def test_the_runs_with_noise_are_those_that_earlier_releases_stored(tmp_path):
    """The time constant is hashed into a run's folder."""
    controller = plan(tmp_path, force_error_meV_A=100)
    noisy = standing_of(controller.out, controller.plan.points[0]).noisy
    assert [each.conditions.noise_coupling_fs for each in noisy] == [7700, 1930, 856]


def planned_errors(folder, errors):
    plan(folder, temperatures_K=[300, 900], force_error_meV_A=errors)
    return [point.force_error_eV_A for point in read_plan(folder / "results").points]


@pytest.mark.parametrize(
    ("given", "expected"),
    [(80, [0.08, 0.08]), ("80", [0.08, 0.08]), ({900: 110, 600: 90, 300.0: 60}, [0.06, 0.11])],
)
def test_each_temperature_takes_its_own_error(tmp_path, given, expected):
    assert planned_errors(tmp_path, given) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({300: 60}, "no error for 900 K"),
        ({}, "no error for 300 and 900 K"),
        ([60, 110], "like {300: 60, 900: 100}"),
        ({"300 K": 60, "900 K": 110}, "a number of kelvins"),
        ({"300": 60, "3e2": 70, "900": 110}, "given twice"),
        ({300: 60, 900: 0.11}, "force_error_meV_A.900: cannot use 0.11"),
        (0.08, "force_error_meV_A: cannot use 0.08"),
    ],
)
def test_a_mistake_in_the_errors_is_named_with_its_line(tmp_path, given, said):
    with pytest.raises(InputError) as caught:
        planned_errors(tmp_path, given)
    assert said in str(caught.value) and caught.value.line
