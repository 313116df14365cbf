import re
from fractions import Fraction

import pytest
from crystal_cases import J14, ROCK_SALT
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Composition

from mdflow.core.errors import InputError
from mdflow.crystals.formula import read_formula, total_of
from mdflow.crystals.lattice import shipped_lattices
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.series import end_members, expand_series
from mdflow.crystals.sites import site_shares

FLUORITE, PEROVSKITE = load_lattice("fluorite"), load_lattice("perovskite")


def shares_from(text):
    """'Ba | Ti:1/2 Zr:1/2 | O' as a dictionary for each sublattice."""
    sublattices = ((word.partition(":") for word in part.split()) for part in text.split("|"))
    return [{name: Fraction(share or 1) for name, _, share in own} for own in sublattices]


@pytest.mark.parametrize(
    "formula",
    [
        J14,
        "(Mg, Co, Ni, Cu, Zn) O",
        "MgNiCoCuZnO5",
        "Mg0.2Co0.2Ni0.2Cu0.2Zn0.2O",
        "(Mg0.2Co0.2Ni0.2Cu0.2Zn0.2)O",
        "(Mg0.2,Co0.2,Ni0.2,Cu0.2,Zn0.2)O",
        "Mg₀.₂Co₀.₂Ni₀.₂Cu₀.₂Zn₀.₂O",
        "Mg⅕Co⅕Ni⅕Cu⅕Zn¹⁄₅O",
        "(MgCoNiCuZn)1/5O",
        "(MgCoNiCuZn)O",
        "（Mg，Co，Ni，Cu，Zn）O",
        "Mg$_{0.2}$Co$_{0.2}$Ni$_{0.2}$Cu$_{0.2}$Zn$_{0.2}$O",
        "MgCoNiCuZnO<sub>5</sub>",
        "(MgO)0.2(CoO)0.2(NiO)0.2(CuO)0.2(ZnO)0.2",
    ],
)
def test_spellings_of_one_composition(formula):
    held = occupy(formula, ROCK_SALT, (5, 5, 5))
    assert held.counts == {"Mg": 100, "Co": 100, "Ni": 100, "Cu": 100, "Zn": 100, "O": 500}
    assert not held.warnings


@pytest.mark.parametrize("formula", ["Ca3(PO4)2", "K4[Fe(CN)6]", "Mg0.25Ni0.75O", "CO", "CoO"])
def test_formulas_agree_with_pymatgen(formula):
    assert total_of(read_formula(formula).terms) == Composition(formula).get_el_amt_dict()


