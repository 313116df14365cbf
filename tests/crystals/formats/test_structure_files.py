import json
import re
import tracemalloc
from collections import Counter
from fractions import Fraction

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from crystal_cases import MANGANITE_CIF, POSCAR, built
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Structure

from mdflow.core.errors import InputError
from mdflow.crystals.arrangements.warren_cowley import warren_cowley
from mdflow.crystals.formats.structure_file import read_structure, writable_format, write_structure
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy

MGO = bulk("MgO", "rocksalt", a=4.2, cubic=True)
NO_OPERATIONS = re.sub(r"loop_\n_symmetry_equiv.*?(?=loop_)", "", MANGANITE_CIF, flags=re.S)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved files")

    def save(name, text, **options):
        (folder / name).write_text(text, **{"encoding": "utf-8"} | options)
        return folder / name

    return save


def cif(group, lengths, angles, *rows):
    tags = [f"length_{axis}" for axis in "abc"] + ["angle_alpha", "angle_beta", "angle_gamma"]
    cell = [f"_cell_{tag} {value}" for tag, value in zip(tags, (*lengths, *angles), strict=True)]
    columns = [f"_atom_site_{c}" for c in ("label", "fract_x", "fract_y", "fract_z", "occupancy")]
    return "\n".join(
        ["data_x", *cell, f"_space_group_name_H-M_alt '{group}'", "loop_", *columns, *rows]
    )


def cubic_cif(group, constant, *rows):
    return cif(group, [constant] * 3, [90] * 3, *rows)


@pytest.mark.parametrize("name", ["a.xyz", "a.cif", "POSCAR", "CONTCAR-2", "a@1.traj", "a.xsf"])
def test_files_that_ase_writes(tmp_path, name):
    MGO.write(tmp_path / name)
    system = read_structure(tmp_path / name)
    assert system.symbols == list(MGO.symbols)
    assert system.positions == pytest.approx(MGO.positions)
    assert system.volume == pytest.approx(4.2**3)


@settings(max_examples=15)
@given(st.sampled_from(["b.cif", "b.vasp", "b.xyz", "b.data"]), st.integers(0, 99))
def test_round_trips_of_sheared_cells(save, name, seed):
    system = built("(Mg,Ni)O", load_lattice("rocksalt"), (1, 2, 1), seed)
    strain = np.eye(3) + np.tril(np.random.default_rng(seed).uniform(-0.1, 0.1, (3, 3)))
    system = type(system)(system.numbers, system.positions @ strain, system.cell @ strain)
    path = save(name, "")
    write_structure(path, system, writable_format(path))
    found = read_structure(path)

    def atoms(each):
        quarters = (each.positions @ np.linalg.inv(each.cell) * 4).round(5) % 4
        return sorted(zip(each.symbols, quarters.tolist(), strict=True))

    assert found.cell == pytest.approx(system.cell, abs=1e-6)
    assert atoms(found) == atoms(system)


