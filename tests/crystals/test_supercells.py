import hashlib
import json
from collections import Counter
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest
from ase.build import bulk
from crystal_cases import J14, ROCK_SALT, built
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Structure
from pymatgen.symmetry.analyzer import SpacegroupAnalyzer
from scipy.spatial import KDTree

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.sites import write_formula
from mdflow.crystals.supercell import _radix_argsort, build_supercell

J14_COUNTS = {"Mg": 100, "Co": 100, "Ni": 100, "Cu": 100, "Zn": 100, "O": 500}
SPECIES = {
    "rocksalt": ["Mg Co Ni Li Va", "O F"],
    "fluorite": ["Ce Zr Hf Gd", "O Va"],
    "perovskite": ["Ba Sr La Va", "Ti Zr Nb", "O N"],
    "spinel": ["Mg Fe Zn", "Al Fe Cr", "O Va"],
    "pyrochlore": ["La Gd Y", "Zr Ti", "O F Va"],
}


@pytest.mark.parametrize(
    ("name", "formula", "group", "wyckoffs", "coordinations"),
    [
        ("rocksalt", "MgO", "Fm-3m", [4, 4], {"Mg": 6}),
        ("fluorite", "CeO2", "Fm-3m", [4, 8], {"Ce": 8}),
        ("perovskite", "SrTiO3", "Pm-3m", [1, 1, 3], {"Sr": 12, "Ti": 6}),
        ("spinel", "MgAl2O4", "Fd-3m", [8, 16, 32], {"Mg": 4, "Al": 6}),
        ("pyrochlore", "La2Zr2O7", "Fd-3m", [8, 16, 16, 48], {"La": 8, "Zr": 6}),
    ],
)
def test_each_lattice_has_its_space_group(name, formula, group, wyckoffs, coordinations):
    system = built(formula, load_lattice(name), (1, 1, 1))
    structure = Structure(system.cell, system.symbols, system.positions, coords_are_cartesian=True)
    symmetry = SpacegroupAnalyzer(structure)
    assert symmetry.get_space_group_symbol() == group
    assert sorted(map(len, symmetry.get_symmetrized_structure().equivalent_sites)) == wyckoffs
    for element, count in coordinations.items():
        around = structure.get_neighbors(structure[system.symbols.index(element)], 2.9)
        assert sum(site.specie.symbol == "O" for site in around) == count


@pytest.mark.parametrize(
    ("name", "formula", "measured_A"),
    [
        ("rocksalt", "NiO", 4.18),
        ("rocksalt", "CaO", 4.81),
        ("rocksalt", "BaO", 5.54),
        ("rocksalt", "NaCl", 5.64),
        ("fluorite", "ThO2", 5.60),
        ("fluorite", "UO2", 5.47),
        ("fluorite", "Zr0.84Y0.16O1.92", 5.14),
        ("perovskite", "BaZrO3", 4.19),
        ("perovskite", "LaAlO3", 3.79),
        ("perovskite", "KTaO3", 3.99),
        ("spinel", "Fe3O4", 8.40),
        ("spinel", "ZnCr2O4", 8.33),
        ("pyrochlore", "Y2Ti2O7", 10.09),
        ("pyrochlore", "Gd2Zr2O7", 10.53),
    ],
)
def test_starting_lattice_constants_are_near_those_of_the_real_crystals(name, formula, measured_A):
    held = occupy(formula, load_lattice(name), (5, 5, 5))
    assert held.lattice_constant_A == pytest.approx(measured_A, rel=0.035)
    assert not held.warnings


def test_a_carbide_needs_its_lattice_constant():
    with pytest.raises(InputError, match="Set lattice_constant_A"):
        occupy("(Ti,Zr)C", ROCK_SALT, (2, 2, 2))
    held = occupy("(Ti,Zr)C", ROCK_SALT, (2, 2, 2), lattice_constant_A=4.5)
    assert (held.lattice_constant_A, held.warnings) == (4.5, [])


def test_the_cell_that_stored_runs_started_from_never_changes():
    held = occupy(J14, ROCK_SALT, (5, 5, 5))
    assert (held.counts, held.lattice_constant_A, held.needs_sites) == (J14_COUNTS, 4.25, False)
    for counts in (J14_COUNTS, dict(reversed(J14_COUNTS.items()))):
        cell = build_supercell(counts, ROCK_SALT, (5, 5, 5), 7)
        content = cell.numbers.astype("<i8").tobytes() + cell.positions.tobytes()
        assert hashlib.sha256(content + cell.cell.tobytes()).hexdigest()[:16] == "321c73d5f62aecfb"
    for element in ("Mg", "Co", "Ni", "Cu", "Zn"):
        assert occupy(f"{element}O", ROCK_SALT, (1, 1, 1)).lattice_constant_A == 4.25


