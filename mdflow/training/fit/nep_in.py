"""Read GPUMD's `nep.in`, or the same keys from a mapping."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, ZBL_RADII_A
from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import MAX_CUTOFF_A, MAX_L
from mdflow.core.nep import INVARIANTS, NepModel, Zbl
from mdflow.core.textfile import numbered_words, parse_integer, parse_number, read_text
from mdflow.training.fit.hyperparameters import Hyperparameters

MAX_BYTES = 1024**2
MAX_NEURONS, MAX_ORDER = 300, 19
"""The most that any version of GPUMD has taken."""

NATIVE_KEYS = ("epoch", "learning_rate", "batch_atoms", "early_stop", "memory_mb")
SNES_KEYS: dict[str, tuple[Callable[[str], Any], float, float]] = {
    # key: parser, lowest, highest
    "batch": (parse_integer, 1, 1e7),
    "generation": (parse_integer, 100, 1e7),
    "initial_para": (parse_number, 0.1, 1),
    "lambda_1": (parse_number, 0, 1e6),
    "lambda_2": (parse_number, 0, 1e6),
    "population": (parse_integer, 10, 200),
    "sigma0": (parse_number, 0.01, 0.1),
}
_IGNORED_KEYS = (
    *("import_q_scaler", "lambda_q", "lambda_z", "q_scaler", "regularization", "seed"),
    *("output_descriptor", "output_interval", "save_potential"),
)
_ONLY_ZERO = (
    *("atomic_v", "charge_mode", "charge_vdw", "flip_charge", "has_charge"),
    *("mode", "model_type", "prediction", "vdw"),
)
_OLD_NAMES = {  # Those of GPUMD 2.
    "num_types": "type",
    "num_neurons": "neuron",
    "batch_size": "batch",
    "population_size": "population",
    "maximum_generation": "generation",
}
_ORDERS = ("n_max", "basis_size")
_TYPEWISE, _TYPEWISE_FACTOR = "use_typewise_cutoff_zbl", 0.7
TYPEWISE_CUTOFF, _CUTOFF_FACTORS, _HALVED_FACTOR = "use_typewise_cutoff", (2.5, 2.0), 0.65
"""A key of GPUMD 3.9.5 to 4.6 alone, its defaults, and those versions' default for ZBL."""
_Parser = Callable[[str], Any]

_NUMBERS: dict[str, tuple[str, _Parser, float, float]] = {
    # key: field, parser, lowest, highest
    "version": ("version", parse_integer, 2, 5),
    "lambda_e": ("energy_weight", parse_number, 0, 1e6),
    "lambda_f": ("force_weight", parse_number, 0, 1e6),
    "lambda_v": ("virial_weight", parse_number, 0, 1e6),
    "lambda_shear": ("shear_weight", parse_number, 0, 1e3),
    "force_delta": ("force_delta", parse_number, 0, 1e6),
    "epoch": ("epochs", parse_integer, 1, 100_000),
    "learning_rate": ("learning_rate", parse_number, 1e-9, 1),
    "batch_atoms": ("batch_atoms", parse_integer, 1, 100_000),
    "early_stop": ("early_stop", parse_integer, 1, 100_000),
    "memory_mb": ("memory_mb", parse_number, 0, 1e9),
}
_OTHERS = (
    *("type", "model", "cutoff", "l_max", "neuron", "zbl"),
    *(_TYPEWISE, TYPEWISE_CUTOFF, "type_weight", "fine_tune"),
)


