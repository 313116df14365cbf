import re

import pytest
from ase.build import bulk, sort

from mdflow.core.errors import InputError
from mdflow.crystals.formats.structure_file import read_structure
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy


def cubic(folder, group, constant, *sites, formula="?"):
    lines = ["data_x", f"_chemical_formula_sum '{formula}'"]
    lines += [f"_symmetry_space_group_name_H-M '{group}'"]
    lines += [f"_cell_length_{axis} {constant}" for axis in "abc"]
    lines += [f"_cell_angle_{name} 90" for name in ("alpha", "beta", "gamma")]
    columns = ("label", "fract_x", "fract_y", "fract_z", "occupancy")
    lines += ["loop_", *(f"_atom_site_{name}" for name in columns), *sites]
    (folder / "a.cif").write_text("\n".join(lines))
    return load_lattice(folder / "a.cif")


def test_a_tellurates_tellurium_is_a_cation(tmp_path):
    sites = "Ba .25 .25 .25 1", "Mg 0 0 0 1", "Te .5 .5 .5 1", "O .26 0 0 1"
    lattice = cubic(tmp_path, "F m -3 m", 8.1, *sites)
    for formula in (None, "Sr2MgTeO6"):
        held = occupy(formula, lattice, (1, 1, 1))
        assert [held.sites[name] for name in "BC"] == [{"Mg": 4}, {"Te": 4}]
        assert "balanced with" in held.charge
        assert "Te +6" in held.charge


def test_a_formula_does_not_level_the_files_anion_sites(tmp_path):
    oxygens = "O1 .34 .125 .125 .98", "O2 .375 .375 .375 1", "O3 .125 .125 .125 .12"
    lattice = cubic(tmp_path, "F d -3 m :2", 10.53, "Gd .5 .5 .5 1", "Zr 0 0 0 1", *oxygens)
    with pytest.raises(InputError, match="has the vacancies") as refusal:
        occupy("Gd2Zr2O7", lattice, (5, 5, 1))
    offered = refusal.value.remedy.rpartition(" ")[2]
    assert occupy(offered, lattice, (5, 5, 1)).sites == occupy(None, lattice, (5, 5, 1)).sites


@pytest.mark.parametrize(("shares", "vacancies"), [((0.5, 0.25, 0.24), 3), ((0.33,) * 3, 0)])
def test_only_rounded_occupancies_are_made_up_to_one(tmp_path, shares, vacancies):
    cations = (f"{name} 0 0 0 {x}" for name, x in zip(("Mg", "Co", "Ni"), shares, strict=True))
    lattice = cubic(tmp_path, "F m -3 m", 4.2, *cations, "O .5 .5 .5 1")
    assert occupy(None, lattice, (5, 5, 3)).sites["cation"].get("Va", 0) == vacancies


def listed_in_full(folder, atoms, formula):
    """The file and its lines, with a row for each atom and this in place of ASE's formula."""
    path = folder / "a.cif"
    atoms.write(path)
    path.write_text(re.sub('(_formula_sum +)".*"', rf"\1'{formula}'", path.read_text()))
    return path, path.read_text().splitlines(keepends=True)


def doubts_of(path):
    read_structure(path, warnings := [])
    return warnings


def lime():
    return bulk("CaO", "rocksalt", a=4.8).repeat(2)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    "formula", ["Ca8 O8", "CA8 O8", "Ca8O8", "Ca O'\n_cell_formula_units_Z '8"]
)
def test_a_file_that_has_lost_rows_is_refused(tmp_path, formula, is_sorted):
    path, lines = listed_in_full(tmp_path, sort(lime()) if is_sorted else lime(), formula)
    assert not doubts_of(path)
    for lost in range(1, 16):
        path.write_text("".join(lines[:-lost]))
        if is_sorted or lost % 2:
            with pytest.raises(InputError, match=r"line 3: .*formula.*is complete"):
                read_structure(path)
        # What is left has the right proportions, as a smaller cell would. Beside a Z, one unit or
        # a primitive cell's share is how some programs write it.
        elif not ("Z" in formula and lost in (8, 12, 14)):
            assert "check that none is missing" in doubts_of(path)[0]


