from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdflow.analysis.measured import read_measured
from mdflow.core.errors import InputError

CLEAN = "material,temperature_K,kappa_W_mK,kappa_err_W_mK\nJ14,300,2.5,0.125\nJ14,1200,2.376,\n"
VALUES = [("J14", 300, 2.5, 0.125, ""), ("J14", 1200, 2.376, None, "")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("measured") / "measured.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return [astuple(value) for value in read_measured(path)]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("2.5", "25D-1").replace("1200", '"1,200.0"'),
        'Laser flash; 2024, run 3\n\n# 5" disc\n'
        + CLEAN
        + ",,,\nJ14,1500,n/a,\nTotal,3000,4.876,\n",
        "Sample;T (°C);κ (W/cm/K);±\nJ14;26,85;0,025;0,00125\nJ14;926,85;0,02376;-\n",
        "k [W m⁻¹ K⁻¹],Temp. / K,Name,Notes\n2.5 ± 0.125,300,J14,dense\n2.376,1 200,J14\n",
        "MATERIAL,Temperature,Thermal conductivity,Error (%)\nJ14,300,2.5,5\nJ14,1200,2.376,\n",
        'name,"T\n(K)",k,sd\nJ14,300,2.5,0.125\nJ14,1200,2.376\n',
        CLEAN.replace("kappa_W_mK", "k_w_m_1_k_1").replace("err_W_mK", "sd (W.m-1.K-1)"),
        "Sample 1,T1,k_33 (W (m K)^-1) [4],±2σ\nJ14,300,2.5,0.25\nJ14,1200,2.376,\n",
        "name,10³/T,T,1/κ,κ,error (3 sigma)\nJ14,3.33,300,0.4,2.5,0.375\nJ14,.83,1200,.42,2.376\n",
        "# name T k (W m-1 K-1) sd\nJ14 300 2.5 0.125\n#J14 600 9 1\nJ14 1200 2.376\n",
        '#,name,T,k,sd,notes\n1,J14,300,2.5,0.125,"dense,\nblack"\n#2,J14,600,9,1\n'
        '3,J14,1200,2.376,,"open',
    ],
)
def test_ordinary_variants_give_the_same_values(read, text, encoding):
    assert read(text, encoding) == [pytest.approx(row) for row in VALUES]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no row heads"),
        ("300,2.5\n", "no row heads"),
        ("T (F),kappa\n300,2.5\n", "units that are known"),
        ("T,kappa\n", "no measured value"),
        ("T,kappa,k\n300,2,3\n", "line 1: two columns"),
        ("T,kappa\n300,2,5\n", "line 2: the row has more cells"),
        ("T;kappa\n300;2,5\n1.200;2,4\n", "line 3: '1.200' could be 1200"),
        ('T,kappa\n"1,200",2\n', "line 2: '1,200' could be"),
        ("T,kappa\n\n300,high\n", "line 3: 'high' is not"),
        ("T,kappa\n-20,2\n", "line 2: .* not positive"),
        ('T,k,ref\n300,2,"a\n400,2,b\n', "line 2: a quote"),
        ('T,k,ref\n300,2,x\n350,2,"a\n400,2,b"\n500,2,c', "line 3: a quote"),
        ('name,T,k\na,300,2\n"b,400,2', "line 3: a quote"),
        ('T,k,"ref\n300,2,a"\n400,2,b\n', "line 1: a quote"),
        ("name,T,k\n#1,300,about 2\n#2,400,2\n", "line 2: 'about 2' is not"),
        ('"Flash\nT,k\n300,2\n', "line 1: .* open quote"),
        ("T,kappa\n" + "300,2.5\n" * 200_000, "larger than the limit"),
    ],
    ids=lambda each: each[:20],
)
def test_what_cannot_be_read_is_named(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("place", "heading"),
    [(0, each) for each in ("10³/T", "1/T (1/K)", "T⁻¹", "T²", "√T", "T/θ", "T (100 K)", "T-273")]
    + [(1, each) for each in ("1/λ", "κ^-1", "k×10²", "100 k", "k (μW/m/K)", "k (W/m/K)^-1")]
    + [(1, each) for each in ("k (0.1 W/m/K)", "k (W m-2 K-1)", "k / 10 W m⁻¹ K⁻¹")]
    + [(2, each) for each in ("σ²", "error (95%)", "uncertainty (k=2)", "σ/2")],
)
def test_a_heading_that_is_some_function_of_the_quantity_is_named(read, place, heading):
    headings = ["T", "k", "error"]
    headings[place] = heading
    with pytest.raises(InputError, match="line 2: the heading") as refusal:
        read(f"Our pellets\n{','.join(headings)}\n3,2,1\n")
    assert repr(heading) in str(refusal.value)


def test_a_numbered_sample_is_no_comment_and_a_doubtful_one_is_named(read, capsys):
    rows = read("sample;T;k\n#7;300;3,5\n# dried; 2 h; 400 K\n#8b;300;3\nA;300;2\n#A;400;2\n")
    assert [row[:3] for row in rows] == [("#7", 300, 3.5), ("#8b", 300, 3), ("A", 300, 2)]
    assert not capsys.readouterr().err
    assert len(read("sample,T,k\nA,300,2\n#B,400,2\n")) == 1
    assert "line 3: this row is left out" in capsys.readouterr().err


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text('",;\t\n\r±%.-e1 #\0', max_size=4))
def test_a_damaged_file_is_read_or_refused(read, at, cut, junk):
    try:
        rows = read(CLEAN[:at] + junk + CLEAN[at + cut :])
    except InputError as error:
        assert error.path and error.remedy
    else:
        assert all(row[1] > 0 and row[2] > 0 for row in rows)
