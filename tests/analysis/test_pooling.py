import numpy as np
import pytest
from scipy.signal import lfilter

from mdflow.analysis.checks import find_warnings
from mdflow.analysis.hnemd import Summary, predicted_variance, summarise
from mdflow.analysis.pooling import Estimate, pool
from mdflow.core.result import StageResult


def correlated(rng, shape, memory=0.9):
    return lfilter([1 - memory], [1, -memory], rng.normal(size=shape))


@pytest.mark.parametrize(
    ("arrangements", "replicas", "scatter"), [(1, 1, 0), (1, 4, 0), (3, 2, 0), (6, 2, 0.1)]
)
def test_the_error_matches_the_true_spread_of_the_mean(arrangements, replicas, scatter):
    rng = np.random.default_rng(0)
    estimates = [
        pool(
            correlated(rng, (arrangements, replicas, 2000))
            + scatter * rng.normal(size=(arrangements, 1, 1)),
            sample_ps=0.1,
        )
        for _ in range(200)
    ]
    true_error = np.sqrt((1 / 2000 / replicas + scatter**2) / arrangements)
    assert np.std([each.mean for each in estimates]) == pytest.approx(true_error, rel=0.15)
    # Never letting arrangements shrink the error errs on the safe side.
    assert 0.9 < np.sqrt(np.mean([each.error**2 for each in estimates])) / true_error < 1.25
    if scatter:
        found = np.sqrt(np.mean([each.arrangement_scatter**2 for each in estimates]))
        assert found == pytest.approx(scatter, rel=0.1)


def test_replicas_that_agree_by_luck_do_not_shrink_the_error():
    series = correlated(np.random.default_rng(1), (5, 2000))
    lucky = series - series.mean(axis=1, keepdims=True)
    assert pool([lucky], 0.1).error == pytest.approx(0.01, rel=0.2)


def test_replicas_that_disagree_widen_it():
    series = correlated(np.random.default_rng(1), (2, 2000)) + np.array([[0], [2]])
    assert pool([series], 0.1).error == pytest.approx(1, rel=0.05)


def stage(current, volume):
    count = len(current)
    heat = np.zeros((count, 3, 3))
    heat[:, 1, 0], heat[:, 1, 1], heat[:, 0, 1] = 0.75 * current, 0.25 * current, 1e9
    cells = np.tile(np.eye(3) * volume ** (1 / 3), (count, 1, 1))
    ones = np.ones(count)
    return StageResult(900 * ones, ones, ones, np.outer(ones, [1, 2, 3, 9, 9, 9]), cells, heat)


def test_kappa_in_si_units_and_the_floor_under_its_error():
    # 1 eV Å/fs over 900 K, 1e5 Å³ and 1e-3/Å, each written in SI.
    expected = (1.602177e-19 * 1e-10 / 1e-15) / (900 * 1e-25 * 1e7)
    summary = summarise([[stage(np.ones(100), 1e5)]], 1, 900, 1e-3, sample_ps=0.1)
    assert summary.kappa_W_mK.mean == pytest.approx(expected, rel=1e-6)
    floor = np.sqrt(2 * expected * 1.380649e-23 / (1e-25 * 1e-11 * 1e14))
    assert summary.kappa_W_mK.error == pytest.approx(floor, rel=1e-6)
    assert (summary.pressure_GPa.mean, summary.sampled_ps) == pytest.approx((2, 10))


def test_published_runs(reference_data):
    folders = sorted((reference_data / "j14" / "hnemd-900K").glob("run*"))
    runs = [np.loadtxt(folder / "kappa.out")[:, 2:4].sum(axis=1) for folder in folders]
    estimate = pool([runs], sample_ps=10_000 / len(runs[0]))
    assert estimate.mean == pytest.approx(2.376, abs=0.001)
    # A hundred blocks know their own spread to 7%. The five means alone give 0.011.
    assert estimate.error == pytest.approx(0.033, rel=0.15)
    predicted = predicted_variance(2.376, 42.73558**3, 50_000, 4e-4) ** 0.5
    assert predicted == pytest.approx(0.032, abs=0.001)


@pytest.mark.parametrize(
    ("kappa", "pressure", "target", "kelvin", "ps", "expected"),
    [
        ((2.4, 0.1), 0.05, 0, 901, 500, None),
        ((2.4, 0.1), 10.1, 10, 901, 500, None),
        ((2.4, 0.1), 4.3, None, 900, 500, "pressure of 4.30 GPa"),
        ((2.4, 0.1), -0.8, 0, 900, 500, "raise relaxation_ps"),
        ((2.4, 0.1), 0, 0, 950, 500, "950 K and not 900"),
        ((2.4, 0.1), 0, 0, 900, 10, "10 ps are too short"),
        ((2.4, 0.48), 0, 0, 900, 500, "4.0 times the production_ps"),
        ((-0.3, 0.48), 0, 0, 900, 500, "from zero"),
    ],
)
def test_warnings(kappa, pressure, target, kelvin, ps, expected):
    estimates = (Estimate(*pair, None) for pair in (kappa, (pressure, 0.01), (kelvin, 1)))
    warnings = find_warnings(Summary(*estimates, 1e5, ps, ps), 900, target, 4e-4)
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


def test_a_strong_driving_force_is_flagged():
    sound = Summary(*(Estimate(mean, 0.01, None) for mean in (2.4, 0, 900)), 1e5, 500, 500)
    assert "under 50 nm" in find_warnings(sound, 900, 0, 2e-3)[0]