RESAVED = {
    "windows": lambda text: (text, {"encoding": "utf-16", "newline": "\r\n"}),
    "mark": lambda text: (text.rstrip(), {"encoding": "utf-8-sig"}),
    "tabs": lambda text: (text.replace(" ", "\t"), {}),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n"), {}),
    "comments": lambda text: ("# Å\n" + text.replace("\n", " # note\n# more\n"), {}),
    "upper": lambda text: (text.upper(), {}),
    "lower": lambda text: (text.lower(), {}),
    "fortran": lambda text: (re.sub(r"\b0\.5(000)?\b", "5.0D-01", text), {}),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
@pytest.mark.parametrize(
    ("name", "text"), [("a.cif", MANGANITE_CIF), ("POSCAR", POSCAR)], ids=["cif", "poscar"]
)
def test_files_as_people_save_them(save, name, text, resave):
    clean = load_lattice(save(name, text)).stored()
    text, options = resave(text)
    assert load_lattice(save(name, text, **options)).stored() == clean


@pytest.mark.parametrize(
    "text",
    [
        POSCAR.replace("4.2", "-37.044"),
        POSCAR.replace("4.2", "4.2 4.2 4.2"),
        POSCAR.replace("Mg Ni O\n1", "1"),
        POSCAR.replace("Mg Ni O\n1", "Mg_pv Ni/1f2e O\n1").replace("Mg Ni O", ""),
        POSCAR.replace("Direct", "Selective dynamics\ndirect") + "\n" + "0 0 0\n" * 4,
        POSCAR.replace("Direct", "Cartesian").replace(" 0.5 0.5\n0.5", " 0 0.5\n0.5")[:-8]
        + "0 0.5",
    ],
)
def test_forms_of_poscar(save, text):
    system, expected = read_structure(save("POSCAR", text)), ase.io.read(save("a.vasp", POSCAR))
    assert system.symbols == list(expected.symbols)
    assert system.positions == pytest.approx(expected.positions)
    assert system.cell == pytest.approx(expected.cell[:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("text", [MANGANITE_CIF, NO_OPERATIONS], ids=["listed", "named"])
def test_a_cif_with_partial_occupancies_is_a_lattice(save, text):
    lattice = load_lattice(save("a.cif", text))
    stored = load_lattice(json.loads(json.dumps(lattice.stored(), sort_keys=True)))
    system = built(None, stored, (2, 1, 2), arrangement="sqs")
    assert occupy(None, stored, (2, 1, 2)).formula == "(La0.75Sr0.25)MnO3"
    assert Counter(system.symbols) == {"La": 12, "Sr": 4, "Mn": 16, "O": 48}
    expected = Structure.from_str(MANGANITE_CIF, "cif").remove_oxidation_states() * (2, 1, 2)
    assert system.cell == pytest.approx(expected.lattice.matrix)
    for symbol, position in zip(system.symbols, system.positions, strict=True):
        [site] = expected.get_sites_in_sphere(position, 1e-3)
        assert symbol in site.species
    assert {pair.sublattices for pair in warren_cowley(system, stored, (2, 1, 2))} == {"A-A"}


def test_a_formula_refills_a_cifs_sites(save):
    lattice = load_lattice(save("a.cif", MANGANITE_CIF))
    for formula, a_sites, b_sites in (
        ("Ca(Ti,Zr)O3", {"Ca": 4}, {"Ti": 2, "Zr": 2}),
        ("MnLa0.5Sr0.5O3", {"La": 2, "Sr": 2}, {"Mn": 4}),
    ):
        sites = occupy(formula, lattice, (1, 1, 1)).sites
        assert sites == {"A": a_sites, "B": b_sites, "anion": {"O": 12}}
    assert occupy("BaZrO3", lattice, (1, 1, 1)).lattice_constant_A == pytest.approx(5.93, rel=0.03)


def test_symmetry_tells_apart_the_sites_of_one_element(save):
    rows = ["Fe2 .5 .5 .5 1", "Fe1 .125 .125 .125 1", "O .255 .255 .255 1"]
    magnetite = load_lattice(save("a.cif", cubic_cif("Fd-3m:2", 8.4, *rows)))
    sites = occupy("ZnCr2O4", magnetite, (1, 1, 1)).sites
    assert sites == {"A": {"Zn": 8}, "B": {"Cr": 16}, "anion": {"O": 32}}


def test_occupancies_are_read_as_they_were_meant(save):
    rows = ["Ce1 0 0 0 0.333", "Zr1 0 0 0 0.333", "Y1 0 0 0 0.333", "O1 1/4 1/4 1/4 0.9167"]
    lattice = load_lattice(save("a.cif", cubic_cif("F m 3 m", 5.3, *rows)))
    assert [each.shares for each in lattice.sublattices] == [
        dict.fromkeys(("Ce", "Zr", "Y"), Fraction(1, 3)),
        {"O": Fraction(11, 12), "Va": Fraction(1, 12)},
    ]
    assert lattice.is_cubic
    with pytest.raises(InputError, match=r"partly occupied.*`lattice`"):
        read_structure(save("a.cif", MANGANITE_CIF))


def test_settings_of_a_space_group(save):
    rows = ["Mg .125 .125 .125 1", "Al .5 .5 .5 1", "O .2625 .2625 .2625 1"]
    with pytest.raises(InputError, match=r"line 8.*Fd-3m:1, Fd-3m:2"):
        load_lattice(save("a.cif", cubic_cif("F d -3 m", 8.08, *rows)))
    for name in ("F d -3 m :2", "F d -3 m Z"):
        found = load_lattice(save("a.cif", cubic_cif(name, 8.08, *rows)))
        for ours, shipped in zip(
            found.sublattices, load_lattice("spinel").sublattices, strict=True
        ):
            assert sorted(ours.sites.round(6).tolist()) == sorted(shipped.sites.round(6).tolist())
    rows = ["Al 0 0 0.352 1", "O 0.306 0 0.25 1"]
    corundum = read_structure(
        save("a.cif", cif("R -3 c", (4.76, 4.76, 12.99), (90, 90, 120), *rows))
    )
    assert Counter(corundum.symbols) == {"Al": 12, "O": 18}
    rows = ["Zn 0.333 0.667 0 1", "O 0.333 0.667 0.382 1"]
    wurtzite = load_lattice(save("a.cif", cif("P 63 m c", (3.25, 3.25, 5.2), (90, 90, 120), *rows)))
    assert wurtzite.sites[:2] == pytest.approx(np.array([[2, 4, 0], [4, 2, 3]]) / 6, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.cif", "data_x\n_cell_length_a 4", "lists no atom sites"),
        ("a.cif", MANGANITE_CIF.replace("0.75\n", "0.95\n"), "line 33.*comes to 1.2"),
        ("a.cif", MANGANITE_CIF.replace(" 0.75\n", "\n"), "line 24.*do not fill rows"),
        ("a.cif", MANGANITE_CIF.replace("5.4800", "5,4800"), "line 7.*decimal point"),
        ("a.cif", MANGANITE_CIF.replace("'-x, -y, -z'\n", ""), "do not form a group"),
        ("a.cif", MANGANITE_CIF.replace("'x, y, z'", "'x, y, q'"), "line 16.*not a symmetry"),
        ("a.cif", MANGANITE_CIF.replace("gamma 90", "gamma 120"), "space group's symmetry"),
        ("a.cif", MANGANITE_CIF.replace("Mn3+", "Wat"), "line 31.*names no element"),
        ("a.cif", MANGANITE_CIF.split("O1 ")[0], "Mn4 La3 Sr1, but the file's formula"),
        ("a.cif", MANGANITE_CIF.replace("Sr2+ 0.0190", "Sr2+ 0.0790"), "overlap"),
        ("a.cif", MANGANITE_CIF * 2, "2 structures"),
        ("a.cif", NO_OPERATIONS.replace("P n m a", "P n m q"), "not a known space group"),
        ("a.cif", cubic_cif("Fm-3m", 9, *["O 0 0 0 1"] * 6000), "limit of 1,000,000"),
        ("POSCAR", POSCAR.replace("1 1 2", "1 1 2000000000"), "line 7.*limit is 5,000,000"),
        ("POSCAR", POSCAR.replace("1 1 2", "1 1 3"), "line 12.*file ends"),
        ("POSCAR", POSCAR.replace("1 1 2", "1 1 1"), "line 12.*more than 3"),
        ("POSCAR", POSCAR.replace("Direct\n", ""), "line 8.*Direct or Cartesian"),
        ("POSCAR", "A title\n" + POSCAR.replace("Mg Ni O\n", ""), "List the elements"),
        ("a.cif.gz", "", "Unpack"),
        ("a.xsf", "CRYSTAL\n", "ASE cannot read"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_files_name_the_cause(save, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_lattice(save(name, text))


def test_bad_structures_name_their_file(tmp_path):
    fractional, overlapping, molecule = MGO * 2, MGO.copy(), MGO.copy()
    fractional.positions = fractional.get_scaled_positions()
    overlapping.positions[1] = overlapping.positions[0] + 0.1
    molecule.pbc = False
    for name, atoms, message in (
        ("bad.xyz", fractional, "ractional"),
        ("bad.xyz", overlapping, "apart"),
        ("bad.xyz", molecule, "periodic"),
        ("bad.traj", [MGO, MGO], "several structures"),
        ("bad.lammps-data", MGO, "which elements"),
    ):
        ase.io.write(tmp_path / name, atoms)
        with pytest.raises(InputError, match=rf"{name}.*{message}"):
            read_structure(tmp_path / name)


@pytest.mark.parametrize("name", ["big.cif", "POSCAR", "big.traj"])
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match="larger than the limit"):
        read_structure(tmp_path / name)


@pytest.fixture(scope="module")
def imported(save):
    """So that imports do not count as memory used."""
    load_lattice(save("a.cif", NO_OPERATIONS))


_DAMAGE = ["", "\n", "0", "-1", "1e9", "1e308", "nan", "1/0", "'", ";", "loop_", "data_", "?", "Xx"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=200)
@given(st.sampled_from([("a.cif", MANGANITE_CIF), ("POSCAR", POSCAR)]), st.data())
def test_damaged_files_are_read_or_refused_in_little_memory(save, imported, sample, data):
    name, text = sample
    words = re.split(r"(\s+)", text)
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(_DAMAGE))
    path = save(name, "".join(words)[: data.draw(st.none() | st.integers(0, len(text)))])
    tracemalloc.start()
    try:
        lattice = load_lattice(path)
        assert np.isfinite(lattice.sites @ lattice.cell).all()
        assert all(sum(each.shares.values()) == 1 for each in lattice.sublattices)
    except InputError as error:
        assert error.path == path
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 50e6
