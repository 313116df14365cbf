import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdflow.core.errors import InputError
from mdflow.core.textfile import (
    atomic_path,
    numbered_lines,
    numbered_words,
    parse_integer,
    parse_number,
    read_text,
    write_text,
)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    text = "cutoff 4 # Å\n\nend\n"
    (tmp_path / "a").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_marks_left_by_joining_files_are_dropped(tmp_path):
    (tmp_path / "a").write_bytes("1\n".encode("utf-8-sig") * 2 + b"\x1a")
    assert read_text(tmp_path / "a") == "1\n1\n"


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: cannot read"):
        read_text(tmp_path / "absent")
    with pytest.raises(InputError, match="directory"):
        read_text(tmp_path)
    (tmp_path / "packed").write_bytes(b"\x1f\x8b\x08\0\0\0\0\0\0\x03")
    with pytest.raises(InputError, match="not a text file"):
        read_text(tmp_path / "packed")
    os.truncate(tmp_path / "packed", 3 * 1024**3)
    with pytest.raises(InputError, match="limit of 2048 MiB"):
        read_text(tmp_path / "packed")


def test_lines_keep_their_numbers_in_a_long_text():
    lines = ["x" * (number % 500) for number in range(12_000)]
    assert list(numbered_lines("\n".join(lines) + "\n")) == list(enumerate(lines, start=1))
    assert list(numbered_words("\n # a\nb\tc # d")) == [(3, ["b", "c"])]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_round_trip(value):
    assert parse_number(repr(value)) == value
    assert parse_number(f"{value:.17e}".replace("e", "D").replace("-", "−")) == value


@pytest.mark.parametrize(
    "word",
    ["", "nan", "inf", "1e999", "1_0", "1,5", "0x1", "1e", ".", "٣", "1" * 10**6 + "x"],
    ids=lambda word: word[:6],
)
def test_other_words_are_not_numbers(word):
    with pytest.raises(ValueError, match="not a finite number"):
        parse_number(word)


def test_whole_numbers():
    assert [parse_integer(word) for word in ("1e6", "10.0", "-3")] == [10**6, 10, -3]
    assert parse_integer(str(2**63 - 1)) == 2**63 - 1
    with pytest.raises(ValueError, match="not a whole number"):
        parse_integer("1.5")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_failed_write_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write_text(tmp_path / "absent" / "a", "")
    assert caught.value.filename == str(tmp_path / "absent" / "a")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("formula: Ce₀.₈Gd₀.₂O₂−δ\n", "utf-8"),
        ("T (°C),κ\n", "utf-8"),
        ("T (°C)\n25\n", "cp1252"),
        ("1 2 3\n" * 50_000 + "4\xa05\n", "cp1252"),
    ],
    ids=["subscripts", "greek", "degrees", "late in a long file"],
)
def test_a_few_unusual_letters_survive(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_a_comment_in_another_code_page_spoils_nothing_else(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfrun 10 # " + "熱伝導率、です\n".encode("shift_jis"))
    assert list(numbered_words(read_text(tmp_path / "a"))) == [(1, ["run", "10"])]
