from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.neighborlist import neighbor_list
from calorine.calculators import CPUNEP
from models import rock_salt, toy_model

from mdflow.cli.convert import convert
from mdflow.core.errors import InputError
from mdflow.core.formats.nep_convert import beyond_gpumd, beyond_gpumd_3_9, portable
from mdflow.core.formats.nep_file import read_nep, write_nep
from mdflow.core.system import System


def calorine_energy(path, atoms):
    atoms.calc = CPUNEP(str(path))
    return atoms.get_potential_energy()


def test_the_published_j14_potential_is_revived(reference_data, tmp_path):
    convert(reference_data / "j14" / "nep.txt", tmp_path / "nep4.txt")
    atoms = ase.io.read(reference_data / "j14" / "model.xyz")
    assert calorine_energy(tmp_path / "nep4.txt", atoms) == pytest.approx(-39842.2937, abs=1e-4)


@pytest.mark.parametrize("version", [3, 5])
def test_calorine_reads_a_converted_model_and_gets_its_energy(tmp_path, capsys, version):
    toy, cell = toy_model(), rock_salt((1, 1, 1), rattle_A=0.1)
    shared = replace(toy, **{name: getattr(toy, name)[[0, 0, 0]] for name in ("w0", "b0", "w1")})
    biases = np.array([1.5, -1234.5, 7.25]) * (version == 5)
    old = replace(shared, version=version, element_bias=biases, neighbour_counts=None)
    write_nep(tmp_path / "old.txt", old)
    write_nep(tmp_path / "plain.txt", shared)
    convert(tmp_path / "old.txt", tmp_path / "new.txt")
    assert "Supplied neighbour counts" in capsys.readouterr().out
    atoms = Atoms(cell.numbers, cell.positions, cell=cell.cell, pbc=True)
    expected = calorine_energy(tmp_path / "plain.txt", atoms) - biases @ [2, 2, 4]
    assert calorine_energy(tmp_path / "new.txt", atoms) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("cutoff", [2.6, 3.0, 3.9, 4.5, 6.0, 8.4])
def test_neighbour_counts_make_room_for_diamond_or_the_cell_at_hand(cutoff):
    model = replace(toy_model(), radial_cutoffs=np.full(3, cutoff))
    diamond, squeezed = bulk("C"), bulk("C", a=3.2)
    cell = System(squeezed.numbers, squeezed.positions, squeezed.cell.array)
    for atoms, new in (
        (diamond, portable(replace(model, neighbour_counts=None))),
        (squeezed, portable(replace(model, neighbour_counts=(1, 1)), cell)),
    ):
        for count, radius in zip(new.neighbour_counts, (cutoff, 3.3), strict=True):
            assert len(neighbor_list("i", atoms, radius)) / len(atoms) <= count <= 819


def test_counts_from_training_and_the_original_file_are_kept(tmp_path):
    write_nep(tmp_path / "nep.txt", toy_model())
    convert(tmp_path / "nep.txt", tmp_path / "new.txt")
    assert read_nep(tmp_path / "new.txt").neighbour_counts == toy_model().neighbour_counts
    with pytest.raises(InputError, match="replace the original"):
        convert(tmp_path / "nep.txt", tmp_path / "nep.txt")


def test_only_parameters_too_small_for_float32_become_zero():
    new = portable(replace(toy_model(), bias=-1e-40, q_scaler=np.array([1e-39, 2e-38, -3.0])))
    assert (new.bias, new.q_scaler.tolist()) == (0, [0, 2e-38, -3])


def test_what_old_gpumd_lacks_is_named():
    assert not beyond_gpumd_3_9(toy_model())
    model = replace(toy_model(), l_max=3, angular_cutoffs=np.array([3, 3, 3.3]))
    assert beyond_gpumd_3_9(model) == ["cutoffs for each element", "an l_max other than 4"]


@pytest.mark.parametrize(
    ("change", "able"),
    [
        ({}, "3.9 3.9.5 4.6 4.7 5.3 5.6"),
        ({"angular_cutoffs": np.array([3, 3, 3.3])}, "4.7 5.3 5.6"),
        ({"radial_cutoffs": 4 + np.eye(3), "angular_cutoffs": 3 + np.eye(3)}, "3.9.5 4.6"),
        ({"invariants": ((2, 2, 2), (1, 2, 3))}, "5.6"),
        ({"q_scaler": np.ones(110)}, "3.9 3.9.5"),
    ],
)
def test_each_version_of_gpumd_is_refused_what_it_would_misread(change, able):
    model = replace(toy_model(), **change)
    for version in ("3.9", "3.9.5", "4.6", "4.7", "5.3", "5.6"):
        objections = beyond_gpumd(model, tuple(map(int, version.split("."))))
        assert (not objections) == (version in able.split()), version
