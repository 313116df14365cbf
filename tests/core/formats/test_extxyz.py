from dataclasses import asdict

import ase.build
import ase.io
import numpy as np
import pytest
from ase import units
from calorine.gpumd import read_xyz, write_xyz
from damage import RESAVED, mutations
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import format_frame, read_frame, read_frames, write_system
from mdflow.core.system import System

LATTICE = 'Lattice="8 0 0 1 9 0 0 2 7"'
TEXT = f"""2
{LATTICE} Properties=species:S:1:pos:R:3:mass:R:1:vel:R:3:group:I:2:force:R:3 pbc="T T F" energy=-3
Mg 0.1 0.2 0.3 24 1.5e-03 0 0 0 1 1 2 3
O 2.1 0.2 -0.3 18 0 -2e-03 0 1 1 4 5 6
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.xyz").unlink(missing_ok=True)  # Far quicker than overwriting.
        (tmp_path / "a.xyz").write_bytes(content.encode() if type(content) is str else content)
        return read_frames(tmp_path / "a.xyz")

    return read


def assert_is_the_sample(frames):
    (frame,) = frames
    expected = {
        "numbers": [12, 8],
        "positions": [[0.1, 0.2, 0.3], [2.1, 0.2, -0.3]],
        "cell": [[8, 0, 0], [1, 9, 0], [0, 2, 7]],
        "periodic": (True, True, False),
        "velocities": [[0.0015, 0, 0], [0, -0.002, 0]],
        "custom_masses": [24, 18],
        "groups": [[0, 1], [1, 1]],
    }
    np.testing.assert_equal(asdict(frame.system), expected)
    np.testing.assert_equal(frame.columns, {"force": [[1, 2, 3], [4, 5, 6]]})
    assert frame.numbers("energy", 1) == [-3]


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_frame(read, form):
    assert_is_the_sample(read(RESAVED[form](TEXT)))


@pytest.mark.parametrize(
    "text",
    [
        TEXT.upper(),
        TEXT.lower(),
        TEXT.replace("=", " = ").replace('"8', '" 8').replace('F"', 'F "'),
        TEXT.replace('"', "'"),
        TEXT.replace(LATTICE, "Lattice=“8 0 0 1 9 0 0 2 7”"),
        TEXT.replace(LATTICE, "Lattice={8 0 0 1 9 0 0 2 7}"),
        TEXT.replace(LATTICE, "Lattice=[[8, 0, 0], [1, 9, 0], [0, 2, 7]]"),
        TEXT.replace(LATTICE, f"Ada's run, empty= {LATTICE}"),
        TEXT.replace(LATTICE, f'note="not \\"pbc=F\\" energy=1" {LATTICE}'),
        TEXT.replace("T T F", "True True False"),
        TEXT.replace("\nO", " # first\n\n  O"),
        TEXT.replace(" 0 1 1 2 3", " 0.0 1.0 1 2 3").replace("-0.3", "−0.3"),
        TEXT.replace("\n", "\n\n"),
        TEXT.replace("\n", "\n# a note\n"),
    ],
    ids=range(14),
)
def test_other_spellings_give_the_same_frame(read, text):
    assert_is_the_sample(read(text))


def test_frames_know_their_lines(read, tmp_path):
    first, second = read(TEXT + "\n" + TEXT.replace("=-3", '=high virial="1 2"'))
    assert (first.line, second.line, first.numbers("virial", 9)) == (1, 6, None)
    with pytest.raises(InputError, match=r"line 7: .*energy: 'high'"):
        second.numbers("energy", 1)
    with pytest.raises(InputError, match=r"line 7: .*virial: expected 6 or 9 but found 2"):
        second.numbers("virial", 6, 9)
    with pytest.raises(InputError, match="line 6: a second structure"):
        read_frame(tmp_path / "a.xyz")


def test_a_lattice_makes_a_frame_periodic_and_plain_xyz_is_a_molecule(read):
    plain, boxed = read(f"1\n\nH 0 0 1\n1\n{LATTICE}\nH 0 0 1\n")
    assert (plain.system.periodic, boxed.system.periodic) == ((False,) * 3, (True,) * 3)
    assert not plain.system.cell.any()


def test_reference_files_are_read_as_ase_reads_them(reference_data):
    for name in ("zro2/test.xyz", "pbte/gpumd-forces.xyz", "nep-cases/nep5/frames.xyz"):
        theirs = ase.io.read(reference_data / name, ":")
        for frame, atoms in zip(read_frames(reference_data / name), theirs, strict=True):
            assert frame.system.symbols == list(atoms.symbols)
            np.testing.assert_equal(frame.system.positions, atoms.positions)
            np.testing.assert_equal(frame.system.cell, atoms.cell.array)
            if atoms.calc:
                np.testing.assert_equal(frame.columns["forces"], atoms.get_forces())
                assert frame.numbers("energy", 1) == atoms.get_potential_energy()


@pytest.mark.parametrize("write", [ase.io.write, write_xyz])
def test_velocities_keep_their_units_through_ase_and_calorine(tmp_path, write):
    atoms = ase.build.bulk("MgO", "rocksalt", 4.2)
    velocities = np.array([[0.01, 0, -0.02], [0, 0.03, 0]])
    if write is ase.io.write:
        atoms.set_masses([26, 18])
    atoms.set_velocities(velocities / units.fs)
    write(str(tmp_path / "a.xyz"), atoms)
    system = read_frame(tmp_path / "a.xyz").system
    np.testing.assert_allclose(system.velocities, velocities, atol=1e-8)
    np.testing.assert_allclose(system.masses, atoms.get_masses())
    write_system(tmp_path / "b.xyz", system)
    back = read_xyz(str(tmp_path / "b.xyz"))
    np.testing.assert_allclose(back.get_velocities() * units.fs, velocities, atol=1e-8)
    np.testing.assert_allclose(back.cell, atoms.cell)


def test_ase_reads_written_labels(read, tmp_path):
    system = read(TEXT)[0].system
    forces, virial = np.arange(6.0).reshape(2, 3), np.arange(9.0).reshape(3, 3)
    info = {"energy": np.float64(-1.5), "labels": virial, "note": 'a "b" = c'}
    (frame,) = read(format_frame(system, {"forces": forces, "kept": forces[:, 0] > 0}, info))
    atoms = ase.io.read(tmp_path / "a.xyz")
    assert (atoms.get_potential_energy(), atoms.info["note"]) == (-1.5, 'a "b" = c')
    np.testing.assert_equal(atoms.get_forces(), forces)
    np.testing.assert_equal(atoms.info["labels"], virial.ravel())
    assert frame.columns["kept"].tolist() == atoms.arrays["kept"].tolist() == [False, True]


@given(
    numbers=arrays(int, 3, elements=st.integers(1, 103)),
    values=arrays(float, (3, 3, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    periodic=st.tuples(*[st.booleans()] * 3),
    note=st.text("ab=#\"'\\[]{}Å "),
)
def test_frames_round_trip_exactly(tmp_path_factory, numbers, values, periodic, note):
    path = tmp_path_factory.getbasetemp() / "round-trip.xyz"
    system = System(numbers, values[0], values[1] + 0.0, periodic, values[2])
    path.write_text(format_frame(system, info={"note": note}), "utf-8")
    frame = read_frame(path)
    np.testing.assert_equal(asdict(frame.system), asdict(system))
    assert frame.info == {"note": " ".join(note.split())}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2\nL", "two\nL", "line 1: expected the number of atoms"),
        ("2\nL", "0\nL", "line 1: the number of atoms must be"),
        ("2\nL", "999999999999\nL", "line 1: the number of atoms must be"),
        ("2\nL", "20000000\nL", "line 1: the file is truncated: it holds 2 of"),
        ("2\nL", "1\nL", "line 4: .* Check the count of 1 atoms on line 1"),
        (" 2 7", " 2", "line 2: .*Lattice: expected 9 but found 8"),
        ('T F"', "T F", 'line 2: the " after pbc= is never closed'),
        ("T T F", "T T", "line 2: pbc must be"),
        ("energy=-3", "energy=-3 Energy=1", "line 2: energy is given twice"),
        ("pos:R:3", "pos:R:2", "line 2: the column pos must be"),
        ("pos:R:3", "place:R:3", "line 2: Properties must list"),
        ("force:R:3", "force:R", "line 2: 'force:r' in Properties"),
        ("force:R:3", "force:R:99999999", "line 2: Properties lists more than"),
        ("\nO", "\n8", "line 4: '8' is not the symbol"),
        (" 4 5 6", " 4 5", "line 4: expected an atom with 13 columns but found 12"),
        ("2.1", "nan", "line 4: 'nan' is not a finite"),
        ("2.1", "2,1", "line 4: '2,1' .*decimal point"),
        (" 18 ", " 0 ", "line 4: 0 is not a possible value of mass"),
        ("1 1 4", "1 1.5 4", "line 4: '1.5' is not a whole number"),
    ],
)
def test_mistakes_are_told_by_line(read, old, new, message):
    with pytest.raises(InputError, match=f"a.xyz, {message}"):
        read(TEXT.replace(old, new))


def test_a_long_frame_is_read_whole_and_its_mistakes_are_found(read):
    text = "20000\n\n" + "".join(f"H {index} 0 0\n" for index in range(20_000))
    np.testing.assert_equal(read(text)[0].system.positions[:, 0], np.arange(20_000))
    with pytest.raises(InputError, match="line 19003: 'x'"):
        read(text.replace(" 19000 ", " x "))


def test_a_file_cut_at_any_byte_is_refused(read):
    for size in range(len(TEXT.rstrip())):
        with pytest.raises(InputError):
            read(TEXT[:size])


def test_damaged_files_are_refused_or_give_finite_frames(read):
    accepted = 0
    for data in mutations(TEXT * 2, 1500):
        try:
            frames = read(data)
        except InputError as error:
            assert "a.xyz" in str(error) and "\n" not in str(error)
            continue
        accepted += 1
        for frame in frames:
            assert np.isfinite(frame.system.positions).all() and (frame.system.masses > 0).all()
    assert 10 < accepted < 750