@pytest.mark.parametrize(
    ("lattice", "formula", "expected"),
    [
        ("rocksalt", "Mg0.33Ni0.33Co0.33O", "Mg:1/3 Ni:1/3 Co:1/3 | O"),
        ("rocksalt", "(Mg,Ni,Co)0.99O", "Mg:.33 Ni:.33 Co:.33 Va:.01 | O"),
        ("rocksalt", "(MgNi)0.8Li0.2O", "Mg:.4 Ni:.4 Li:.2 | O"),
        ("rocksalt", "K.17V.17Y.17U.17W.17B.17O", "K:1/6 V:1/6 Y:1/6 U:1/6 W:1/6 B:1/6 | O"),
        ("rocksalt", "Mg0.5Ni0.25Co0.24O", "Mg:.5 Ni:.25 Co:.24 Va:.01 | O"),
        ("rocksalt", "(MgNi)0.1Co0.8O", "Mg:.1 Ni:.1 Co:.8 | O"),
        ("fluorite", "Ce0.9(GdSm)0.1O1.95", "Ce:.9 Gd:.05 Sm:.05 | O:.975 Va:.025"),
        ("fluorite", "Ce0.8(GdSm)0.1O1.9", "Ce:.8 Gd:.1 Sm:.1 | O:.95 Va:.05"),
        ("spinel", "LiNi0.5Mn1.5O4", "Li | Ni:.25 Mn:.75 | O"),
        ("spinel", "Fe(Fe5/6Va1/6)2O4", "Fe | Fe:5/6 Va:1/6 | O"),
        ("rocksalt", "Fe0.9□0.1O", "Fe:.9 Va:.1 | O"),
        ("rocksalt", "V0.7Va0.3O", "V:.7 Va:.3 | O"),
        ("fluorite", "Ce0.98Gd0.01Y0.01O1.99", "Ce:.98 Gd:.01 Y:.01 | O:.995 Va:.005"),
        ("fluorite", "(ZrO2)0.8(Y2O3)0.1", "Zr:.8 Y:.2 | O:.95 Va:.05"),
        ("fluorite", "La2Zr2O7", "La:.5 Zr:.5 | O:7/8 Va:1/8"),
        ("perovskite", "Ba(Ti,Zr,Hf,Sn)O3", "Ba | Ti:.25 Zr:.25 Hf:.25 Sn:.25 | O"),
        ("perovskite", "La0.8Sr0.2MnO3", "La:.8 Sr:.2 | Mn | O"),
        ("perovskite", "La0.9Sr0.05MnO3", "La:.9 Sr:.05 Va:.05 | Mn | O"),
        ("perovskite", "La.8Sr.1Co.05Fe.95O2.85", "La:.8 Sr:.1 Va:.1|Co:.05 Fe:.95|O:.95 Va:.05"),
        ("perovskite", "Sr2FeMoO6", "Sr | Fe:.5 Mo:.5 | O"),
        ("perovskite", "Ba(Mg,Te)O3", "Ba | Mg:.5 Te:.5 | O"),
        ("perovskite", "Ba2MgTeO6", "Ba | Mg:.5 Te:.5 | O"),
        ("perovskite", "BaTaO2N", "Ba | Ta | O:2/3 N:1/3"),
        ("perovskite", "(Ti)(Ba)O3", "Ti | Ba | O"),
        ("spinel", "Co3O4", "Co | Co | O"),
        ("spinel", "Fe[NiFe]O4", "Fe | Ni:.5 Fe:.5 | O"),
        ("spinel", "GeMg2O4", "Ge | Mg | O"),
        ("pyrochlore", "(La,Gd)2(Zr,Hf)2O7", "La:.5 Gd:.5 | Zr:.5 Hf:.5 | O"),
    ],
)
def test_elements_go_on_their_sublattices(lattice, formula, expected):
    assert site_shares(formula, load_lattice(lattice)) == shares_from(expected)


@pytest.mark.parametrize(
    ("lattice", "formula", "offered"),
    [
        ("perovskite", "TiBaO3", "(Ba)(Ti)O3"),
        ("perovskite", "BaTiSrZrO6", "(Ba,Sr)(Zr,Ti)O3"),
        ("perovskite", "La0.8Sr0.1Co0.1Fe0.9O3", "(La0.8Sr0.1Va0.1)(Co0.1Fe0.9)O3"),
        ("spinel", "Zn2TiO4", "(Zn)(Zn,Ti)2O4"),
        ("spinel", "Al2MgO4", "(Mg)(Al)2O4"),
        ("spinel", "(Co,Cr,Fe,Mn,Ni)3O4", "(Co,Cr,Fe,Mn,Ni)(Co,Cr,Fe,Mn,Ni)2O4"),
        ("spinel", "(CoCrFeMnNi)3O4", "(Co,Cr,Fe,Mn,Ni)(Co,Cr,Fe,Mn,Ni)2O4"),
        ("pyrochlore", "Zr2La2O7", "(La)2(Zr)2O7"),
    ],
)
def test_ambiguous_sites_are_refused_with_spellings_that_work(lattice, formula, offered):
    with pytest.raises(InputError) as refusal:
        site_shares(formula, load_lattice(lattice))
    options = refusal.value.remedy.split(": ")[1].split(" or ")
    assert offered in options
    assert len({str(site_shares(each, load_lattice(lattice))) for each in options}) == len(options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("mgo", "'m' is not an element"),
        ("Mg0", "every amount is zero"),
        ("Ce02", "the letter O"),
        ("(Mg,Ni O", "is missing"),
        ("Mg0,5Ni0,5O", "',' is out of place"),
        ("(Mg0,5Ni0,5)O", "'5' is not an element"),
        ("(Mg0.5,Ni)O", "only some"),
        ("(" * 1000, "longer than"),
        ("Mg1-xNixO", "a series"),
        ("Mg²⁺O", "superscript"),
        ("Mg1½O1½", "mixed fraction"),
        ("Mg0.5Ni0.2O", "0.7 : 1"),
        ("MgVa0.1O0.9", "1.1 : 0.9"),
        ("ZrO2", "needs 1 : 1. Correct the amounts, or the lattice: fluorite has"),
        ("MgAl2O4", "spinel has this ratio"),
        ("NiO1+δ", "excess atoms"),
        ("Mg0.999Ni0.001O", "too small to hold any Ni"),
    ],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(InputError, match=re.escape(message)):
        occupy(formula, ROCK_SALT, (2, 2, 2))