class _Keys:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.words: dict[str, list[str]] = {}
        self._lines: dict[str, int | None] = {}

    def add(self, key: str, words: list[str], line: int | None = None) -> None:
        key = _OLD_NAMES.get(key.lower(), key.lower())
        earlier, self._lines[key] = self._lines.get(key), line
        known = [*_NUMBERS, *_ORDERS, *_OTHERS, *SNES_KEYS, *_IGNORED_KEYS, *_ONLY_ZERO]
        if key not in known:
            close = ["learning_rate"] if key == "lr" else difflib.get_close_matches(key, known, 1)
            remedy = f"Write {close[0]}, if that is what you meant" if close else "Remove it"
            raise self.error(key, f"there is no key {key[:40]!r}", remedy)
        if self.words.setdefault(key, words) != words:
            place = f", on line {earlier}" if earlier else ""
            raise self.error(key, f"{key} has another value already{place}", "Keep one")

    def error(self, key: str, problem: str, remedy: str = "Correct it") -> InputError:
        return InputError(problem, remedy, path=self.path, line=self._lines[key])

    def numbers(
        self, key: str, parser: _Parser, counts: set[int], low: float, high: float
    ) -> tuple[Any, ...]:
        words = self.words[key]
        if len(words) not in counts:
            allowed = " or ".join(map(str, sorted(counts)))
            plural = "" if counts == {1} else "s"
            raise self.error(key, f"{key} takes {allowed} number{plural}, not {len(words)}")
        try:
            values = tuple(map(parser, words))
        except ValueError as error:
            raise self.error(key, f"in {key}, {error}") from None
        if not all(low <= value <= high for value in values):
            raise self.error(key, f"{key} must be from {low:g} to {high:g}")
        return values


def read_settings(path: Path) -> Hyperparameters:
    """With `zbl` set, a `zbl.in` beside the file makes the repulsion flexible, as in GPUMD."""
    keys = _Keys(path)
    for line, (key, *words) in numbered_words(read_text(path, MAX_BYTES)):
        keys.add(key, words, line)
    if not keys.words:
        raise InputError("the file sets nothing", "Name the elements, as in type 2 Mg O", path=path)
    return _settings(keys)


def settings_from_keys(mapping: Mapping[str, Any]) -> Hyperparameters:
    """A value is a number, a list, or text as in `nep.in`."""
    return _settings(_keys_of(mapping))


