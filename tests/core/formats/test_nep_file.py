from dataclasses import asdict, replace

import ase.io
import numpy as np
import pytest
from calorine.calculators import CPUNEP
from damage import RESAVED, mutations

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import read_nep, write_nep

HEADER = (
    "nep5_zbl 2 Mg O\nzbl 1 2\ncutoff 5.5 4 50 20\nn_max 0 0\nbasis_size 1 0\nl_max 2 2\nANN 1 0\n"
)
# Two networks of 4 + 1 + 1 + 1, the bias, 8 radial and 4 angular coefficients, and 4 scales.
TEXT = HEADER + "".join(f"{value:15.7e}\n" for value in -np.arange(31) / 100)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "nep.txt").unlink(missing_ok=True)  # Far quicker than overwriting.
        (tmp_path / "nep.txt").write_bytes(content.encode() if type(content) is str else content)
        return read_nep(tmp_path / "nep.txt")

    return read


def test_each_parameter_lands_where_the_format_puts_it(read):
    model = read(TEXT)

    def place(values):
        return np.rint(-100 * np.asarray(values)).tolist()

    assert place(model.w0) == [[[0, 1, 2, 3]], [[7, 8, 9, 10]]]
    assert (place(model.b0), place(model.w1)) == ([[4], [11]], [[5], [12]])
    assert (place(model.element_bias), place(model.bias)) == ([6, 13], 14)
    assert place(model.c_radial) == [[[[15, 16], [17, 18]], [[19, 20], [21, 22]]]]
    assert place(model.q_scaler) == [27, 28, 29, 30]
    assert (model.elements, model.neighbour_counts) == (("Mg", "O"), (50, 20))


def test_every_reference_model_round_trips(reference_data, tmp_path):
    paths = sorted(reference_data.rglob("nep.txt"))
    assert len(paths) >= 15
    for path in paths:
        model = read_nep(path)
        write_nep(tmp_path / "nep.txt", model)
        np.testing.assert_equal(asdict(read_nep(tmp_path / "nep.txt")), asdict(model), str(path))


@pytest.mark.parametrize(
    "case",
    [
        *("j14", "nep3-zbl", "batio3-zbl", "carbon-5body", "flexible-zbl", "typewise-zbl"),
        *("per-type-cutoffs", "l-max-8", "all-invariants", "wide-basis"),
    ],
)
def test_calorine_gets_the_reference_energies_from_written_files(reference_data, tmp_path, case):
    folder = reference_data / "nep-cases" / case
    model = read_nep((reference_data / case if case == "j14" else folder) / "nep.txt")
    # calorine reads only NEP4, of which NEP3 is a special case.
    write_nep(tmp_path / "nep.txt", replace(model, version=4))
    atoms = ase.io.read(folder / "frames.xyz", 1 if case == "j14" else 0)
    atoms.calc = CPUNEP(str(tmp_path / "nep.txt"))
    expected = atoms.arrays["ref_energies"].sum()
    assert atoms.get_potential_energy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_model(read, form):
    np.testing.assert_equal(asdict(read(RESAVED[form](TEXT))), asdict(read(TEXT)))


def test_letter_case_does_not_matter(read):
    np.testing.assert_equal(asdict(read(TEXT.upper())), asdict(read(TEXT)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_file_cut_at_any_byte_is_called_truncated(read, encoding):
    data = TEXT.rstrip().encode(encoding)
    # UTF-16 with no byte-order mark can be recognised from its sixth letter on.
    for size in range(0 if encoding == "utf-8" else 12, len(data), 1 + (encoding != "utf-8")):
        with pytest.raises(InputError, match=r"nep.txt, line \d+: the file is truncated.*again"):
            read(data[:size])


def test_reference_files_cut_in_their_last_number_are_called_truncated(reference_data, read):
    for name in ("pbte", "nep-cases/flexible-zbl"):
        data = (reference_data / name / "nep.txt").read_bytes().rstrip()
        for missing in range(1, 17):
            with pytest.raises(InputError, match="truncated"):
                read(data[:-missing])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nep5_zbl", "nep4_dipole", "line 1: this is a dipole model"),
        ("nep5_zbl", "nep4_zbl_charge1", "line 1: this is a charge1 model"),
        ("nep5_zbl", "tersoff_1989", "line 1: expected nep3, nep4 or nep5"),
        ("Mg O", "Mg Xx", "line 1: 'Xx' is not an element"),
        ("Mg O", "O O", "line 1: O is listed twice"),
        ("2 Mg", "3 Mg", "line 1: expected the number of elements"),
        ("zbl 1 2", "zbl 2 1", "line 2: ZBL needs"),
        ("5.5", "5,5", "line 3: '5,5' is not a finite number .write a decimal point"),
        ("5.5", "500", "line 3: cutoffs must be"),
        ("5.5", "3.5", "line 3: an angular cutoff is above"),
        ("n_max 0 0", "n_max 1000000000 0", "line 4: 'n_max' must be"),
        ("basis_size 1 0\n", "", "line 5: expected 'basis_size'"),
        ("l_max 2", "l_max 1", "line 6: with these invariants"),
        ("ANN 1 0", "ANN 1 1", "line 7: the network must have one hidden layer"),
        ("-1.0000000e-02", "nan", "line 9: 'nan' is not a finite"),
        ("ANN 1 0\n", "ANN 1 0\n1\n", "line 39: the header describes 31 parameters, but more"),
    ],
)
def test_mistakes_are_told_by_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(TEXT.replace(old, new))


def test_damaged_files_are_refused_or_give_a_model_that_round_trips(read, tmp_path):
    accepted = 0
    for data in mutations(TEXT, 1000):
        try:
            model = read(data)
        except InputError as error:
            assert "nep.txt" in str(error) and "\n" not in str(error)
            continue
        accepted += 1
        write_nep(tmp_path / "copy.txt", model)
        np.testing.assert_equal(asdict(read_nep(tmp_path / "copy.txt")), asdict(model))
    assert 10 < accepted < 500
