import numpy as np
import pytest
from damage import RESAVED, mutations

from mdflow.core.errors import InputError
from mdflow.training.fit.nep_in import read_settings, settings_from_keys

SAMPLE = """version 4
type 2 Mg O   # in this order
cutoff 6 4 5.5 3.5
n_max 5 3
basis_size 8 7
l_max 4 0 1
neuron 20
zbl 2
use_typewise_cutoff_zbl
lambda_v 2.5e-01
type_weight 1 2
generation 100000
batch 1000 1
save_potential 1000 1
epoch 30
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "nep.in").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_settings(tmp_path / "nep.in")

    return read


@pytest.mark.parametrize("form", RESAVED)
def test_every_key_is_read_however_the_file_was_saved(read, form):
    found = read(RESAVED[form](SAMPLE))
    assert (found.elements, found.cutoffs) == (("Mg", "O"), (6, 4, 5.5, 3.5))
    assert (found.n_max, found.basis_size, found.neurons) == ((5, 3), (8, 7), 20)
    assert (found.l_max, found.invariants) == (4, ((1, 1, 1, 1),))
    assert (found.zbl.inner, found.zbl.outer, found.zbl.typewise_factor) == (1, 2, 0.7)
    assert (found.virial_weight, found.element_weights, found.epochs) == (0.25, (1, 2), 30)
    snes, idle = found.notes
    assert snes.endswith("SNES optimiser: generation, batch") and idle.endswith(": save_potential")


def test_a_mapping_gives_the_same_keys():
    found = settings_from_keys({"type": ["Mg", "O"], "cutoff": "5 4", "l_max": 4, "epoch": 1e3})
    assert (found.elements, found.cutoffs, found.epochs) == (("Mg", "O"), (5, 4), 1000)
    assert found.invariants == ((2, 2, 2),)


def test_zbl_in_makes_the_repulsion_flexible(read, tmp_path):
    row = "0.5 1.5 0.18 3.2 0.51 0.94 0.28 0.4 0.03 0.2\n"
    (tmp_path / "zbl.in").write_text(3 * row)
    np.testing.assert_array_equal(read(SAMPLE).zbl.flexible, [np.array(row.split(), float)] * 3)
    (tmp_path / "zbl.in").write_text(2 * row)
    with pytest.raises(InputError, match=r"zbl\.in: expected 30 numbers but found 20"):
        read(SAMPLE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cutof 5 4", "no key 'cutof'. Write cutoff"),
        ("lr 0.01", "Write learning_rate"),
        ("cutoff 4 5", "angular cutoff is above"),
        ("cutoff 5,5 4", "decimal point"),
        ("cutoff 5", "takes 2 or 4 numbers, not 1"),
        ("type 2 Mg Ni", "another value already, on line 1"),
        ("n_max 12 20", "n_max must be from 0 to 19"),
        ("neuron 30 30", "one hidden layer"),
        ("neuron 1e9", "from 0 to 300"),
        ("l_max 2 0 0 0 0 0 1", "at least 4"),
        ("epoch 2.5", "not a whole number"),
        ("type_weight 1", "takes 2 numbers"),
        ("use_typewise_cutoff_zbl", "needs zbl"),
        ("prediction 1", "Run mdflow validate"),
        ("charge_mode 1", "does not train"),
        ("has_charge 1", "does not train"),
        ("model qnep2", "does not train"),
        ("use_typewise_cutoff 2 2.5", "radial factor must be the larger"),
        ("fine_tune", "needs a file"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, line, message):
    with pytest.raises(InputError, match=f"nep.in, line 3: .*{message}"):
        read(f"type 2 Mg O\n\n{line}\n")


@pytest.mark.parametrize("words", ["3 Mg O", "2 Mg Xx", "2 O O", ""])
def test_a_bad_list_of_elements_is_refused(read, words):
    with pytest.raises(InputError, match="line 1"):
        read(f"type {words}\n")


@pytest.mark.parametrize(
    ("lines", "field", "value"),
    [
        ("n_max 19 19", "n_max", (19, 19)),
        ("basis_size 19 15", "basis_size", (19, 15)),
        ("neuron 200", "neurons", 200),
        ("version 2", "version", 3),
        ("l_max 1 0 0", "l_max", 1),
        ("use_typewise_cutoff", "cutoff_factors", (2.5, 2)),
        ("use_typewise_cutoff 3 1.5", "cutoff_factors", (3, 1.5)),
        ("num_neurons 40\nregularization 0.05 0.05\nmaximum_generation 900", "neurons", 40),
        ("model nep\nhas_charge 0\nq_scaler 0.02\nlambda_1 -1\nbatch 50 1", "neurons", 30),
    ],
)
def test_what_any_version_of_gpumd_took_is_taken(read, lines, field, value):
    assert getattr(read(f"type 2 Mg O\n{lines}\n"), field) == value


def test_beside_typewise_cutoffs_zbl_has_the_radii_of_those_versions(read):
    found = read("type 1 O\nzbl 2\nuse_typewise_cutoff\nuse_typewise_cutoff_zbl\n")
    assert found.zbl_for(("O",)).flexible[0, :2] == pytest.approx([0.65 * 0.84, 1.3 * 0.84])


def test_the_fifth_number_of_l_max_is_remarked_on(read):
    assert "GPUMD 5.3" in read("l_max 4 2 0 0 1\n").notes[0]
    assert not read("l_max 4 2 0 0 1 0\n").notes


def test_an_empty_file_is_not_taken_for_the_defaults(read):
    with pytest.raises(InputError, match="sets nothing"):
        read("# type 2 Mg O\n")


def test_damage_gives_settings_or_one_clear_error(read):
    refused = 0
    for content in mutations(SAMPLE, 500):
        try:
            read(content)
        except InputError as error:
            refused += 1
            assert error.path
    assert 200 < refused < 500