def test_a_wrong_lattice_is_not_taken_for_an_ambiguity():
    with pytest.raises(InputError, match="perovskite has this ratio"):
        site_shares("Ba(Ti,Zr)O3", load_lattice("spinel"))


def test_the_place_of_vacancies_is_not_guessed():
    with pytest.raises(InputError, match="which sublattice of spinel has the vacancies"):
        site_shares("Fe2O3", load_lattice("spinel"))
    with pytest.raises(InputError, match="write every vacancy"):
        site_shares("La2/3TiO3", PEROVSKITE)


def test_a_lattice_constant_that_leaves_no_room_is_refused():
    with pytest.raises(InputError, match=r"overlap.*8\.08"):
        occupy("MgAl2O4", load_lattice("spinel"), (1, 1, 1), lattice_constant_A=4.25)


_PIECES = "Mg Ba Ti He Lr O O3 O4 F C Va ( ) [ ] , . / 0 1 2 0.5 -δ (Ba,Ti) (Va,O)"


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(_PIECES.split()), max_size=7).map("".join),
    st.sampled_from(["", "O", "O2", "O3", "O4"]),
    st.sampled_from(list(shipped_lattices().values())),
    st.sampled_from(["none", "vacancies"]),
)
def test_any_text_fills_the_sites_or_is_refused(text, ending, lattice, compensation):
    try:
        held = occupy(text + ending, lattice, (2, 2, 3), compensation)
    except InputError as error:
        assert error.remedy
    else:
        filled = [sum(own.values()) for own in held.sites.values()]
        assert filled == [12 * len(each.sites) for each in lattice.sublattices]


@pytest.mark.parametrize(
    ("lattice", "formula", "settings", "counts"),
    [
        (FLUORITE, "Ce0.8Gd0.2O2-δ", {}, {"Ce": 400, "Gd": 100, "O": 950}),
        (FLUORITE, "Ce0.8Gd0.2O₂₋δ", {}, {"Ce": 400, "Gd": 100, "O": 950}),
        (FLUORITE, "Ce.8Gd.2O2", {"compensation": "vacancies"}, {"Ce": 400, "Gd": 100, "O": 950}),
        (ROCK_SALT, "Ni0.8Li0.2O-x", {}, {"Ni": 400, "Li": 100, "O": 450}),
        (ROCK_SALT, "Mg3AlO4", {"compensation": "vacancies"}, {"Mg": 333, "Al": 111, "O": 500}),
        (
            PEROVSKITE,
            "La0.6Sr0.4MnO3-δ",
            {"oxidation_states": {"Mn": 3}},
            {"La": 75, "Sr": 50, "Mn": 125, "O": 350},
        ),
    ],
)
def test_vacancies_compensate_on_request(lattice, formula, settings, counts):
    held = occupy(formula, lattice, (5, 5, 5), **settings)
    assert held.counts == counts
    is_neutral = "Al" not in counts  # 2 × 333 + 3 × 111 is one short.
    assert is_neutral != any("cannot balance" in warning for warning in held.warnings)


def test_vacancies_balance_the_atoms_that_were_built():
    held = occupy("Ce0.7Gd0.3O2-δ", FLUORITE, (2, 2, 2))
    assert held.counts == {"Ce": 22, "Gd": 10, "O": 59}
    assert held.charge.startswith("balanced")


@pytest.mark.parametrize(("lattice", "formula"), [("fluorite", "UO2"), ("spinel", "Mn3O4")])
def test_compensation_leaves_a_neutral_oxide_whole(lattice, formula):
    assert not occupy(formula, load_lattice(lattice), (3, 3, 3), "vacancies").mixed


def test_compensation_says_when_it_rests_on_assumed_states():
    [warning] = occupy("Ni0.8Li0.2O-δ", ROCK_SALT, (5, 5, 5)).warnings
    assert "The vacancies are for Ni +2" in warning
    assert not occupy("Ni0.8Li0.2O-δ", ROCK_SALT, (5, 5, 5), "none", {"Ni": 2}).warnings
    [warning] = occupy("CeO2-δ", FLUORITE, (2, 2, 2)).warnings
    assert "δ is zero" in warning
    assert not occupy("La0.6Sr0.4FeO3", PEROVSKITE, (5, 5, 5)).warnings


