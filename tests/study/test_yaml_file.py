from typing import Literal

import pytest
import yaml
from damage import RESAVED
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from mdflow.core.errors import InputError
from mdflow.study.yamlfile import read_yaml

TEXT = "a:\n  b: [1, 4e-04]\n  NO:\n    - c: NO\n      d: 1:30\n"
VALUES = {"a": {"b": [1, 0.0004], "NO": [{"c": "NO", "d": "1:30"}]}}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "study.yaml"

    def read(content):
        path.unlink(missing_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_yaml(path)

    return read


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_the_same(read, form):
    assert read(RESAVED[form](TEXT)).values == VALUES


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("  ", "\t"),
        TEXT.replace("  ", "    ").replace("- ", "-   ").replace("    ", "\t"),
        TEXT.replace("\n", "\t\n\t\n"),
        f"---\n{TEXT}...\n",
        f"```yaml\n{TEXT}```\n",
    ],
)
def test_tabs_and_fences_are_read_where_they_have_one_meaning(read, text):
    assert read(text).values == VALUES


def test_merged_keys_give_way_to_a_mappings_own(read):
    text = "a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc:\n  y: 5\n  <<: [*a, *b]\n"
    document = read(text)
    assert document.values["c"] == {"x": 1, "y": 5, "z": 4}
    assert document.error(("c", "y"), "", "").line == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n    b:\n        c: 1\n\td: 2\n", "line 4: tabs and spaces are mixed"),
        ("a:\n\tb: 1\n\tb: 2\n", "line 3: 'b' was already given on line 2"),
        ("a: 1\nb:2\nc: 3\n", "line 2: .* a space after each colon"),
        ("a: 1\nb: [2, 3\nc: 4\nd: 5\n", "line 2: .*close every bracket"),
        ("a: 1\nb: 'x\nc: 4\n", "line 2: this is not valid YAML"),
        ("a: 1\n---\nb: 2\n", "line 2: .*a second document"),
        ("a: *b\n", "line 1: .*undefined alias"),
        ("a: &a {<<: *a}\n", "nests over"),
        ("a: \x07\n", "not valid YAML"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


class Inner(BaseModel):
    model_config = ConfigDict(extra="forbid")
    pressure_GPa: float = 0
    axes: list[Literal["x", "y"]] = []


class Outer(Inner):
    named: dict[str, Inner] = {}


def test_keys_and_choices_take_any_case_and_names_keep_theirs(read):
    text = "PRESSURE_GPA: 1\nNamed:\n  a: {Axes: [X, y]}\n  A:\n    pressure_gpa: 2\n"
    assert read(text).validate(Outer) == Outer(
        pressure_GPa=1, named={"a": Inner(axes=["x", "y"]), "A": Inner(pressure_GPa=2)}
    )
    with pytest.raises(InputError, match=r"line 5: named\.A\.pressure_GPa: cannot use 'high'"):
        read(text.replace("2", "high")).validate(Outer)
    with pytest.raises(InputError, match="line 6: 'pressure_GPa' was already given on line 1"):
        read(text + "pressure_gpa: 3").validate(Outer)


WORDS = st.text("abcNOé #:'\"[{,-", min_size=1, max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | WORDS
SCALARS |= st.floats(allow_nan=False, allow_infinity=False)
TREES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=8
)


@given(values=st.dictionaries(WORDS, TREES, max_size=3), flow=st.booleans())
def test_what_pyyaml_writes_is_read_back(read, values, flow):
    assert read(yaml.safe_dump(values, default_flow_style=flow)).values == values
