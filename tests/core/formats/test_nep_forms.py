"""The forms of nep.txt that only some versions of GPUMD write."""

import warnings
from dataclasses import asdict, replace

import numpy as np
import pytest
from ase.neighborlist import neighbor_list
from calorine.calculators import CPUNEP
from damage import RESAVED, mutations
from models import many_elements, rock_salt, toy_model
from numpy.polynomial import Chebyshev, Legendre
from toy_data import CPU, as_atoms

from mdflow import NepCalculator
from mdflow.core.errors import InputError
from mdflow.core.formats.nep_convert import convert_file, portable
from mdflow.core.formats.nep_file import AmbiguousNepWarning, read_nep, write_nep
from mdflow.core.nep import INVARIANTS, Zbl
from mdflow.training.fit.prediction import predict

RADIUS_A = {"Mg": 1.66667, "Ni": 1.32, "O": 0.84}
SUMS_A = np.add.outer(*[list(RADIUS_A.values())] * 2)
CELL = rock_salt((1, 1, 1), rattle_A=0.2)
NAMED = """nep 2 Mg O
format_version 1
ann 1 0
basis_size 1 0
cutoff 5.5 4 50 20
energy_reference -1000.000000001 0.5
l_max 2 0 0
model nep
n_max 0 0
@ parameters 23
0 1 2 3 4 5 6 7 8 9 10
11 12 13 14 15 16 17 18
19 20 21 22
@ q_scaler 3
1.0000000e-01 2.0000000e-01 3.0000000e-01
"""


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (path := tmp_path / "nep.txt").unlink(missing_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            write_nep(path, content)
        return path

    return saved


def with_line(path, line):
    keyword, rows = line.split()[0], path.read_text().splitlines()
    path.write_text("".join(f"{line if row.split()[0] == keyword else row}\n" for row in rows))
    return path


def energy(calculator, system=CELL):
    return calculator.get_potential_energy(as_atoms(system))


def converted(path):
    convert_file(path, path.with_name("new.txt"))
    return CPUNEP(str(path.with_name("new.txt")))


def descriptors(cell, elements, functions, cutoffs):
    """Each atom's kind, and its descriptors to l = 4 by the equations of the NEP paper.

    `functions` give g_n from the basis and the two kinds; each sort has its `cutoffs` by pair.
    """
    atoms = as_atoms(cell)
    kinds = np.array([elements.index(symbol) for symbol in atoms.symbols])
    first, second, lengths, vectors = neighbor_list("ijdD", atoms, np.max(cutoffs))
    for atom, kind in enumerate(kinds):
        r, others = lengths[first == atom], kinds[second[first == atom]]
        units, g = vectors[first == atom] / r[:, None], []
        for function, by_pair in zip(functions, cutoffs, strict=True):
            s = np.minimum(r / by_pair[kind, others], 1)
            basis = np.array([Chebyshev.basis(k)(2 * (s - 1) ** 2 - 1) + 1 for k in range(9)])
            g.append(function(basis * (1 + np.cos(np.pi * s)) / 4, kind, others))
        angles = [(2 * n + 1) * Legendre.basis(n)(units @ units.T) for n in range(1, 5)]
        angular = np.einsum("nj,ljk,nk->ln", g[1], angles, g[1]) / (4 * np.pi)
        yield kind, np.concatenate([g[0].sum(axis=1), angular.ravel()])


@pytest.mark.parametrize("elements", [["Mg", "Ni", "O"], ["O"]])
def test_nep2_is_converted(saved, elements):
    cell = CELL if len(elements) > 1 else replace(CELL, numbers=np.full(8, 8))
    rng, kinds = np.random.default_rng(0), len(elements)
    w0, (b0, w1), scales = rng.normal(size=(2, 11)), rng.normal(size=(2, 2)), rng.random(11) / 9
    c = rng.normal(size=(5, kinds, kinds)) if kinds > 1 else np.ones((5, 1, 1))
    numbers = [*w0.flat, *b0, *w1, 0.7, *(c.flat if kinds > 1 else ()), *scales]
    header = f"nep {kinds} {' '.join(elements)}\ncutoff 5 4\nn_max 2 1\nl_max 4\nANN 2 0\n"
    path = saved(header + "".join(f"{number}\n" for number in numbers))
    functions = [lambda f, i, j, own=own: own[:, i, j] * f[: len(own)] for own in (c[:3], c[3:])]
    found = descriptors(cell, elements, functions, [np.full((3, 3), 5.0), np.full((3, 3), 4.0)])
    expected = sum(w1 @ np.tanh(w0 @ (scales * q) - b0) - 0.7 for _, q in found)
    assert energy(converted(path), cell) == pytest.approx(expected, abs=1e-8)
    assert "from NEP2" in convert_file(path, path.with_name("new.txt"))


def test_the_first_nep3_files_have_a_basis_size_of_8(saved):
    toy = toy_model()
    shared = {name: getattr(toy, name)[[0, 0, 0]] for name in ("w0", "b0", "w1")}
    text = saved(model := replace(toy, version=3, **shared)).read_text()
    np.testing.assert_equal(
        asdict(read_nep(saved(text.replace("basis_size 8 8\n", "")))), asdict(model)
    )


@pytest.mark.parametrize(("caps", "is_by_pair"), [((4, 3.3), True), ((7, 6.5), False)])
def test_typewise_cutoffs_follow_the_covalent_radii_up_to_their_caps(saved, caps, is_by_pair):
    model = replace(toy_model(), zbl=None, q_scaler=np.repeat([1.0, 0.0], [25, 5]))
    path = with_line(saved(model), "cutoff {} {} 60 40 2 1.8 -1".format(*caps))
    functions = [
        lambda f, i, j, c=c: np.einsum("nkj,kj->nj", c[:, :, i, j], f)
        for c in (model.c_radial, model.c_angular)
    ]
    cutoffs = [np.minimum(cap, f * SUMS_A) for cap, f in zip(caps, (2, 1.8), strict=True)]
    expected = sum(
        model.w1[i] @ np.tanh(model.w0[i, :, :25] @ q - model.b0[i]) - model.bias
        for i, q in descriptors(CELL, list(RADIUS_A), functions, cutoffs)
    )
    assert energy(NepCalculator(path, "cpu")) == pytest.approx(expected, abs=2e-4)
    assert predict(read_nep(path), [CELL], CPU)[0].energy == pytest.approx(expected, abs=2e-4)
    said = convert_file(path, new := path.with_name("new.txt"))
    assert ("only GPUMD 3.9.5 to 4.6" in said) == is_by_pair
    np.testing.assert_allclose(read_nep(new).pair_cutoffs(), cutoffs)
    if is_by_pair:
        assert "\ncutoff 4 3.3 60 40 2 1.8 -1\n" in new.read_text()
    else:
        assert energy(CPUNEP(str(new))) == pytest.approx(expected, abs=1e-8)


def test_the_older_typewise_zbl_starts_to_fade_at_half_its_reach(saved):
    dimer = replace(
        CELL, numbers=np.array([12, 8]), positions=np.eye(3)[:2] * 0.9, cell=20 * np.eye(3)
    )
    r, outer = 0.9 * 2**0.5, 0.65 * SUMS_A[0, 2]
    s = 2.134563 * r * (12**0.23 + 8**0.23) * np.array([3.1998, 0.94229, 0.4029, 0.20162])
    bare = 14.399645 * 96 / r * np.exp(-s) @ [0.18175, 0.50986, 0.28022, 0.02817]
    expected = bare * (1 + np.cos(np.pi * (2 * r / outer - 1))) / 2
    expected += energy(converted(saved(replace(toy_model(), zbl=None))), dimer)
    path = with_line(saved(toy_model()), "cutoff 4 3.3 60 40 -1 -1 0.65")
    assert energy(NepCalculator(path, "cpu"), dimer) == pytest.approx(expected, abs=1e-4)
    assert energy(converted(path), dimer) == pytest.approx(expected, abs=1e-5)


def test_gpumd_never_gets_more_flexible_zbl_than_it_has_room_for(saved):
    model, crowded = many_elements(rock_salt())
    path = with_line(saved(replace(model, zbl=Zbl(1, 2))), "cutoff 4 3.3 60 40 -1 -1 0.65")
    assert "10 elements at most" in convert_file(path, path.with_name("new.txt"))
    two = replace(CELL, numbers=np.resize([22, 30], 8))
    assert portable(read_nep(path), two).zbl.flexible[:, 1] == pytest.approx([2, 2, 1.3 * 1.45333])
    with pytest.raises(InputError, match="engine: native"):
        portable(read_nep(path), crowded)


@pytest.mark.parametrize("form", RESAVED)
def test_named_blocks_hold_coefficients_pair_by_pair(saved, form):
    model = read_nep(saved(RESAVED[form](NAMED)))
    assert (model.w0.tolist(), model.bias) == ([[[0, 1, 2]], [[5, 6, 7]]], 10)
    assert model.c_radial.tolist() == [[[[11, 13], [15, 17]], [[12, 14], [16, 18]]]]
    assert model.c_angular.tolist() == [[[[19, 20], [21, 22]]]]
    assert model.element_bias.tolist() == [1000.000000001, -0.5]


def test_the_named_form_adds_reference_energies_and_takes_flexible_zbl(saved):
    table = np.tile([0.5, 2.2, 0.2, 3, 0.5, 1, 0.25, 0.4, 0.05, 0.2], (6, 1))
    model = replace(toy_model(), zbl=Zbl(0, 0, flexible=table))
    expected = energy(CPUNEP(str(path := saved(model)))) + 2 * -3.5 + 2 * -700 + 4 * 1.25
    layers = [np.hstack([model.w0.reshape(3, -1), model.b0, model.w1]), [model.bias]]
    layers += [np.moveaxis(c, (2, 3), (0, 1)) for c in (model.c_radial, model.c_angular)]
    blocks = {"zbl_parameters": table.ravel(), "q_scaler": model.q_scaler}
    blocks["parameters"] = np.concatenate(list(map(np.ravel, layers)))
    rows = ["nep 3 Mg Ni O", *path.read_text().splitlines()[1:7], "format_version 1", "model nep"]
    rows += ["energy_reference -3.5 -700 1.25"]
    rows += [f"@ {name} {len(own)}\n{' '.join(map(str, own))}" for name, own in blocks.items()]
    path = saved("\n".join(rows))
    assert energy(NepCalculator(path, "cpu")) == pytest.approx(expected, abs=2e-4)
    assert energy(converted(path)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version 1", "format_version 2", "line 2: mdflow reads only format_version 1"),
        ("model nep", "model qnep2", "line 8: this is a qnep2 model"),
        ("ann 1 0", "ann 1 5", "line 3: the network must have one hidden layer"),
        ("ann 1 0", "ann 2 0", "line 10: the header describes 33 numbers, not 23"),
        ("ann 1 0", "ann 1 0\nANN 1 0", "line 4: 'ann' is given twice"),
        ("ann 1 0", "ann 1 0\nspin_version 1", "line 4: a plain potential has no 'spin_version'"),
        ("n_max 0 0\n", "", "has no 'n_max' line"),
        (" 22\n", "\n", "line 14: 'parameters' does not hold the 23 numbers"),
        ("parameters 23", "parameters 1e9", "line 10: the blocks may hold up to"),
        ("nep 2 Mg O", "nep 2", "line 1: .*GPUMD 2.7 or before"),
    ],
)
def test_mistakes_in_the_named_form_are_told_by_line(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_nep(saved(NAMED.replace(old, new)))


def test_the_named_form_cut_or_damaged_gives_no_other_error(saved):
    for size in range(NAMED.index("ann"), len(NAMED) - 1):
        with pytest.raises(InputError, match="truncated"):
            read_nep(saved(NAMED[:size]))
    refused = 0
    for content in mutations(NAMED, 300):
        try:
            read_nep(saved(content))
        except InputError as error:
            refused += error.path is not None
    assert refused > 150


def test_the_fifth_number_of_l_max_is_never_misread_in_silence(saved):
    path = saved(replace(toy_model(), invariants=INVARIANTS[3:4]))
    with warnings.catch_warnings(action="error"):
        assert read_nep(path).invariants == ((1, 2, 3),)
        assert read_nep(with_line(path, "l_max 4 0 0 0 1 ")).invariants == ((1, 2, 3),)
        assert read_nep(with_line(path, "l_max 4 1 0 0 0")).invariants == ((2, 2, 2),)
    with pytest.warns(AmbiguousNepWarning, match="line 6: .*GPUMD 5.3"):
        read_nep(with_line(path, "l_max 4 0 0 0 1"))
    for line in ("l_max 4 1 0 0 1", "l_max 2 2 0 0 1"):
        with pytest.raises(InputError, match=r"line 6: .*1122, which GPUMD 5\.3 alone has"):
            read_nep(with_line(path, line))
