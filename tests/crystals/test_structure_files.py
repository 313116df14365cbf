import pytest
from ase.build import bulk

from mdflow.core.errors import InputError
from mdflow.crystals.structure_file import read_structure

MGO = bulk("MgO", "rocksalt", a=4.2, cubic=True)


@pytest.mark.parametrize("name", ["a.xyz", "a.cif", "POSCAR", "a@1.traj"])
def test_formats(tmp_path, name):
    MGO.write(tmp_path / name)
    system = read_structure(tmp_path / name)
    assert system.symbols == list(MGO.symbols)
    assert system.positions == pytest.approx(MGO.positions)
    assert system.volume == pytest.approx(4.2**3)


@pytest.mark.parametrize("name", ["a.cif", "POSCAR"])
def test_files_saved_on_windows(tmp_path, name):
    path = tmp_path / name
    MGO.write(path)
    path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    assert read_structure(path).positions == pytest.approx(MGO.positions)


def test_partial_occupancy_is_refused_and_not_rounded(tmp_path):
    path = tmp_path / "a.cif"
    MGO.write(path)
    path.write_text(path.read_text().replace("1.0000\n", "0.5000\n", 1))
    with pytest.raises(InputError, match="partly occupied"):
        read_structure(path)


def test_bad_structures_name_their_file(tmp_path):
    fractional, overlapping, molecule = MGO * 2, MGO.copy(), MGO.copy()
    fractional.positions = fractional.get_scaled_positions()
    overlapping.positions[1] = overlapping.positions[0] + 0.1
    molecule.pbc = False
    for atoms, message in (
        (fractional, "ractional"),
        (overlapping, "apart"),
        (molecule, "periodic"),
    ):
        atoms.write(tmp_path / "bad.xyz")
        with pytest.raises(InputError, match=rf"bad\.xyz.*{message}"):
            read_structure(tmp_path / "bad.xyz")
    (tmp_path / "cut.cif").write_text("data_x\n_cell_length_a 4")
    with pytest.raises(InputError, match=r"cut\.cif: ASE cannot read"):
        read_structure(tmp_path / "cut.cif")
