from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from mdflow.core.errors import InputError
from mdflow.training.novelty import Coverage, most_novel

MIXING = np.array([[1.0, 1.0, 0.0], [0.0, 0.05, 0.0], [0.0, 0.0, 30.0]])


def described(kinds, descriptors):
    return SimpleNamespace(kinds=kinds, descriptors=descriptors)


def cloud(seed, atoms=20, kind=0):
    normal = np.random.default_rng(seed).normal(size=(atoms, 3))
    return described(np.full(atoms, kind), normal @ MIXING + 5 * kind)


def with_outlier(seed, direction):
    frame = cloud(seed)
    frame.descriptors[3] = np.array(direction) @ MIXING
    return frame


@pytest.fixture(scope="module")
def coverage():
    return Coverage.of([cloud(0, 50_000), cloud(1, 50_000, kind=1)], kinds=3)


def test_novelty_is_proportional_to_the_mahalanobis_distance(coverage):
    inverse = np.linalg.inv(MIXING.T @ MIXING)
    distances = [mahalanobis(row, np.zeros(3), inverse) for row in 5 * cloud(2).descriptors]
    found = coverage.novelty(described(cloud(2).kinds, 5 * cloud(2).descriptors))
    # 99.9% of χ² with three degrees of freedom lies below 16.27.
    assert found == pytest.approx(np.array(distances) / 16.27**0.5, rel=0.03)


def test_each_element_is_judged_by_its_own_data(coverage):
    assert (coverage.novelty(cloud(3, 100_000, kind=1)) > 1).mean() == pytest.approx(1e-3, rel=0.5)
    stranger = described(np.zeros(20, dtype=int), 2 * cloud(3, kind=1).descriptors)
    assert (coverage.novelty(stranger) > 1).all()
    assert np.isinf(coverage.novelty(cloud(3, kind=2))).all()
    assert not coverage.together[0, 1]


def test_picks_are_the_most_novel_and_unlike_each_other(coverage):
    frames = [cloud(seed) for seed in range(10, 20)]
    frames += [with_outlier(1, [9, 0, 0]), with_outlier(2, [10, 0, 0]), with_outlier(3, [0, 7, 0])]
    assert most_novel(coverage, frames, 2) == [11, 12]
    assert sorted(most_novel(coverage, frames, 99)) == list(range(13))
    assert most_novel(coverage, [], 3) == []


def test_fewer_atoms_than_descriptors_still_give_a_measure():
    coverage = Coverage.of([cloud(0, atoms=2)], kinds=1)
    assert coverage.novelty(cloud(0, atoms=2)).max() <= 1 < coverage.novelty(cloud(1)).min()


def test_the_file_round_trips_and_a_damaged_one_is_named(coverage, tmp_path):
    path = tmp_path / "coverage.npz"
    coverage.write(path)
    assert (Coverage.read(path).novelty(cloud(4)) == coverage.novelty(cloud(4))).all()
    for damaged in (path.read_bytes()[:-40], b"", b"text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"coverage\.npz: cannot read"):
            Coverage.read(path)
