import numpy as np
import pytest
from scipy import stats
from synthetic_runs import noise

from benchmarks.intervals import coverage
from mdflow.analysis.conduction import transient_share
from mdflow.stats.pooling import TimeSeries, pool, pool_runs


def correlated(rng, *shape, memory_ps=1.0):
    """Samples 0.1 ps apart, whose average over t ps has the variance 0.1/t."""
    rows = [noise(rng, shape[-1], 0.1, 0.1, memory_ps) for _ in np.ndindex(shape[:-1])]
    return np.reshape(rows, shape)


@pytest.mark.parametrize(
    ("arrangements", "replicas", "scatter", "stopped"),
    [(1, 3, 0, False), (3, 1, 0, False), (3, 1, 2, False), (1, 1, 0, True), (2, 1, 2, True)],
)
def test_intervals_cover_the_truth(arrangements, replicas, scatter, stopped):
    trials = 2000 if stopped else 4000
    assert 0.93 <= coverage(arrangements, replicas, scatter, stopped, trials) <= 0.97


def test_arrangement_scatter_is_told_from_thermal_noise():
    rng = np.random.default_rng(0)
    found = [
        pool(correlated(rng, 6, 1, 2000) + 0.1 * rng.normal(size=(6, 1, 1)), 0.1)
        for _ in range(200)
    ]

    def typical(name):
        return np.sqrt(np.mean([getattr(each, name) ** 2 for each in found]))

    assert typical("arrangement_scatter") == pytest.approx(0.1, rel=0.08)
    assert typical("thermal_error") == pytest.approx(np.sqrt(1 / 2000 / 6), rel=0.05)
    assert typical("error") == pytest.approx(np.sqrt((1 / 2000 + 0.01) / 6), rel=0.08)


def test_arrangements_that_differ_get_students_interval_on_their_means():
    series = correlated(np.random.default_rng(0), 4, 2, 500) + np.arange(4)[:, None, None]
    found = pool(series, 0.1)
    expected = stats.ttest_1samp(series.mean(axis=(1, 2)), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


def test_replicas_that_disagree_widen_the_error():
    series = correlated(np.random.default_rng(1), 2, 2000) + np.array([[0], [2]])
    assert pool([series], 0.1).error == pytest.approx(1, rel=0.05)


def test_blocks_lengthen_when_the_noise_is_slow():
    rng = np.random.default_rng(0)
    errors = [pool(correlated(rng, 1, 4, 4000, memory_ps=10), 0.1).error for _ in range(100)]
    # Blocks of 20 ps would give three quarters of this.
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.sqrt(0.1 / 1600), rel=0.1)


def test_runs_weigh_by_their_length_however_they_were_sampled():
    runs = [TimeSeries(np.full(300, 1.0), 1.0), TimeSeries(np.full(1000, 2.0), 0.1)]
    assert pool_runs(runs).mean == pytest.approx(1.25)


def test_one_sample_has_no_error():
    found = pool([[np.array([3.0])]], 1.0)
    assert found.mean == 3 and np.isnan(found.error)


def test_a_steady_series_is_almost_never_cut():
    rng = np.random.default_rng(0)
    cuts = [transient_share([TimeSeries(correlated(rng, 2000), 0.1)]) > 0 for _ in range(500)]
    assert np.mean(cuts) < 0.01
