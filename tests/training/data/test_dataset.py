import gzip
import re
from dataclasses import replace
from pathlib import Path

import ase
import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from damage import RESAVED, mutations
from toy_data import toy_frames

from mdflow.core.errors import InputError
from mdflow.training.data import dataset
from mdflow.training.data.data_checks import audit
from mdflow.training.data.dataset import read_dataset, write_dataset
from mdflow.training.fit.batches import list_pairs

VASP = Path(ase.__file__).parent / "test" / "testdata" / "vasp"
SAMPLE = """2
Lattice="4 0 0 0 5 0 0 0 5" Properties=species:S:1:pos:R:3:force:R:3 Energy=-7.5 {}
Mg 0 0 0 1.5e-01 0 0
O 2.1 0 0 -1.5e-01 0 0
"""
VIRIAL = 'virial="10 2 0 2 20 3 0 3 -30"'
MATRIX = [[10, 2, 0], [2, 20, 3], [0, 3, -30]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="train.xyz"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "keys",
    [
        VIRIAL,
        'stress="-.1 -.02 0 -.02 -.2 -.03 0 -.03 .3"',
        'stress="-.1 -.2 .3 -.03 0 -.02"',
        VIRIAL + ' stress="-.1001 -.2 .3 -.03 0 -.02"',
    ],
)
def test_the_virial_is_minus_stress_times_volume(read, keys):
    np.testing.assert_allclose(read(SAMPLE.format(keys))[0].virial, MATRIX)


@pytest.mark.parametrize("name", ["ase.xyz", "ase.traj", "ase.json"])
def test_the_virial_from_ases_files_is_the_slope_of_the_energy(tmp_path, name):
    def copper(stretch):
        atoms = bulk("Cu", a=3.5 * stretch, cubic=True)
        atoms.positions[0] += 0.1 * stretch
        atoms.calc = EMT()
        atoms.get_stress()
        return atoms

    atoms = copper(1)
    forces = atoms.get_forces()
    if name == "ase.traj":  # A fixed atom still feels a force.
        atoms.set_constraint(FixAtoms([0]))
    ase.io.write(tmp_path / name, atoms)
    (frame,) = read_dataset(tmp_path / name)
    slope = (copper(1.0001).get_potential_energy() - copper(0.9999).get_potential_energy()) / 2e-4
    assert frame.virial.trace() == pytest.approx(-slope, rel=1e-4)
    np.testing.assert_allclose(frame.forces, forces, atol=1e-7)


def test_an_outcar_gives_the_virial_that_vasp_prints(read):
    text = (VASP / "OUTCAR_example_1").read_text()
    (frame,) = read(gzip.compress(text.encode()), "OUTCAR.gz")
    printed = np.array(re.findall(r"  Total  (.*)", text)[-1].split(), float)
    np.testing.assert_allclose(
        frame.virial[[0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]], printed, atol=1e-4
    )
    assert frame.energy == float(re.findall(r"free  energy   TOTEN  = *(\S+)", text)[-1])
    assert frame.converged


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("OUTCAR_example_1", r"(NELM   = ) *\d+"), ("vasprun_pstress.xml", r'("NELM">) *\d+')],
)
def test_a_vasp_step_that_ran_out_of_iterations_is_reported(read, name, pattern):
    text = (VASP / name).read_text(encoding="latin-1")
    assert audit(read(text, name)) == []
    assert audit(read(re.sub(pattern, r"\1 9", text), name)) == [
        f"Unconverged frames: {name} frame 1"
    ]


