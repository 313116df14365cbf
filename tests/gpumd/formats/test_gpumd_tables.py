import numpy as np
import pytest
from damage import RESAVED
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mdflow.core.errors import InputError
from mdflow.core.protocol import Correlation
from mdflow.core.system import System
from mdflow.gpumd.formats import columns, output_table, writers
from mdflow.gpumd.formats.requests import Hac, SpectrumRequest

ROWS = np.array([[1.5, -2.5e-3, 4e5], [2.5, 3.25e-7, -1e-2], [3.5, 12.5, 42.75]])
TEXT = "".join("".join(f"{value:20.10e}" for value in row) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "thermo.out"

    def read(content):
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return output_table.read_table(path)

    return read


def every_row(table):
    return table.rows(range(len(table)))


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_gives_the_same_rows(read, resave):
    table = read(resave("# NUM_ATOMS 64\n" + TEXT.replace("\n", "\n\n", 1)))
    np.testing.assert_array_equal(every_row(table), ROWS)
    assert not table.is_cut and table.headers == {0: {"num_atoms": ["64"]}}


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e20, 1e20)),
    st.booleans(),
)
def test_written_rows_read_back(read, values, has_last_newline):
    text = writers.compute_text([values])
    table = read(text if has_last_newline else text.rstrip())
    np.testing.assert_allclose(every_row(table), values, rtol=1e-6, atol=1e-300)


def test_a_file_cut_at_any_byte_never_gives_a_wrong_number(read):
    for end in range(len(TEXT) // 3, len(TEXT)):
        table = read(TEXT[:end])
        whole = (end + 1) // (len(TEXT) // 3)
        np.testing.assert_array_equal(every_row(table), ROWS[:whole])
        assert table.is_cut == bool(TEXT[whole * len(TEXT) // 3 : end].strip())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5000000000e+00", "2,5", "line 2: '2,5' is not a finite number .write a decimal point"),
        ("2.5000000000e+00", "", "line 2: expected 3 columns but found 2"),
        ("3.5000000000e+00", "-nan", "line 3: a value is not finite"),
        ("3.5000000000e+00", "-nan(ind)", "line 3: a value is not finite"),
        ("3.5000000000e+00", "1" * 2_000_001, "line 3: the line is longer than the limit"),
        ("3.5000000000e+00", "\0\0\0", "not a text file, or it is damaged"),
    ],
    ids=range(6),
)
def test_damage_is_told_by_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        every_row(read(TEXT.replace(old, new)))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "kappa.out").open("wb") as file:
        file.truncate(output_table.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 1024 MiB"):
        output_table.read_table(tmp_path / "kappa.out")


@pytest.mark.parametrize(("name", "group"), [("j14/nemd-900K", 5), ("graphene-hnemd", 4)])
def test_a_published_spectrum_is_written_again_from_its_time_rows(reference_data, name, group):
    """The first has no window on its time rows, and the second has."""
    path = reference_data / name / "shc.out"
    rows, shc = np.loadtxt(path), SpectrumRequest(Correlation(2, 250, 1, (0, group)), 1000, 400.0)
    system = System(np.zeros(40400), np.zeros(0), np.diag([245.951, 430.26, 3.35]))
    lines = writers.shc_text(columns.spectrum_samples(rows, shc, 1, 1000), shc, 1, system).split(
        "\n"
    )
    np.testing.assert_allclose(
        np.loadtxt(lines)[499:], rows[499:], atol=1e-5 * abs(rows[499:, 1:]).max()
    )
    if name == "graphene-hnemd":
        assert lines[:9] == path.read_text().splitlines()[:9]


def test_the_units_of_hac_out_are_those_of_a_published_file(reference_data):
    rows = np.loadtxt(reference_data / "graphene-emd/hac.out")
    volume = np.loadtxt(reference_data / "graphene-emd/thermo.out")[-1, [9, 13, 17]].prod()
    np.testing.assert_allclose(columns.hac_times_ps(Hac(20, 500, 10), 1), rows[:, 0])
    per_integral = columns.kappa_per_integral(300, volume)
    from_means = columns.autocorrelation(rows, Hac(200, 50, 1), 200, per_integral)
    from_kappa = columns.autocorrelation(rows, Hac(20, 500, 10), 200, per_integral)
    published = rows[-1, 6] + rows[-1, 7]
    assert np.trapezoid(from_kappa[:, 0], dx=200) * per_integral == pytest.approx(published)
    assert from_means[1:-1, 0].sum() == pytest.approx(from_kappa[1:-1, 0].sum(), rel=0.02)
