"""Parse the text of a PTX module into its kernel's statements and its variables."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

_VARIABLE = re.compile(
    r"\.(global|const|shared|local)\s+(?:\.align\s+(\d+)\s+)?\.[a-z](\d+)\s+([\w$]+)"
    r"(?:\[(\d+)\])?\s*(?:=\s*\{?([^;}]*)\}?)?\s*;"
)
_STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_LABEL = re.compile(r"[\s{}]*(?:([\w$]+):(?!:))?")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+")


class Statement(NamedTuple):
    text: str
    guard: str | None
    negated: bool
    name: str
    modifiers: list[str]
    operands: list[str]


class Variable(NamedTuple):
    space: str
    alignment: int
    content: np.ndarray
    """Its bytes."""


class Module(NamedTuple):
    parameters: list[str]
    variables: dict[str, Variable]
    statements: list[Statement]
    labels: dict[str, int]


def as_int64(value):
    return (value + 2**63) % 2**64 - 2**63


@cache
def literal(text):
    """The bits of a number, as a signed 64-bit integer. None if it is not one."""
    if re.fullmatch(r"0[fFdD][0-9a-fA-F]{8,}", text):
        value = int(text[2:], 16)
    elif re.fullmatch(r"-?(\d+|0[xX][0-9a-fA-F]+)U?", text):
        value = int(text.removesuffix("U"), 0)
    else:
        return None
    return as_int64(value)


def parse(ptx):
    """Functions other than the kernel are left out: NVVM inlines all but libdevice's slow paths."""
    ptx = re.sub(r"//.*|^\s*\.(loc|file)\s.*", "", ptx, flags=re.MULTILINE)
    entry = re.search(r"\.entry\s+\S+?\s*\(([^)]*)\)[^{]*\{", ptx)
    body = _up_to_closing_brace(ptx[entry.end() :])
    statements, labels = [], {}
    for text in body.split(";"):
        while (start := _LABEL.match(text)).end():
            if start[1]:
                labels[start[1]] = len(statements)
            text = text[start.end() :]
        if text and not text.startswith("."):
            negated, guard, opcode, operands = _STATEMENT.fullmatch(text).groups()
            name, *modifiers = opcode.split(".")
            parts = (guard, bool(negated), name, modifiers, _OPERAND.findall(operands))
            statements.append(Statement(" ".join(text.split()), *parts))
    statements.append(Statement("ret", None, False, "ret", [], []))
    used = set(re.findall(r"[\w$]+", body))
    variables = {
        name: Variable(space, int(alignment or 1), _content(int(bits), int(count or 1), values))
        for space, alignment, bits, name, count, values in _VARIABLE.findall(ptx)
        if name in used
    }
    parameters = [each.split()[-1] for each in entry[1].split(",") if each.strip()]
    return Module(parameters, variables, statements, labels)


def _up_to_closing_brace(text):
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            break
    return text[: brace.start()]


def _content(bits, count, initialiser):
    items = np.zeros(count, f"i{bits // 8}")
    values = np.array([literal(each) for each in _OPERAND.findall(initialiser)], np.int64)
    items[: len(values)] = values
    return items.view(np.uint8)
