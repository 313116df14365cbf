from dataclasses import replace

import numpy as np
import pytest
from toy_data import toy_frames

from mdflow.training.data.dataset import read_dataset
from mdflow.training.data.virial_checks import scale_against, virial_doubt


def scaled(frames, factor):
    return [replace(frame, virial=factor * frame.virial) for frame in frames]


@pytest.mark.parametrize(
    ("factor", "said"),
    [
        (160.2, "were GPa. Give"),
        (-160.2, "were GPa, and have the wrong sign"),
        (1602, "were kbar. Give"),
        (-1602, "were kbar, and have the wrong sign"),
        (-1, "opposite sign"),
        (1 / 150, "a stress or a virial per atom is called virial"),
    ],
)
def test_the_forces_show_a_wrong_unit_or_sign(factor, said):
    assert said in virial_doubt(scaled(toy_frames()[:12], factor))


def test_real_data_pass_until_their_sign_is_turned(reference_data):
    for name in ("zro2", "ga2o3"):
        frames = read_dataset(reference_data / name / "test.xyz")
        assert virial_doubt(frames) is None
        assert "opposite sign" in virial_doubt(scaled(frames, -1))


def test_a_high_pressure_is_doubted_only_where_nothing_bears_it_out():
    pressed = [replace(f, virial=f.virial + 20 * len(f.system) * np.eye(3)) for f in toy_frames()]
    assert virial_doubt(pressed[:12]) is None
    assert "unit may be wrong" in virial_doubt(pressed[:2])
    assert virial_doubt(toy_frames()[:2]) is None


def test_a_potential_that_is_off_by_a_constant_pressure_shows_no_wrong_sign():
    labels = np.random.default_rng(0).normal(size=(20, 6)) / 10 + [1, 1, 1, 0, 0, 0]
    assert scale_against(labels, labels - [3, 3, 3, 0, 0, 0]) == pytest.approx(1)
