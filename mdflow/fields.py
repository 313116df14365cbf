"""The kinds of value that study and site files hold."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from mdflow.core.errors import InputError
from mdflow.core.textfile import parse_number


def _listed(value: Any) -> Any:
    if isinstance(value, str) and "," in value and not any(map(str.isalpha, value)):
        raise InputError(f"{value!r} is text", "Write a list like [300, 500], and 0.5 with a point")
    return value if isinstance(value, list) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise InputError("the list is empty", "Give at least one value")
    return _without_repeats(values)


def _without_repeats(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise InputError("the list holds a value twice", "Remove one")
    return values


def _lower_case(value: Any) -> Any:
    return value.lower().replace("_", "-").replace("–", "-") if isinstance(value, str) else value


def _unquoted(value: Any) -> Any:
    try:
        return parse_number(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _whole(value: Any) -> Any:
    value = _unquoted(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _printable(text: str) -> str:
    if not text.strip() or len(text) > 1000 or any(c < " " or c == "\x7f" for c in text):
        raise InputError(f"cannot use the text {text[:60]!r}", "Write one short line")
    return text


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_unquoted)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_whole)]
Text = Annotated[str, AfterValidator(_printable)]
Duration = Annotated[Number, Field(gt=0, le=1e6)]
ONE_OR_MORE, DISTINCT = BeforeValidator(_listed), AfterValidator(_distinct)
NO_REPEATS, ANY_CASE = AfterValidator(_without_repeats), BeforeValidator(_lower_case)


class Schema(BaseModel):
    """A group of keys in a study or site file. A key that it does not list is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )


def merged(schemas: Iterable[type[Schema]]) -> Any:
    """A base class that has the keys of all these."""
    return type(
        "Merged", (*reversed({each: 0 for each in schemas if each is not Schema}), Schema), {}
    )
