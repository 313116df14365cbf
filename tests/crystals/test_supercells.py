from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from ase.build import bulk
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Composition, Structure

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.crystals.formula import parse_formula
from mdflow.crystals.lattice import load_lattice
from mdflow.crystals.supercell import build_supercell, count_atoms, is_rounded, repeat_system

ROCK_SALT = load_lattice("rocksalt")
J14 = {"Mg": 100, "Co": 100, "Ni": 100, "Cu": 100, "Zn": 100, "O": 500}


@pytest.mark.parametrize(
    "formula",
    [
        "(Mg,Co,Ni,Cu,Zn)O",
        "(Mg, Co, Ni, Cu, Zn) O",
        "MgNiCoCuZnO5",
        "Mg0.2Co0.2Ni0.2Cu0.2Zn0.2O",
        "(Mg0.2Co0.2Ni0.2Cu0.2Zn0.2)O",
        "(Mg0.2,Co0.2,Ni0.2,Cu0.2,Zn0.2)O",
        "Mg₀.₂Co₀.₂Ni₀.₂Cu₀.₂Zn₀.₂O",
        "(MgCoNiCuZn)1/5O",
    ],
)
def test_spellings_of_one_composition(formula):
    composition = parse_formula(formula)
    assert count_atoms(composition, ROCK_SALT, (5, 5, 5)) == J14
    assert not is_rounded(composition, J14)


@pytest.mark.parametrize("formula", ["Ca3(PO4)2", "K4[Fe(CN)6]", "Mg0.25Ni0.75O", "CO", "CoO"])
def test_formulas_agree_with_pymatgen(formula):
    assert parse_formula(formula) == Composition(formula).get_el_amt_dict()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("mgo", "'m' is not an element"),
        ("Mg0", "every amount is zero"),
        ("(Mg,Ni O", "is missing"),
        ("Mg0,5Ni0,5O", "',' is out of place"),
        ("(Mg0,5Ni0,5)O", "'5' is not an element"),
        ("(Mg0.5,Ni)O", "only some"),
        ("(" * 1000, "longer than"),
        ("Mg0.5Ni0.4O", "0.9 : 1"),
        ("Mg0.99O", "0.99 : 1"),
        ("ZrO2", "needs 1 : 1"),
        ("Mg0.999Ni0.001O", "too small to hold any Ni"),
    ],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(InputError, match=message):
        count_atoms(parse_formula(formula), ROCK_SALT, (2, 2, 2))


@given(st.text("MgONi()[],./0123 x", max_size=12))
def test_any_text_is_read_or_refused(text):
    try:
        assert min(parse_formula(text).values()) > 0
    except InputError as error:
        assert "formula" in str(error)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.tuples(*[st.integers(2, 4)] * 3))
def test_counts_are_the_nearest_that_fill_the_sites(weights, repeats):
    shares = {name: Fraction(w, sum(weights)) for name, w in zip(J14, weights, strict=False)}
    counts = count_atoms(shares | {"O": Fraction(1)}, ROCK_SALT, repeats)
    sites = 4 * np.prod(repeats)
    assert counts["O"] == sites == sum(counts[name] for name in shares)
    assert all(abs(counts[name] - share * sites) < 1 for name, share in shares.items())
    assert Counter(build_supercell(counts, ROCK_SALT, repeats, 1).symbols) == counts


def test_one_cation_gives_the_rock_salt_space_group():
    system = build_supercell({"Mg": 8, "O": 8}, ROCK_SALT, (2, 1, 1), 0)
    structure = Structure(system.cell, system.symbols, system.positions, coords_are_cartesian=True)
    assert structure.get_space_group_info() == ("Fm-3m", 225)


def test_a_seed_fixes_the_arrangement_whatever_the_order_of_elements():
    first, again, other = (
        build_supercell(counts, ROCK_SALT, (5, 5, 5), seed).numbers
        for counts, seed in ((J14, 1), (dict(reversed(J14.items())), 1), (J14, 2))
    )
    assert (first == again).all()
    assert np.mean(first[:500] == other[:500]) == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    ("kind", "cells"), [("rocksalt", 1.5), ("zincblende", None), ("cesiumchloride", None)]
)
def test_only_rock_salt_is_recognised_as_rock_salt(kind, cells):
    atoms = bulk("MgO", kind, a=4.2)
    system = repeat_system(System(atoms.numbers, atoms.positions, atoms.cell[:]), (1, 2, 3))
    assert ROCK_SALT.cells_in(system) == cells