def snes_values(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that only GPUMD's trainer uses."""
    keys = _keys_of(mapping)
    found = {
        key: keys.numbers(key, parser, {1}, low, high)[0]
        for key, (parser, low, high) in SNES_KEYS.items()
        if key in keys.words and key != "batch"
    }
    if "batch" in keys.words:
        size, *use_all = keys.numbers("batch", parse_integer, {1, 2}, 0, SNES_KEYS["batch"][2])
        if not size or max(use_all, default=0) > 1:
            raise keys.error("batch", "batch must be from 1 to 1e+07, and then 0 or 1 if anything")
        found["batch"] = f"{size} 1" if any(use_all) else size
    return found


def _keys_of(mapping: Mapping[str, Any]) -> _Keys:
    keys = _Keys(None)
    for key, value in mapping.items():
        items = value if isinstance(value, list | tuple) else [value]
        keys.add(key, [word for item in items for word in str(item).split()])
    return keys


def _settings(keys: _Keys) -> Hyperparameters:
    given = keys.words
    others = [key for key in _ONLY_ZERO if key in given]
    others = [key for key in others if keys.numbers(key, parse_number, {1, 2}, 0, 100)[0]]
    others += ["model"] * (" ".join(given.get("model", ["nep"])).lower() != "nep")
    for key in others:
        if key == "prediction":
            raise keys.error(key, "prediction is no mode of training", "Run mdflow validate")
        problem = f"{key} asks for a kind of model that mdflow does not train"
        raise keys.error(key, problem, "Remove it, to train a plain potential")
    found: dict[str, Any] = {"elements": _elements(keys) if "type" in given else ()}
    kinds = len(found["elements"])
    for key, (name, parser, low, high) in _NUMBERS.items():
        if key in given:
            (found[name],) = keys.numbers(key, parser, {1}, low, high)
    if found.get("version") == 2:
        found["version"] = 3
    for key in _ORDERS:
        if key in given:
            found[key] = keys.numbers(key, parse_integer, {2}, 0, MAX_ORDER)
    if "cutoff" in given:
        cutoffs = keys.numbers("cutoff", parse_number, {2, 2 * kinds or 2}, 1, MAX_CUTOFF_A)
        if np.greater(cutoffs[1::2], cutoffs[::2]).any():
            raise keys.error("cutoff", "the angular cutoff is above the radial, which comes first")
        found["cutoffs"] = cutoffs
    if TYPEWISE_CUTOFF in given:
        factors = keys.numbers(TYPEWISE_CUTOFF, parse_number, {0, 2}, 1.5, 100) or _CUTOFF_FACTORS
        if factors[1] > factors[0] or len(found.get("cutoffs", ())) > 2:
            problem = "the radial factor must be the larger, and cutoff must have two numbers"
            raise keys.error(TYPEWISE_CUTOFF, problem)
        found["cutoff_factors"] = factors
    for key in {_TYPEWISE, TYPEWISE_CUTOFF} & given.keys():
        if any(ATOMIC_NUMBERS[symbol] >= len(ZBL_RADII_A) for symbol in found["elements"]):
            raise keys.error(key, "there are no radii for elements beyond Pu", "Remove the key")
    if "l_max" in given:
        found["l_max"], found["invariants"] = _degrees(keys)
    if "neuron" in given:
        found["neurons"], *second = keys.numbers("neuron", parse_integer, {1, 2, 3}, 0, MAX_NEURONS)
        if any(second) or not found["neurons"]:
            raise keys.error("neuron", "the network must have one hidden layer", "Give its size")
    if "type_weight" in given:
        if not kinds:
            raise keys.error("type_weight", "type_weight needs type", "List the elements")
        found["element_weights"] = keys.numbers("type_weight", parse_number, {kinds}, 0, 1e3)
    if "fine_tune" in given:
        if not given["fine_tune"]:
            raise keys.error("fine_tune", "fine_tune needs a file", "Name the model's nep.txt")
        found["fine_tune"] = (keys.path.parent if keys.path else Path()) / given["fine_tune"][0]
    settings = Hyperparameters(**found, given=frozenset(given), path=keys.path, notes=_notes(keys))
    if not (settings.energy_weight or settings.force_weight or settings.virial_weight):
        raise keys.error("lambda_f", "every weight of the loss is 0", "Raise one")
    return replace(settings, zbl=_zbl(keys, settings.elements))


def _elements(keys: _Keys) -> tuple[str, ...]:
    words = keys.words["type"]
    count = int(words[0]) if words and words[0].isdecimal() and len(words[0]) < 9 else None
    elements = tuple(word.capitalize() for word in words[count is not None :])
    if not elements or count not in (None, len(elements)):
        raise keys.error("type", "type takes the number of elements, then that many symbols")
    for index, symbol in enumerate(elements):
        if symbol not in ATOMIC_NUMBERS:
            raise keys.error("type", f"{symbol[:40]!r} is not an element")
        if symbol in elements[:index]:
            raise keys.error("type", f"{symbol} is listed twice")
    return elements


def _degrees(keys: _Keys) -> tuple[int, tuple[tuple[int, ...], ...]]:
    counts = set(range(1, 2 + len(INVARIANTS)))
    l_max, *flags = keys.numbers("l_max", parse_integer, counts, 0, MAX_L)
    invariants = tuple(degrees for degrees, on in zip(INVARIANTS, flags or [1], strict=False) if on)
    if l_max < (needed := max([0, *map(max, invariants)])):
        raise keys.error("l_max", f"l_max must be at least {needed} with these invariants")
    return l_max, invariants


def _zbl(keys: _Keys, elements: tuple[str, ...]) -> Zbl | None:
    if "zbl" not in keys.words:
        if _TYPEWISE in keys.words:
            raise keys.error(_TYPEWISE, f"{_TYPEWISE} needs zbl", "Add it, as in zbl 2")
        return None
    (outer,) = keys.numbers("zbl", parse_number, {1}, 1, 4)
    if keys.path and (table := keys.path.with_name("zbl.in")).exists():
        if not elements:
            raise keys.error("zbl", "zbl.in needs type, for its order", "List the elements")
        return Zbl(0.0, 0.0, flexible=_read_flexible(table, len(elements)))
    if _TYPEWISE not in keys.words:
        return Zbl(outer / 2, outer)
    factor = keys.numbers(_TYPEWISE, parse_number, {0, 1}, 0.5, 10)
    default = _HALVED_FACTOR if TYPEWISE_CUTOFF in keys.words else _TYPEWISE_FACTOR
    return Zbl(outer / 2, outer, factor[0] if factor else default)


def _read_flexible(path: Path, kinds: int) -> np.ndarray:
    remedy = "Give each pair of elements its two radii, then four weights each with its exponent"
    values: list[float] = []
    for line, words in numbered_words(read_text(path, MAX_BYTES)):
        try:
            values += map(parse_number, words)
        except ValueError as error:
            raise InputError(str(error), remedy, path=path, line=line) from None
    if len(values) != (wanted := 5 * kinds * (kinds + 1)):
        raise InputError(f"expected {wanted} numbers but found {len(values)}", remedy, path=path)
    table = np.reshape(values, (-1, 10))
    inner, outer = table.T[:2]
    if not ((inner >= 0) & (inner < outer) & (outer <= MAX_CUTOFF_A)).all():
        problem = f"the radii need 0 ≤ inner < outer ≤ {MAX_CUTOFF_A:g} Å"
        raise InputError(problem, remedy, path=path)
    return table


def _notes(keys: _Keys) -> tuple[str, ...]:
    notes = []
    if snes := [key for key in keys.words if key in SNES_KEYS]:
        notes.append(f"Set aside, as they belong to GPUMD's SNES optimiser: {', '.join(snes)}")
    if ignored := [key for key in keys.words if key in _IGNORED_KEYS]:
        notes.append(f"Set aside, as they have no effect here: {', '.join(ignored)}")
    if len(keys.words.get("fine_tune", ())) > 1:
        notes.append("Set aside: all but the first file of fine_tune. Every parameter is tuned")
    if keys.words.get("version") == ["2"]:
        notes.append("Version 2 is trained as version 3, which has it as a special case")
    if len(degrees := keys.words.get("l_max", [])) == 5 and parse_integer(degrees[4]):
        notes.append(
            "Warning: the fifth number of l_max is read as the invariant 123. "
            "GPUMD 5.3 alone meant 1122 by it, which mdflow does not have"
        )
    return tuple(notes)


def check_architecture(settings: Hyperparameters, model: NepModel, neurons_in_file: int) -> None:
    """Refuse keys that contradict the model to fine-tune, which has lost any constant neuron."""
    radial, angular = settings.cutoffs_for(model.elements)
    wanted = replace(model, radial_cutoffs=radial, angular_cutoffs=angular).pair_cutoffs()
    orders = np.subtract([model.c_radial.shape[:2], model.c_angular.shape[:2]], 1).T
    own, asked = model.zbl, settings.zbl
    agrees = {
        "cutoff": np.allclose(wanted, model.pair_cutoffs()),
        "n_max": settings.n_max == tuple(orders[0]),
        "basis_size": settings.basis_size == tuple(orders[1]),
        "l_max": (settings.l_max, settings.invariants) == (model.l_max, model.invariants),
        "neuron": settings.neurons in (neurons_in_file, model.w1.shape[1]),
        "zbl": own and asked and (own.flexible is not None or own.outer == asked.outer),
    }
    if wrong := [key for key, same in agrees.items() if key in settings.given and not same]:
        raise InputError(
            f"the model to fine-tune has another {' and '.join(wrong)}",
            "Leave the architecture out, as it is the model's",
            path=settings.path,
        )
