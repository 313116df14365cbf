import pytest

from mdflow.core.errors import InputError
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy


def cubic(folder, group, constant, *sites):
    lines = ["data_x", f"_symmetry_space_group_name_H-M '{group}'"]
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