@pytest.mark.parametrize(
    ("formula", "removed", "is_doubted"),
    [
        ("Ca O", [], False),
        ("Ca4 O4", [], False),
        ("Ca O'\n_cell_formula_units_Z '32", [], False),
        ("Ca O'\n_cell_formula_units_Z '0", [], False),
        ("Ca0.999 O1.00", [], False),
        ("Ca32 O32", [], True),
        ("Ca8 H2 O8", [], True),
        ("Ca8 D2 O8", [], True),
        ("Ca (O H)2", [], True),
        ("Ca0.98 Eu0.02 O", [], True),
        ("Sr8 O8", [], True),
        ("Ca O", [15], True),
        ("Ca8 O8", [3], True),
    ],
)
def test_a_whole_file_is_read_whatever_its_formula(tmp_path, formula, removed, is_doubted):
    atoms = sort(lime())
    del atoms[removed]
    path, _ = listed_in_full(tmp_path, atoms, formula)
    assert len(read_structure(path)) == len(atoms) and bool(doubts_of(path)) == is_doubted


def test_a_dopant_need_not_be_in_the_formula(tmp_path):
    atoms = lime()
    atoms.symbols[0] = "Sr"
    assert not doubts_of(listed_in_full(tmp_path, atoms, "Ca8 O8")[0])


def test_a_refinement_may_differ_from_its_formula_unless_it_has_lost_its_oxygen(tmp_path):
    sites = "Gd .5 .5 .5 1", "Zr 0 0 0 1", "O1 .34 .125 .125 .95", "O2 .375 .375 .375 1"

    def doubts(rows, formula):
        lattice = cubic(tmp_path, "F d -3 m :2", 10.53, *sites[:rows], formula=formula)
        return [each for each in occupy(None, lattice, (5, 1, 1)).warnings if "sites" in each]

    assert not doubts(4, "Gd2 Zr2 O6.7")
    assert "Gd16 Zr16 O53.6" in doubts(4, "Gd2 Zr2 O7")[0]
    assert "Gd16 Zr16 O45.6" in doubts(3, "Gd2 Zr2 O7")[0]
    assert "H0.2" in doubts(4, "Gd2 Zr2 O6.7 H0.2")[0]
    with pytest.raises(InputError, match="sites hold Gd16 Zr16, but"):
        doubts(2, "Gd2 Zr2 O7")


@pytest.mark.parametrize(
    "site",
    [
        "'0.625Ca + 0.375Sr' 0 0 0 1",
        "'0.625 Ca2+ + 0.375 Sr2+' 0 0 0 1",
        ".625Ca+.375Sr 0 0 0 1",
        "Ca0.625Sr0.375 0 0 0 1",
        "'0.5Ca + 0.5Sr' 0 0 0 .75\nCa2 0 0 0 .25",
    ],
)
def test_a_mixture_may_stand_in_an_elements_place(tmp_path, site):
    lattice = cubic(tmp_path, "F m -3 m", 4.9, site, "O1.1 .5 .5 .5 1")
    assert occupy(None, lattice, (2, 2, 2)).counts == {"Ca": 20, "Sr": 12, "O": 32}


@pytest.mark.parametrize("name", ["Ca/Sr", "Ca1/Sr1", "Ca+Sr", "Ca,Sr"])
def test_a_mixture_without_shares_is_not_taken_for_its_first_element(tmp_path, name):
    with pytest.raises(InputError, match=r"line 16: .*several elements"):
        cubic(tmp_path, "F m -3 m", 4.9, f"{name} 0 0 0 1", "O .5 .5 .5 1")


def test_rounded_occupancies_fill_a_cell_or_their_vacancies_are_pointed_out(tmp_path):
    sites = "Ca 0 0 0 0.687", "Sr 0 0 0 0.312", "O .5 .5 .5 0.9999"
    lattice = cubic(tmp_path, "F m -3 m", 4.9, *sites)
    assert occupy(None, lattice, (2, 2, 2)).counts == {"Ca": 22, "Sr": 10, "O": 32}
    assert "0.999, which leaves 4 vacant" in occupy(None, lattice, (10, 10, 10)).warnings[0]
    with pytest.raises(InputError, match="too small to hold any vacancy"):
        occupy(None, cubic(tmp_path, "F m -3 m", 4.9, "Ca 0 0 0 .98", sites[2]), (1, 1, 1))


@pytest.mark.parametrize(
    ("sites", "words"),
    [
        (["Bi1 .04 .04 .04 .125"], "Bi1 and its own image overlap, 0.32 Å apart: .*split site"),
        (["Ba1 0 0 0 .4", "Bi1 .1 0 0 .1"], r"Ba1 and Bi1 \(line 17\).* 0.40 Å .*split site"),
        (["Ba1 0 0 0 1", "Bi1 .1 0 0 1"], "Ba1 and Bi1 .* apart. Check their coordinates"),
    ],
)
def test_sites_that_overlap_are_named_by_their_rows(tmp_path, sites, words):
    with pytest.raises(InputError, match=f"line 16: {words}"):
        cubic(tmp_path, "P m -3 m", 4.0, *sites, "Zr1 .5 .5 .5 1", "O1 .5 .5 0 1")
