"""Train with GPUMD's `nep` program, from a nep.in that means the same to every version."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError, MdflowError
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import INVARIANTS, NepModel
from mdflow.core.textfile import numbered_words, read_text, write_text
from mdflow.training.data.dataset import write_dataset
from mdflow.training.data.frames import LabelledFrame
from mdflow.training.fit.hyperparameters import Hyperparameters
from mdflow.training.fit.nep_in import (
    NATIVE_KEYS,
    TYPEWISE_CUTOFF,
    check_architecture,
    settings_from_keys,
    snes_values,
)

RESTART = "nep.restart"
SAVED_EVERY = 100
"""Generations between `nep`'s outputs."""
_MAX_ANGULAR_DESCRIPTORS = 90
_LARGEST = {"n_max": (12, 8), "basis_size": (16, 12), "neuron": (120,)}
_SNES_DEFAULTS = {"batch": 1000, "population": 50, "generation": 100_000}


def check_keys(keys: Mapping[str, Any]) -> None:
    """Refuse what mdflow's trainer takes and GPUMD's does not."""
    settings = settings_from_keys(keys)
    if native := [key for key in NATIVE_KEYS if key in settings.given]:
        raise InputError(f"GPUMD's trainer has no key {native[0]}", "Remove it, or set generation")
    if settings.version != 4:
        raise InputError("version 4 is the only one that every GPUMD trains", "Remove version")
    if settings.cutoff_factors:
        raise InputError(f"only GPUMD 3.9.5 to 4.6 has {TYPEWISE_CUTOFF}", "Remove it")
    sizes = {
        "n_max": settings.n_max,
        "basis_size": settings.basis_size,
        "neuron": (settings.neurons,),
    }
    for key, most in _LARGEST.items():
        if np.greater(sizes[key], most).any():
            limit = " ".join(map(str, most))
            raise InputError(f"GPUMD's trainer takes at most {key} {limit}", "Lower it")
    if settings.l_max < 2:
        raise InputError("GPUMD's trainer needs l_max to be at least 2", "Raise it")
    if min(settings.cutoffs) < 3:
        raise InputError("GPUMD's trainer needs each cutoff to be 3 Å or more", "Raise it")
    if (count := _angular_descriptors(settings)) > _MAX_ANGULAR_DESCRIPTORS:
        raise InputError(
            f"GPUMD's trainer takes {_MAX_ANGULAR_DESCRIPTORS} angular descriptors, not {count}",
            "Lower l_max, or the angular n_max",
        )
    if snes_values(keys).get("generation", 0) % SAVED_EVERY:
        raise InputError(
            f"GPUMD saves its model every {SAVED_EVERY} generations", "Give a multiple"
        )


def _angular_descriptors(settings: Hyperparameters) -> int:
    return (settings.n_max[1] + 1) * (settings.l_max + len(settings.invariants))


def _parameter_count(settings: Hyperparameters) -> int:
    kinds, (n_radial, n_angular) = len(settings.elements), (n + 1 for n in settings.n_max)
    k_radial, k_angular = (k + 1 for k in settings.basis_size)
    descriptors = n_radial + _angular_descriptors(settings)
    coefficients = n_radial * k_radial + n_angular * k_angular
    return kinds * (descriptors + 2) * settings.neurons + 1 + kinds**2 * coefficients


def format_nep_in(keys: Mapping[str, Any]) -> str:
    """A nep.in that sets every key, as defaults vary. Keys newer than 3.9 appear only if set."""
    settings = settings_from_keys(keys)
    kinds, zbl = len(settings.elements), settings.zbl
    flags = [int(degrees in settings.invariants) for degrees in INVARIANTS]
    regularisation = math.sqrt(1e-6 * _parameter_count(settings) / kinds)
    snes = _SNES_DEFAULTS | {"lambda_1": regularisation, "lambda_2": regularisation}
    rows: dict[str, Sequence[Any]] = {
        "version": [4],
        "type": [kinds, *settings.elements],
        "type_weight": settings.element_weights or [1] * kinds,
        "model_type": [0],
        "prediction": [0],
        "cutoff": settings.cutoffs,
        "n_max": settings.n_max,
        "basis_size": settings.basis_size,
        "l_max": [settings.l_max, 2 * flags[0], *(flags[1:] if any(flags[2:]) else flags[1:2])],
        "neuron": [settings.neurons],
        "zbl": [zbl.outer] if zbl else [],
        "use_typewise_cutoff_zbl": [zbl.typewise_factor] if zbl and zbl.typewise_factor else [],
        "lambda_e": [settings.energy_weight],
        "lambda_f": [settings.force_weight],
        "lambda_v": [settings.virial_weight],
        "lambda_shear": [settings.shear_weight],
        "force_delta": [settings.force_delta],
        **{key: [value] for key, value in (snes | snes_values(keys)).items()},
    }
    lines = [" ".join(map(str, [key, *values])) for key, values in rows.items() if values]
    return "\n".join([*lines, ""])


def train_with_gpumd(
    train_frames: Sequence[LabelledFrame],
    test_frames: Sequence[LabelledFrame],
    keys: Mapping[str, Any],
    *,
    run: Callable[[Path], object],
    folder: Path,
    earlier_fit: Path | None,
    say: Callable[[str], None],
) -> NepModel:
    """Each attempt gets a new folder in `folder`, and goes on from the last that saved its state.

    The first goes on from the state that the fit in `earlier_fit` left, if there is one.
    `run` starts the program in a folder, and raises if it fails.
    """
    keys = {key.lower(): value for key, value in keys.items()}
    settings = settings_from_keys(keys)
    attempts = sorted(folder.glob("attempt-*"))
    saved = [each for each in attempts if _is_whole(each / RESTART, settings)]
    wanted = (_SNES_DEFAULTS | snes_values(keys))["generation"]
    left = max(SAVED_EVERY, wanted - sum(map(_generations, saved)))
    work = folder / f"attempt-{len(attempts) + 1:03}"
    work.mkdir(parents=True)
    write_text(work / "nep.in", format_nep_in(keys | {"generation": left}))
    write_dataset(work / "train.xyz", train_frames)
    write_dataset(work / "test.xyz", test_frames)
    origin = saved[-1] if saved else earlier_fit
    if origin and _is_whole(origin / RESTART, settings):
        shutil.copy(origin / RESTART, work)
    say(f"Training for {left} generations in {work}")
    run(work)
    try:
        model = read_nep(work / "nep.txt")
        check_architecture(settings, model.without_constant_neurons(), model.w1.shape[1])
    except InputError as error:
        raise MdflowError(
            f"GPUMD's trainer left no usable nep.txt: {error.problem}. See {work.absolute()}"
        ) from None
    for name in ("loss.out", RESTART):
        if (work / name).exists():
            shutil.copy(work / name, folder)
    return model


def _is_whole(restart: Path, settings: Hyperparameters) -> bool:
    """Whether nep.restart is complete. `nep` writes it in place, so a kill can cut it short."""
    return restart.is_file() and restart.read_bytes().count(b"\n") == _parameter_count(settings)


def _generations(attempt: Path) -> int:
    if not (attempt / "loss.out").is_file():
        return 0
    numbers = [words[0] for _, words in numbered_words(read_text(attempt / "loss.out"))]
    return max(map(int, filter(str.isdecimal, numbers)), default=0) // SAVED_EVERY * SAVED_EVERY
