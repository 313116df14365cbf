"""YAML as people mean it, checked against a pydantic model, with errors that name the line.

As in YAML 1.2, 4e-4 is a number, and NO and 1:30 are text. A repeated key is an error.
"""

import difflib
import re
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mdflow.core.errors import InputError
from mdflow.core.textfile import parse_number, read_text

MAX_BYTES = 1024**2
MAX_VALUES = 200_000
MAX_DEPTH = 30
_WORDS = {"~": None, "null": None, "true": True, "false": False}

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Document:
    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Keys, int] = field(default_factory=dict)

    def error(self, keys: Keys, problem: str, remedy: str) -> InputError:
        """An error at the line of these keys, or else of the nearest key above them."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return InputError(problem, remedy, path=self.path, line=self.lines.get(keys))

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.values)
        except ValidationError as failure:
            # A misspelt key also makes the right one missing; the misspelling is the news.
            first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise self.error(first["loc"], *_explain(model, dict(first))) from None


def read_yaml(path: Path) -> Document:
    text = read_text(path, MAX_BYTES).replace("\u00a0", " ")
    document = Document(path)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
        values = {} if root is None else _convert(root, (), document)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it nests too deeply")
        raise InputError(
            f"this is not valid YAML: {problem}",
            "Indent with spaces, close every bracket, and quote text that holds : # [ or {",
            path=path,
            line=mark.line + 1 if mark else None,
        ) from None
    if not isinstance(values, dict):
        raise InputError("the file has no keys", "Write lines of `key: value`", path=path)
    document.values = values
    return document


def _convert(node: yaml.Node, keys: Keys, document: Document) -> Any:
    if len(document.lines) > MAX_VALUES or len(keys) > MAX_DEPTH:
        raise InputError(
            f"the file holds over {MAX_VALUES:,} values, or nests over {MAX_DEPTH} deep",
            "Split it up",
            path=document.path,
        )
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _plain_scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        document.lines |= {(*keys, i): v.start_mark.line + 1 for i, v in enumerate(node.value)}
        return [_convert(item, (*keys, i), document) for i, item in enumerate(node.value)]
    mapping = {}
    for key, value in node.value:
        line, path = key.start_mark.line + 1, document.path
        if not isinstance(key, yaml.ScalarNode):
            raise InputError("a key must be plain text", "Put it in quotes", path=path, line=line)
        here = (*keys, key.value)
        if key.value in mapping:
            problem = f"{key.value!r} was already given on line {document.lines[here]}"
            raise InputError(problem, "Remove or rename one of them", path=path, line=line)
        document.lines[here] = line
        if isinstance(value, yaml.ScalarNode) and not value.value and not value.style:
            # Read as null, a forgotten pressure would silently keep the cell.
            remedy = "Give it one, or indent the lines below it. Write null if you mean none"
            raise InputError(f"{key.value!r} has no value", remedy, path=path, line=line)
        mapping[key.value] = _convert(value, here, document)
    return mapping


def _plain_scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[+-]?[0-9]{1,100}", text):
        return int(text)
    try:
        return parse_number(text)
    except ValueError:
        return text


def _explain(model: type[BaseModel], error: dict[str, Any]) -> tuple[str, str]:
    names = [key for key in error["loc"] if isinstance(key, str)]
    label, cause = ".".join(names), error.get("ctx", {}).get("error")
    if error["type"] == "extra_forbidden":
        return f"unknown key {names[-1]!r}", _suggest(names[-1], _keys_at(model, names[:-1]))
    if error["type"] == "missing":
        return f"the key {label!r} is missing", "Add it"
    prefix = f"{label}: " if label else ""
    if isinstance(cause, InputError):
        return prefix + cause.problem, cause.remedy
    if cause is not None:
        return f"{prefix}{cause}", "Correct it"
    given = "nothing" if error["input"] is None else repr(error["input"])[:60]
    wanted = re.sub(r" or instance of \w+", "", error["msg"]).replace("dictionary", "set of keys")
    return f"{prefix}cannot use {given}", re.sub(r"^(Input|String)", "It", wanted)


def _suggest(key: str, known: list[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = [name for name in by_lower if name.startswith(key.lower())]
    close += difflib.get_close_matches(key.lower(), by_lower, n=1)
    return f"Did you mean {by_lower[close[0]]!r}?" if close else f"Use one of {', '.join(known)}"


def _keys_at(model: type[BaseModel], names: list[str]) -> list[str]:
    for name in names:
        if name in model.model_fields:
            model = next(_models_in(model.model_fields[name].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