def test_charge_is_checked():
    [warning] = occupy("Ce0.8Gd0.2O2", FLUORITE, (5, 5, 5)).warnings
    assert "not balanced: -0.2 e" in warning
    mixed_valence = occupy("La0.8Sr0.2MnO3", PEROVSKITE, (5, 5, 5))
    assert not mixed_valence.warnings
    assert "reducing Mn can balance it" in mixed_valence.charge
    assert occupy("CoO", ROCK_SALT, (1, 1, 1), oxidation_states={"Co": 3}).warnings
    [warning] = occupy("Mg0.5Ni0.4O", ROCK_SALT, (5, 5, 5)).warnings
    assert "10.00% of the cation sites vacant" in warning
    for formula, message in (("La0.5Sr0.5TiO3", "no one sublattice"), ("LaTiO3-δ", "too few")):
        with pytest.raises(InputError, match=message):
            occupy(formula, PEROVSKITE, (2, 2, 2), "vacancies")


def test_series():
    def expand(**series):
        return expand_series("J", J14, ROCK_SALT, series)

    assert expand(vary="Ni", shares=[0, 0.1, "1/3", 1]) == {
        "J-Ni0": "(Mg,Co,Cu,Zn)O",
        "J-Ni0.1": "(Mg0.225Co0.225Ni0.1Cu0.225Zn0.225)O",
        "J-Ni0.333333": "(Mg1/6Co1/6Ni1/3Cu1/6Zn1/6)O",
        "J-Ni1": "NiO",
    }
    assert expand(trade=["Ni", "Zn"], shares=[0.3, 0.4]) == {
        "J-Ni0.3": "(Mg0.2Co0.2Ni0.3Cu0.2Zn0.1)O",
        "J-Ni0.4": "(Mg0.2Co0.2Ni0.4Cu0.2)O",
    }
    assert expand(leave_out="Cu") == {"J-no-Cu": "(Mg,Co,Ni,Zn)O"}
    assert expand(leave_out="All") == expand(leave_out="each")
    assert set(expand(leave_out="each").values()) == set(expand(subsets=4).values())
    assert len(set(expand(subsets="all").values())) == 31


def test_series_keep_their_sites_and_compensation():
    assert expand_series("C", "(Ce,Gd)O2-δ", FLUORITE, {"vary": "Gd", "shares": 0.1}) == {
        "C-Gd0.1": "(Ce0.9Gd0.1)O2-δ"
    }
    swapped = expand_series("P", "(Ti,Zr)(Ba)O3", PEROVSKITE, {"leave_out": ["Zr"]})
    assert swapped == {"P-no-Zr": "(Ti)(Ba)O3"}


@pytest.mark.parametrize(
    ("series", "message"),
    [
        ({"vary": "Ni"}, "cannot have the keys"),
        ({"vary": "Fe", "shares": [0]}, "not in the formula"),
        ({"vary": ["Ni"], "shares": [0]}, "not in the formula"),
        ({"vary": "O", "shares": [0]}, "share exactly one"),
        ({"vary": "Ni", "shares": [10]}, "from 0 to 1"),
        ({"vary": "Ni", "shares": [float("nan")]}, "from 0 to 1"),
        ({"vary": "Ni", "shares": [0.1, "1/10"]}, "twice"),
        ({"trade": ["Ni", "Zn"], "shares": [0.5]}, "within the 0.4"),
        ({"trade": "Ni", "shares": [0.1]}, "two elements"),
        ({"subsets": [6]}, "from 1 to 5"),
        ({"subsets": []}, "empty"),
    ],
)
def test_bad_series(series, message):
    with pytest.raises(InputError, match=message):
        expand_series("J", J14, ROCK_SALT, series)


def test_a_vast_series_is_refused_before_it_is_made():
    formula = "(La,Ce,Pr,Nd,Pm,Sm,Eu,Gd,Tb,Dy,Ho,Er,Tm,Yb,Lu,Y,Sc,Zr,Hf,Ti)O2"
    with pytest.raises(InputError, match="limit of 1000"):
        expand_series("F", formula, FLUORITE, {"subsets": "all"})


def test_end_members_add_up_to_the_mixture():
    members = end_members("Ba0.75Sr0.25(Ti,Zr)O3", PEROVSKITE)
    assert members == {"BaTiO3": 0.375, "BaZrO3": 0.375, "SrTiO3": 0.125, "SrZrO3": 0.125}
    with pytest.raises(InputError, match="vacancies"):
        end_members("Ce0.8Gd0.2O1.9", FLUORITE)
