"""The sites of a CIF, with their occupancies.

ASE's and pymatgen's readers refuse upper-case files and Fortran exponents, and go on after what
they do not understand: pymatgen drops the minus sign −. This one stops, and names the line.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError, located
from mdflow.core.structure_checks import check_system
from mdflow.core.system import System
from mdflow.core.textfile import numbered_lines, parse_number, read_text
from mdflow.crystals.formats.cif_formula import compare_with_formula
from mdflow.crystals.formats.symmetry import merge_images, operations_named, parse_operation

MAX_BYTES = 32 * 1024**2
MAX_IMAGES = 1_000_000
"""Listed sites times symmetry operations."""
_OCCUPANCY_SLACK = 0.011
_WORD = re.compile(r"""(#.*)|['‘](.{0,2048}?)['’](?=\s|$)|["“](.{0,2048}?)["”](?=\s|$)|(\S+)""")
_OPERATIONS = ("_space_group_symop_operation_xyz", "_symmetry_equiv_pos_as_xyz")
_SYMBOLS = ("_space_group_name_h-m_alt", "_symmetry_space_group_name_h-m")
_NUMBERS = ("_space_group_it_number", "_symmetry_int_tables_number")
_SHARE = r"[01]?\.[0-9]+"
_ION = r"([A-Z][a-z]?)(?:[0-9]?[+-](?![0-9.A-Z]))?"
_SHARE_FIRST = re.compile(rf"({_SHARE})\s*{_ION}")
_SHARE_LAST = re.compile(rf"([A-Z][a-z]?)\s*({_SHARE})")
_MOST_SITES_COMPARED = 1000
_AGAIN = "Correct it, or export the file again"


class _Word(NamedTuple):
    text: str
    line: int
    is_keyword: bool = False


_Block = dict[str, list[_Word]]


@dataclass(frozen=True, eq=False)
class CifSites:
    cell: np.ndarray
    """(3, 3) in Å."""
    fractional: np.ndarray
    shares: list[dict[str, float]]
    """Each site's occupancy by each element."""
    names: Sequence[_Word] = ()
    """Each site's label, with its line."""
    warnings: tuple[str, ...] = ()


def read_cif(path: Path) -> CifSites:
    with located(path):
        blocks = _blocks(_words(read_text(path, MAX_BYTES)))
        crystals = [each for each in blocks if any(t.startswith("_atom_site_") for t in each)]
        if not crystals:
            raise InputError("the file lists no atom sites", "Check that it is a whole CIF")
        if len(crystals) > 1:
            raise InputError(f"the file holds {len(crystals)} structures", "Keep one")
        return _sites(crystals[0])


def check_apart(sites: CifSites) -> None:
    """Refuse sites that overlap. Split sites do, as only one of them is filled at a time."""
    from ase.geometry import get_distances

    numbers = [ATOMIC_NUMBERS[max(own, key=own.__getitem__)] for own in sites.shares]
    positions = sites.fractional @ sites.cell
    try:
        check_system(System(np.array(numbers, dtype=int), positions, sites.cell))
    except InputError as error:
        if "overlap:" not in error.problem or len(positions) > _MOST_SITES_COMPARED:
            raise
        rows = (get_distances(one, positions, sites.cell, pbc=True)[1][0] for one in positions)
        distance, *pair = min(
            (row[:i].min(), int(row[:i].argmin()), i) for i, row in enumerate(rows) if i
        )
        first, second = (sites.names[index] for index in pair)
        other = "its own image" if first == second else f"{second.text[:20]} (line {second.line})"
        problem = f"{first.text[:20]} and {other} overlap, {distance:.2f} Å apart"
        remedy = "Check their coordinates, the cell and the space group"
        if sum(sum(sites.shares[index].values()) for index in pair) <= 1 + _OCCUPANCY_SLACK:
            problem = f"{problem}: this is a split site, which mdflow cannot fill"
            remedy = "Put one site at its centre, with the sum of the occupancies"
        raise InputError(problem, remedy, line=first.line) from None


def _words(text: str) -> Iterator[_Word]:
    lines = numbered_lines(text)
    for number, line in lines:
        if line.lstrip().startswith(";"):
            field = [line.lstrip()[1:]]
            for _, more in lines:
                # A file indented as a whole has its semicolons indented too.
                if more.startswith(line[: line.index(";") + 1]):
                    break
                field.append(more)
            else:
                raise InputError("this text field has no closing semicolon", _AGAIN, line=number)
            yield _Word(" ".join(field).strip(), number)
            continue
        for match in _WORD.finditer(line):
            if (bare := match[4]) and bare.lower().startswith(("_", "loop_", "data_")):
                yield _Word(bare.lower().replace(".", "_"), number, True)
            elif not match[1]:
                yield _Word(bare or match[2] or match[3] or "", number)


def _blocks(words: Iterator[_Word]) -> list[_Block]:
    statements: list[tuple[list[_Word], list[_Word]]] = [([], [])]
    for word in words:
        tags, values = statements[-1]
        if not word.is_keyword:
            values.append(word)
        elif word.text[0] == "_" and tags and tags[0].text == "loop_" and not values:
            tags.append(word)
        else:
            statements.append(([word], []))
    blocks: list[_Block] = [{}]
    for (first, *columns), values in statements[1:]:
        if first.text.startswith("data_"):
            blocks.append({})
            continue
        if first.text != "loop_":
            # People leave out the quotes around P n m a.
            columns = [first]
            values = [_Word(" ".join(value.text for value in values), first.line)]
        for index, tag in enumerate(columns):
            if not tag.text.startswith(("_atom_site_", "_cell_", "_chemical_formula_sum", "_s")):
                continue
            if len(values) % len(columns):
                raise InputError(
                    f"this loop has {len(values)} values, which do not fill rows of {len(columns)}",
                    _AGAIN,
                    line=first.line,
                )
            column, earlier = values[index :: len(columns)], blocks[-1].get(tag.text)
            if earlier and [word.text for word in earlier] != [word.text for word in column]:
                raise InputError(f"{tag.text[:60]} is given twice", "Keep one", line=tag.line)
            blocks[-1][tag.text] = column
    return blocks


def _given(block: _Block, *tags: str) -> list[_Word]:
    columns = (block.get(tag, []) for tag in tags)
    return next((c for c in columns if any(word.text not in ("", ".", "?") for word in c)), [])


def _numbers(block: _Block, tag: str, default: float | None = None) -> list[float]:
    if not block.get(tag):
        raise InputError(f"{tag} is missing", "Check that the file is complete")
    numbers = []
    for word in block[tag]:
        top, _, bottom = re.sub(r"\([0-9]+\)$", "", word.text).partition("/")
        try:
            if default is not None and top in (".", "?"):
                numbers.append(default)
            else:
                numbers.append(parse_number(top) / (parse_number(bottom) if bottom else 1))
            if abs(numbers[-1]) > 1e6:
                raise ValueError(f"{word.text[:40]} is too large")
        except (ValueError, ZeroDivisionError) as error:
            raise InputError(f"{tag}: {error}", _AGAIN, line=word.line) from None
    return numbers


def _cell(block: _Block) -> np.ndarray:
    from ase.geometry import cellpar_to_cell

    lengths = [_numbers(block, f"_cell_length_{axis}")[0] for axis in "abc"]
    angles = [_numbers(block, f"_cell_angle_{name}")[0] for name in ("alpha", "beta", "gamma")]
    if min(lengths) < 0.5 or not 2 * max(angles) + 0.1 < sum(angles) < 359.9:
        raise InputError(
            f"no cell has the lengths {lengths} and the angles {angles}",
            "Give them in Å and degrees",
            line=block["_cell_length_a"][0].line,
        )
    return cellpar_to_cell([*lengths, *angles])


def _mixture(word: _Word) -> dict[str, float]:
    """The shares of a type like Fe3+, '0.75Mg + 0.25Zn' or Mg0.75Zn0.25."""
    text = word.text.strip("() ")
    for pattern, order in ((_SHARE_FIRST, -1), (_SHARE_LAST, 1)):
        terms = [term[::order] for term in pattern.findall(text)]
        is_whole = not pattern.sub("", text).strip("+,/ ")
        # Alone, O1.1 is a label.
        if is_whole and len(terms) > (pattern is _SHARE_LAST):
            shares: dict[str, float] = {}
            for name, share in terms:
                element = _element(_Word(name, word.line))
                shares[element] = shares.get(element, 0) + float(share)
            return shares
    element = _element(word)
    if set(re.findall(r"[/,+]\s*[0-9.]*([A-Z][a-z]?)", text)) & ATOMIC_NUMBERS.keys() - {element}:
        raise InputError(
            f"the site {word.text[:20]!r} names several elements, but not the share of each",
            "Give each element a row, with its _atom_site_occupancy",
            line=word.line,
        )
    return {element: 1.0}


def _element(word: _Word) -> str:
    """The element of a type like Fe3+, or of a label like MG1, FeA or Oa."""
    letters = re.sub(r"[^A-Za-z].*", "", word.text)
    for symbol in (letters.capitalize(), letters[:2] if letters[2:].isupper() else ""):
        if symbol in ATOMIC_NUMBERS:
            return symbol
    if len(letters) == 2 and letters[0] == "O":
        return "O"
    raise InputError(
        f"the site {word.text[:20]!r} names no element",
        "Give each site's element as _atom_site_type_symbol",
        line=word.line,
    )


def _operations(block: _Block, cell: np.ndarray) -> np.ndarray:
    listed = _given(block, *_OPERATIONS)
    names = listed or _given(block, *_SYMBOLS) or _given(block, *_NUMBERS) or [_Word("P 1", 1)]
    found: list[np.ndarray] = []
    for word in names:
        with located(None, word.line):
            if len(found) >= 192:
                raise InputError("no space group has more than 192 operations", _AGAIN)
            found += [parse_operation(word.text)] if listed else operations_named(word.text, cell)
    return np.array(found)


def _sites(block: _Block) -> CifSites:
    cell = _cell(block)
    is_cartesian = "_atom_site_cartn_x" in block and "_atom_site_fract_x" not in block
    prefix = "_atom_site_cartn_" if is_cartesian else "_atom_site_fract_"
    columns = [_numbers(block, prefix + axis) for axis in "xyz"]
    names = _given(block, "_atom_site_type_symbol", "_atom_site_label")
    has_shares = "_atom_site_occupancy" in block
    shares = _numbers(block, "_atom_site_occupancy", 1.0) if has_shares else [1.0] * len(names)
    if any(len(column) != len(names) for column in (*columns, shares)):
        raise InputError("the sites' elements and coordinates are not in one loop", _AGAIN)
    operations = _operations(block, cell)
    if len(names) * len(operations) > MAX_IMAGES:
        raise InputError(
            f"{len(names):,} sites times {len(operations)} symmetry operations are over the limit "
            f"of {MAX_IMAGES:,}",
            "Give a smaller cell, or an XYZ file",
        )
    mixtures = list(map(_mixture, names))
    listed = np.transpose(columns) @ np.linalg.inv(cell) if is_cartesian else np.transpose(columns)
    fractional, pairs = merge_images(listed, operations, cell)
    sites: list[dict[str, float]] = [{} for _ in fractional]
    labels = _given(block, "_atom_site_label")
    labels, named = labels if len(labels) == len(names) else names, {}
    for site, row in pairs.tolist():
        own, share = sites[site], shares[row]
        named[site] = labels[row]
        given = {element: part * share for element, part in mixtures[row].items() if part * share}
        # Some programs list every atom of the cell as well as the symmetry that relates them.
        if not (share == 1 and own == given):
            own |= {element: own.get(element, 0) + part for element, part in given.items()}
        if share < 0 or sum(own.values()) > 1 + _OCCUPANCY_SLACK:
            raise InputError(
                f"the occupancy of the site of {names[row].text[:20]} comes to "
                f"{min(share, 0) or sum(own.values()):g}",
                "Make the occupancies of each site add up to between 0 and 1",
                line=names[row].line,
            )
    kept = [index for index, own in enumerate(sites) if own]
    warnings: list[str] = []
    for word in _given(block, "_chemical_formula_sum"):
        with located(None, word.line):
            units = _formula_units(block)
            warnings += compare_with_formula(word.text, sites, units, len(operations) == 1)
    held, names = [sites[index] for index in kept], [named[index] for index in kept]
    return CifSites(cell, fractional[kept], held, names, tuple(warnings))


def _formula_units(block: _Block) -> int:
    words = _given(block, "_cell_formula_units_z")
    return int(words[0].text) if words and re.fullmatch("[1-9][0-9]{0,8}", words[0].text) else 1
