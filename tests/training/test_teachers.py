"""The teachers that have names."""

import os
from importlib.util import find_spec
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from gpus import gpu_backend

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.training.data.labellers import Labeller
from mdflow.training.data.labelling import LabelFailure, Labelling
from mdflow.training.teachers import calculators
from mdflow.training.teachers.calculators import NEQUIX_WEIGHTS, Nequix
from mdflow.training.teachers.network import Network

# Model-labelled by the makers' own package, through benchmarks/teacher.py.
ANSWERS = Path(__file__).with_name("nequix_answers.xyz")


def magnesia():
    atoms = bulk("MgO", "rocksalt", 4.255)
    atoms.positions[0] += [0.1, 0.05, -0.02]
    return atoms


def test_nequix_gives_the_labels_of_its_makers_package(named_models, tmp_path):
    with Labelling(Labeller("nequix"), tmp_path, tmp_path) as label:
        for atoms in ase.io.read(ANSWERS, ":"):
            frame = label(System.from_atoms(atoms))
            assert frame.energy == pytest.approx(atoms.get_potential_energy(), abs=1e-4)
            assert frame.forces == pytest.approx(atoms.get_forces(), abs=1e-4)
            stress = -frame.virial / atoms.get_volume()
            assert stress == pytest.approx(atoms.get_stress(voigt=False), abs=1e-5)
        with pytest.raises(LabelFailure, match="does not know Rn"):
            label(System.from_atoms(bulk("RnO", "rocksalt", 5)))


def test_its_forces_and_stress_are_the_slopes_of_its_energy(named_models):
    atoms = magnesia()
    atoms.calc = Nequix("cpu")
    assert atoms.get_forces() == pytest.approx(calculate_numerical_forces(atoms, 0.01), abs=1e-3)
    assert atoms.get_stress() == pytest.approx(calculate_numerical_stress(atoms, 2e-3), abs=2e-4)


def test_its_gpu_kernels_give_the_cpus_labels(named_models):
    atoms = bulk("MgO", "rocksalt", 7.0)  # Few neighbours, since the card may be an emulated one.
    atoms.positions[0] += [0.9, 0.5, -0.2]
    on_gpu, on_cpu = (
        Network(NEQUIX_WEIGHTS.fetch(), backend).evaluate(System.from_atoms(atoms))
        for backend in (gpu_backend(), select_backend("cpu", 1))
    )
    assert abs(on_cpu[1]).max() > 0.1
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_gpu_that_gives_other_forces_labels_nothing(named_models):
    class Faulty:
        def evaluate(self, system):
            return 0.0, np.full((len(system), 3), np.nan), np.eye(3)

    teacher = Nequix("cpu")
    right = teacher.get_forces(magnesia())
    teacher.reset()
    teacher._network, teacher._is_checked = Faulty(), False
    with pytest.warns(UserWarning, match="so the CPU labels"):
        assert (teacher.get_forces(magnesia()) == right).all()


def test_sevennet_labels_by_its_name(tmp_path):
    if not find_spec("sevenn"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SevenNet is not installed")
    with Labelling(Labeller("sevennet"), tmp_path, tmp_path) as label:
        frame = label(System.from_atoms(bulk("MgO", "rocksalt", 4.255)))
    # The Materials Project's PBE energy of MgO.
    assert frame.energy / 2 == pytest.approx(-5.98, abs=0.03)


def test_a_teacher_that_is_missing_gives_its_install_line(monkeypatch):
    monkeypatch.setattr(calculators, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'not installed.*pip install "\.\[sevennet\]"'):
        Labeller("sevennet").check_installed()