@pytest.mark.parametrize("name", ["a.xyz", "a.xyz.gz", "a.xyz.xz", "a.extxyz.bz2"])
def test_frames_read_back_exactly(tmp_path, name):
    first, second = toy_frames()[:2]
    frames = [first, replace(second, virial=None, weight=0.5, energy_weight=0, converged=False)]
    write_dataset(tmp_path / name, frames)
    for ours, given in zip(read_dataset(tmp_path / name), frames, strict=True):
        for field in ("energy", "forces", "virial", "weight", "energy_weight", "converged"):
            assert np.array_equal(getattr(ours, field), getattr(given, field))
        np.testing.assert_array_equal(ours.system.positions, given.system.positions)
    assert ase.io.read(tmp_path / name, 0).get_potential_energy() == first.energy


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_the_same(read, form):
    (frame,) = read(RESAVED[form](SAMPLE.format(f"{VIRIAL} Weight=2")))
    assert (frame.energy, frame.weight, frame.forces[1, 0]) == (-7.5, 2, -0.15)
    assert frame.virial.tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLE.format(VIRIAL + ' stress=".1 .2 -.3 .03 0 .02"'), "disagree.*wrong sign"),
        (SAMPLE.format(VIRIAL + ' stress="-16 -32 48 -4.8 0 -3.2"'), "disagree.*-4800 eV. Keep"),
        (SAMPLE.format('virial="1 2 3 4 5 6"'), "expected 9"),
        (SAMPLE.format("weight=0"), "weight must be above 0"),
        (SAMPLE.format("energy_weight=-1"), "energy_weight must be"),
        (SAMPLE.format("").replace("Energy", "other"), "no energy"),
        (SAMPLE.format("").replace("force", "vel"), "no forces"),
        (SAMPLE.format('stress="1 1 1 0 0 0"').replace("Lattice", "other"), "no volume"),
    ],
)
@pytest.mark.parametrize("name", ["train.xyz", "train.xyz.gz"])
def test_a_bad_frame_is_refused_with_its_line(read, text, message, name):
    content = (SAMPLE.format("") + text).encode()
    with pytest.raises(InputError, match=f"{name}, line 6: .*{message}"):
        read(gzip.compress(content) if name.endswith("gz") else content, name)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (gzip.compress(SAMPLE.encode())[:-20], "a.xyz.gz", "cannot unpack"),
        (SAMPLE, "a.xyz.xz", "cannot unpack"),
        ("Some other program's log\n", "a.text", "format is not known"),
        ("", "OUTCAR", "ASE cannot read it as vasp-out"),
        ("MgO\n1\n4 0 0\n0 4 0\n0 0 4\nMg\n1\nDirect\n0 0 0\n", "POSCAR", "no step with an energy"),
    ],
    ids=range(5),
)
def test_a_file_of_no_use_is_refused(read, content, name, message):
    with pytest.raises(InputError, match=f"{name}: .*({message})"):
        read(content, name)


def test_fractional_coordinates_are_refused_but_a_close_dimer_is_not(read):
    sound = SAMPLE.format("")
    fractional = sound.replace("O 2.1 0 0", "O 0.5 0.5 0.5")
    with pytest.raises(InputError, match=r"line 5: in frame 2, .* look like fractional"):
        read(sound + fractional)
    assert read(fractional.replace("4 0 0 0 5 0 0 0 5", "12 0 0 0 12 0 0 0 12"))


def test_unpacking_stops_at_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read(gzip.compress(b" " * 2**23), "a.xyz.gz")


def test_damage_gives_frames_or_one_clear_error(read):
    refused = 0
    for content in mutations(SAMPLE.format(f"{VIRIAL} weight=2") * 2, 300):
        try:
            frames = read(content)
            audit(frames)
            assert all(np.isfinite(list_pairs(f.system, 5).vectors).all() for f in frames)
        except InputError:
            refused += 1
    assert 100 < refused < 300


def test_a_sound_set_has_no_findings():
    assert audit(toy_frames(), toy_frames(12, seed=1)) == []


def test_repeats_are_found_however_the_atoms_are_ordered_shifted_or_wrapped():
    frames, rng = toy_frames(), np.random.default_rng(0)

    def disguised(frame, noise_A=1e-3):
        system, order = frame.system, rng.permutation(len(frame.system))
        moves = rng.integers(-2, 3, frame.forces.shape) @ system.cell + 0.7
        moved = system.positions + moves + noise_A * rng.standard_normal(moves.shape)
        system = replace(system, numbers=system.numbers[order], positions=moved[order])
        return replace(frame, system=system, forces=frame.forces[order])

    relabelled = replace(disguised(frames[3]), energy=frames[3].energy + 0.64)
    assert audit([*frames, relabelled], [disguised(frames[1]), disguised(frames[6], 0.02)]) == [
        "Duplicates: training frame 46 repeats training frame 4",
        "Equal structures whose energies differ: "
        "training frame 46 and training frame 4, by 20 meV/atom",
        "Leaks from training into test: test frame 1 repeats training frame 2",
    ]


def test_outliers_and_unbalanced_forces_are_named():
    frames = list(toy_frames())
    kick = np.zeros_like(frames[1].forces)
    kick[:2, 0] = 90, -90
    frames[0] = replace(frames[0], energy=frames[0].energy + 2 * len(frames[0].system))
    frames[1] = replace(frames[1], forces=frames[1].forces + kick)
    frames[2] = replace(frames[2], virial=160 * frames[2].virial)
    frames[3] = replace(frames[3], forces=frames[3].forces + 0.02)
    assert [(text[:18], re.findall(r"frame (\d+)", text)) for text in audit(frames)] == [
        ("Outliers in energy", ["1"]),
        ("Outliers in force:", ["2"]),
        ("Outliers in virial", ["3"]),
        ("Frames whose force", ["4"]),
    ]