def test_the_linear_time_shuffle_is_a_sort_even_when_top_bits_tie():
    keys = np.random.PCG64(0).random_raw(5000)
    for own in (keys, keys >> np.uint64(28)):
        assert (_radix_argsort(own) == np.argsort(own, kind="stable")).all()


@st.composite
def crystals(draw):
    lattice, shares = load_lattice(name := draw(st.sampled_from(list(SPECIES)))), []
    for first, *others in map(str.split, SPECIES[name]):
        weights = {first: draw(st.integers(1, 3))} | {n: draw(st.integers(0, 2)) for n in others}
        shares.append({n: Fraction(w, sum(weights.values())) for n, w in weights.items() if w})
    sizes = st.integers(3, 5) if name == "perovskite" else st.integers(2, 3)
    return lattice, shares, draw(st.tuples(sizes, sizes, sizes))


@given(crystals(), st.integers(0, 2**60), st.sampled_from(["random"] * 7 + ["sqs"]))
def test_any_formula_in_any_cell(crystal, seed, arrangement):
    lattice, shares, repeats = crystal
    held = occupy(write_formula(shares, lattice, brackets=True), lattice, repeats)
    stored = json.loads(json.dumps(asdict(held), sort_keys=True))
    first, again, other = (
        build_supercell(held.counts, lattice, repeats, each, held.lattice_constant_A, sites, how)
        for each, sites, how in (
            (seed, held.sites, arrangement),
            (seed, stored["sites"], arrangement),
            (seed + 1, held.sites, "random"),
        )
    )
    assert Counter(first.symbols) == held.counts
    in_cell, is_exact = first.positions / held.lattice_constant_A, True
    for sublattice, wanted in zip(lattice.sublattices, shares, strict=True):
        apart = (in_cell[:, None] - sublattice.sites + 0.5) % 1 - 0.5
        found = Counter(np.array(first.symbols)[abs(apart).max(axis=2).min(axis=1) < 1e-9])
        sites = len(sublattice.sites) * int(np.prod(repeats))
        found["Va"] = sites - found.total()
        assert +found == held.sites[sublattice.name]
        assert all(abs(found[name] - share * sites) < 1 for name, share in wanted.items())
        is_exact &= all(found[name] == share * sites for name, share in wanted.items())
    assert is_exact != any("was rounded" in warning for warning in held.warnings)
    assert not KDTree(first.positions, boxsize=np.diag(first.cell)).query_pairs(1.7)

    def same(a, b):
        return np.array_equal(a.numbers, b.numbers) and np.array_equal(a.positions, b.positions)

    assert same(first, again)
    assert same(first, other) != held.mixed


@given(st.lists(st.integers(1, 4), min_size=2, max_size=5), st.tuples(*[st.integers(2, 6)] * 3))
def test_the_suggested_cell_holds_the_composition(weights, repeats):
    formula = "".join(f"{name}{w}" for name, w in zip(J14_COUNTS, weights, strict=False))
    formula += f"O{sum(weights)}"
    for warning in occupy(formula, ROCK_SALT, repeats).warnings:
        if "No supercell" in warning:
            assert sum(weights) > max(repeats) + 8
            continue
        better = tuple(map(int, warning.split(" A ")[1].split()[0].split("x")))
        counts = occupy(formula, ROCK_SALT, better).counts
        assert counts["Mg"] * sum(weights) == counts["O"] * weights[0]
        assert not occupy(formula, ROCK_SALT, better).warnings


def test_rounding_says_what_was_built():
    assert occupy(J14, ROCK_SALT, (4, 4, 4)).warnings == [
        "The composition was rounded to Mg51 Co52 Ni51 Cu51 Zn51 O256. "
        "A 4x4x5 supercell holds it exactly."
    ]


def test_entropy_counts_every_mixed_site_of_a_formula_unit():
    assert occupy(J14, ROCK_SALT, (5, 1, 1)).entropy_kB == pytest.approx(np.log(5))
    inverse = occupy("Fe(Ni,Fe)2O4", load_lattice("spinel"), (1, 1, 1))
    assert inverse.entropy_kB == pytest.approx(2 * np.log(2))


@pytest.mark.parametrize(
    ("repeats", "message"), [((0, 1, 1), "no 0x1x1"), ((10**9,) * 3, "limit is 5,000,000")]
)
def test_impossible_cells(repeats, message):
    with pytest.raises(InputError, match=message):
        occupy("MgO", ROCK_SALT, repeats)


@pytest.mark.parametrize(
    ("kind", "cells"), [("rocksalt", 1.5), ("zincblende", None), ("cesiumchloride", None)]
)
def test_only_rock_salt_is_recognised_as_rock_salt(kind, cells):
    atoms = bulk("MgO", kind, a=4.2)
    system = System(atoms.numbers, atoms.positions, atoms.cell[:]).repeated((1, 2, 3))
    assert ROCK_SALT.cells_in(system) == cells
