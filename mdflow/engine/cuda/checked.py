"""The GPU as users get it: no variant runs a model until it has agreed with the CPU on a trial."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.errors import InputError
from mdflow.engine.cpu import cache as disk
from mdflow.engine.cross_check import CrossCheck, NoCrossCheck
from mdflow.engine.cuda import variants
from mdflow.engine.cuda.backend import CudaBackend
from mdflow.engine.cuda.compiler import tool_versions
from mdflow.engine.cuda.errors import GpuUnfit
from mdflow.engine.cuda.gpu import DriverError, Gpu
from mdflow.engine.potential import Model
from mdflow.engine.potentials import potential_for
from mdflow.engine.variant import Variant

_PASSED = b"passed"


class Checks:
    """Of one model, for the elements present, on one GPU. Passes are kept in the kernel cache."""

    def __init__(self, gpu: Gpu, model: Model, numbers: np.ndarray, digest: str) -> None:
        self._gpu, self._model = gpu, model
        self._elements = [SYMBOLS[number] for number in np.unique(numbers)]
        self._key = ("trial", gpu.name, gpu.driver_version, tool_versions(), digest)
        self._trial: CrossCheck | None = None
        self._faults: dict[Variant, str] = {}

    def fault(self, variant: Variant) -> str:
        """Why this variant is not to be used, in words that complete 'because ...', or ""."""
        if variant not in self._faults:
            if crash := disk.load(self._name(variant.family)):
                self._faults[variant] = f"they once crashed this GPU ({crash.decode()})"
            elif disk.load(self._name(variant)) == _PASSED:
                self._faults[variant] = ""
            else:
                self.try_out(variant)
        return self._faults[variant]

    def try_out(self, variant: Variant) -> str:
        """The same, from a new trial, whose outcome replaces what was remembered."""
        try:
            self._gpu.wait()  # An earlier crash is not this variant's.
            self._trial = self._trial or CrossCheck(self._model, self._elements)
        except (DriverError, NoCrossCheck) as error:
            raise GpuUnfit(str(error)) from None
        try:
            fault = self._trial.fault(CudaBackend(self._gpu, variant=variant))
        except Exception as error:  # Each CUDA library has its own errors, with no common base.
            fault = f"the trial failed: {_first_line(error)}"
        self._faults[variant] = fault
        disk.save(self._name(variant), b"" if fault else _PASSED)
        self._note_any_crash(variant)
        return fault

    def _note_any_crash(self, variant: Variant) -> None:
        """After a stray access CUDA refuses every call, so only a new process can try others."""
        try:
            self._gpu.wait()
        except DriverError as error:
            disk.save(self._name(variant.family), str(error).encode())
            raise GpuUnfit(
                f"the {variant.family} kernels crashed it in a trial ({error}); "
                "from now on they are left out, so starting again may find others that work"
            ) from None
        if not self._faults[variant]:
            disk.save(self._name(variant.family), b"")

    def _name(self, kernels: Variant | str) -> str:
        return repr((*self._key, kernels))


class CheckedBackend(CudaBackend):
    def __init__(self, gpu: Gpu, reason: str, say: Callable[[str], None]) -> None:
        super().__init__(gpu, reason)
        self._say, self._said = say, set[str]()
        self._checks: dict[str, Checks] = {}

    def check(self, model: Model, numbers: np.ndarray) -> None:
        """Raises GpuUnfit, unless some variant can run this model on these atomic numbers."""
        potential = potential_for(model, np.unique(numbers)[None], self)
        checks = self._checks_for(model, numbers, potential.digest)
        self._first_sound(checks, _in_order(potential.families))

    def default_variant(self, field: Any) -> Variant:
        checks = self._checks_for(field.model, field.numbers, field.potential.digest)
        return self._first_sound(checks, _in_order(field.potential.families))

    def choose_variant(
        self, field: Any, family: str | None, saved: Sequence[int], atom_steps: float
    ) -> Variant:
        checks = self._checks_for(field.model, field.numbers, field.potential.digest)
        choices = _in_order(field.potential.families, first=family)
        chosen = self._first_sound(checks, choices)
        if family not in (None, chosen.family):
            self._say_once(
                f"This run began on the {family} kernels, and goes on with the {chosen.family} "
                "kernels. It is as valid, but will not repeat an uninterrupted run bit for bit."
            )
            saved = [0] * len(saved)
        # The tuner measures against its family's default, so that must be sound.
        if chosen in variants.DEFAULTS or any(saved):
            wanted = self._saved_or_tuned(field, chosen, saved, atom_steps)
            chosen = self._first_sound(checks, [wanted, chosen])
        return chosen

    def _saved_or_tuned(
        self, field: Any, sound: Variant, saved: Sequence[int], atom_steps: float
    ) -> Variant:
        try:
            return super().choose_variant(field, sound.family, saved, atom_steps)
        except InputError:
            raise
        except Exception as error:  # As in a trial: the tuner compiles and launches new variants.
            self._say_once(f"The GPU's kernels are not tuned, because of: {_first_line(error)}.")
            return sound

    def _checks_for(self, model: Model, numbers: np.ndarray, digest: str) -> Checks:
        return self._checks.setdefault(digest, Checks(self.gpu, model, numbers, digest))

    def _first_sound(self, checks: Checks, choices: Sequence[Variant]) -> Variant:
        dropped: dict[str, str] = {}
        """The first of each family."""
        for variant in choices:
            if not (fault := checks.fault(variant)):
                if dropped:
                    self._say_once(
                        f"Some of the GPU's kernels failed their check against the CPU: "
                        f"{'; '.join(dropped.values())}. These passed, and are used: {variant}."
                    )
                return variant
            dropped.setdefault(variant.family, f"({variant}), as {fault}")
        raise GpuUnfit(
            f"all kernels on the {self.gpu.name} failed their check against the CPU, "
            f"such as {'; '.join(dropped.values())}"
        )

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._say(message)


def _in_order(families: Iterable[str], first: str | None = None) -> list[Variant]:
    """Family by family, each from its default. The faults of graphs are the cheapest to avoid."""
    defaults = [each for each in variants.DEFAULTS if each.family in families]
    ordered = []
    for default in sorted(defaults, key=lambda each: each.family != first):
        ordered += [default, default._replace(graph=0)]
        ordered += [each for each in variants.CANDIDATES if each.family == default.family]
    return list(dict.fromkeys(ordered))


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
