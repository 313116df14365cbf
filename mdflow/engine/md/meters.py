"""A stage's measurements beyond the log: profiles, spectra, vibrations, diffusion and frames.

Meters sum on the device, and pause the run only at steps that follow from the stage alone.
Every array that they give has the replica as its first axis.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from mdflow.core.protocol import Correlation, Profile, Stage
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN
from mdflow.engine.backend import Launch, assign, upload
from mdflow.engine.kernels import sampling
from mdflow.engine.kernels.correlation import BATCH
from mdflow.engine.md import stages
from mdflow.engine.md.correlator import Correlator, group_classes, is_by_group, stack_padded
from mdflow.engine.md.stepper import Stepper

Arrays = dict[str, np.ndarray]
MOST_BLOCKS = 16
_LIKE_WITH_LIKE = ((0, 0), (1, 1), (2, 2))


class Meter:
    probes: Mapping[str, Any] = MappingProxyType({})
    """Its fields of `sampling.Probes`."""
    places = 0
    """In each replica, that those have."""

    def due(self, step: int) -> int:
        """The bits of its probes that sample this step."""
        return 0

    def launches(self, step: int) -> list[Launch]:
        """What to run once this step's samples are taken."""
        return []

    def next_pause(self, step: int) -> int | None:
        """The first later step after which `pause` must be called."""
        return None

    def pause(self, step: int) -> None:
        pass

    def readings(self, step: int) -> Arrays:
        """What has been measured so far. This changes nothing that is still to be measured."""
        return {}

    def state(self) -> Arrays:
        return {}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        pass


class _Rows:
    """An array (R, rows, ...) that grows a row at a time."""

    def __init__(self, empty: np.ndarray) -> None:
        self._parts = [empty]

    def append(self, row: Any) -> None:
        self._parts.append(np.asarray(row, self._parts[0].dtype)[:, None])

    def array(self) -> np.ndarray:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts, axis=1)]
        return self._parts[0]


def _next_multiple(step: int, every: int) -> int:
    return (step // every + 1) * every


class FrameMeter(Meter):
    def __init__(self, every: int, stepper: Stepper) -> None:
        self._every, self._field = every, stepper.field
        self._frames = _Rows(np.zeros((self._field.replicas, 0, self._field.count, 3), np.float32))

    def next_pause(self, step: int) -> int:
        return _next_multiple(step, self._every)

    def pause(self, step: int) -> None:
        field, to_host = self._field, self._field.backend.to_host
        self._frames.append(to_host(field.atoms.fractional) @ to_host(field.box.cell))

    def readings(self, step: int) -> Arrays:
        return self.state()

    def state(self) -> Arrays:
        return {"positions": self._frames.array()}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        self._frames = _Rows(state["positions"])


class ProfileMeter(Meter):
    """A group of n atoms has the temperature Σ m v²/(3 n k_B)."""

    def __init__(
        self, wanted: Profile, stage: Stage, systems: Sequence[System], stepper: Stepper
    ) -> None:
        self._wanted, self._backend, self._baths = wanted, stepper.backend, stepper.baths
        self._labels = np.array([stages.labels(system, wanted.grouping) for system in systems])
        self._bath_atoms = [stages.bath_atoms(stage, system) for system in systems]
        size, self._groups = self._labels.shape, int(self._labels.max()) + 1
        self._sums = self._backend.zeros(size, np.float64)
        self.probes, self.places = {"kinetic": self._sums}, size[1]
        self._temperatures = _Rows(np.zeros((len(systems), 0, self._groups)))
        self._given = _Rows(np.zeros((len(systems), 0, 2)))

    def due(self, step: int) -> int:
        return 0 if step % self._wanted.sample_every else sampling.KINETIC

    def next_pause(self, step: int) -> int:
        return _next_multiple(step, self._wanted.sample_every * self._wanted.samples)

    def pause(self, step: int) -> None:
        per_atom_K = self._backend.to_host(self._sums) / (3 * BOLTZMANN * self._wanted.samples)
        self._sums[...] = 0
        self._temperatures.append(list(map(self._group_means, self._labels, per_atom_K)))
        given = self._backend.to_host(self._baths.given) if self._baths else 0 * per_atom_K
        each = zip(given, self._bath_atoms, strict=True)
        self._given.append([[own[atoms].sum() for atoms in baths] for own, baths in each])

    def _group_means(self, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
        atoms = np.bincount(labels, minlength=self._groups)
        return np.bincount(labels, values, self._groups) / np.where(atoms, atoms, np.nan)

    def readings(self, step: int) -> Arrays:
        return {"temperature": self._temperatures.array(), "given": self._given.array()}

    def state(self) -> Arrays:
        return self.readings(0) | {"sums": self._backend.to_host(self._sums)}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        self._temperatures = _Rows(state["temperature"][..., : self._groups])
        self._given = _Rows(state["given"])
        assign(self._backend, self._sums, state["sums"])


class VibrationMeter(Meter):
    def __init__(
        self, wanted: Correlation, systems: Sequence[System], stepper: Stepper, begun: int
    ) -> None:
        backend, view, kinds = stepper.backend, stepper.view, len(stepper.field.model.elements)
        classes = []
        for system in systems:
            atoms = stages.chosen_atoms(wanted, system)
            numbers = system.numbers[atoms]
            present = [atoms[numbers == number] for number in np.unique(numbers)]
            classes.append(present + [atoms[:0]] * (kinds - len(present)))
        self._correlator = Correlator(backend, view, wanted, classes, _LIKE_WITH_LIKE, begun)
        history = self._correlator.history
        self.probes, self.places = {"vibrations": history}, history.members.shape[1]

    def due(self, step: int) -> int:
        return sampling.VIBRATIONS * self._correlator.is_due(step)

    def launches(self, step: int) -> list[Launch]:
        return self._correlator.launches(step)

    def readings(self, step: int) -> Arrays:
        origins = max(self._correlator.origins(step), 1)
        return {"correlation": self._correlator.sums(step).sum(axis=2) / origins}

    def state(self) -> Arrays:
        return self._correlator.state()

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        self._correlator.load(state)


class DiffusionMeter(Meter):
    """Along x, y and z: the velocity autocorrelation, or else the mean squared displacement."""

    def __init__(
        self,
        wanted: Correlation,
        systems: Sequence[System],
        stepper: Stepper,
        begun: int,
        displacements: bool,
    ) -> None:
        backend, view, field = stepper.backend, stepper.view, stepper.field
        classes = group_classes(wanted, systems)
        self._backend, self._atoms = backend, np.array([[*map(len, own)] for own in classes])
        self._correlator = Correlator(
            backend, view, wanted, classes, _LIKE_WITH_LIKE, begun, squares=displacements
        )
        starts = backend.to_host(field.atoms.fractional)[:, : field.count * displacements]
        self._starts, history = upload(backend, starts, np.float64), self._correlator.history
        travel = sampling.Travel(field.atoms.fractional, self._starts, field.box.cell)
        size = history.members.shape
        self._sample = backend.bind(sampling.sample_motion, *size, view, history, travel)

    def launches(self, step: int) -> list[Launch]:
        is_due = self._correlator.is_due(step)
        return [self._sample, *self._correlator.launches(step)] if is_due else []

    def readings(self, step: int) -> Arrays:
        counts = np.maximum(self._atoms * self._correlator.origins(step), 1)
        return {"means": self._correlator.sums(step).swapaxes(2, 3) / counts[..., None, None]}

    def state(self) -> Arrays:
        return self._correlator.state() | {"starts": self._backend.to_host(self._starts)}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        self._correlator.load(state)
        assign(self._backend, self._starts, state["starts"])


class SpectrumMeter(Meter):
    """Time blocks start one batch long. When there are MOST_BLOCKS, they merge in pairs."""

    # A new virial meets old velocities for t ≤ 0, and a new velocity old virials for t ≥ 0.
    _TERMS = ((0, 3), (1, 4), (2, 5), (3, 0), (4, 1), (5, 2))

    def __init__(
        self, wanted: Correlation, systems: Sequence[System], stepper: Stepper, begun: int
    ) -> None:
        backend, view = stepper.backend, stepper.view
        self._backend = backend
        classes = group_classes(wanted, systems, first_label=1)
        self._correlator = Correlator(backend, view, wanted, classes, self._TERMS, begun)
        history = self._correlator.history
        self._heat = backend.zeros(history.members.shape, np.float64)
        self.probes = {"spectrum": history, "heat": self._heat, "axis": int(wanted.axis)}
        self.places = history.members.shape[1]
        self._blocks: Arrays = {
            "correlation": np.zeros((len(systems), 0, 2 * wanted.lags - 1, 2)),
            "direct": np.zeros((len(systems), 0)),
            "weights": np.zeros((len(systems), 0), np.int64),
        }
        """The finished blocks, which are all as long."""
        if is_by_group(wanted):
            shape = (len(systems), 0, len(classes[0]), 2 * wanted.lags - 1, 2)
            self._blocks["by_group"] = np.zeros(shape)

    def due(self, step: int) -> int:
        has_origins = step > self._correlator.step_after(0)
        return sampling.HEAT * has_origins + sampling.SPECTRUM * self._correlator.is_due(step)

    def launches(self, step: int) -> list[Launch]:
        return self._correlator.launches(step)

    def next_pause(self, step: int) -> int:
        weights = self._blocks["weights"][0]
        return self._correlator.step_after(int(weights.sum() + weights.max(initial=BATCH)))

    def pause(self, step: int) -> None:
        self._blocks = self.readings(step)
        self._correlator.clear()
        self._heat[...] = 0
        if self._blocks["weights"].shape[1] == MOST_BLOCKS:
            for name, blocks in self._blocks.items():
                pairs = blocks[:, ::2] + blocks[:, 1::2]
                self._blocks[name] = pairs if name == "weights" else pairs / 2

    def readings(self, step: int) -> Arrays:
        finished = int(self._blocks["weights"][0].sum())
        if not (origins := self._correlator.origins(step) - finished):
            return dict(self._blocks)
        sums = self._correlator.sums(step)
        by_time = np.concatenate([sums[:, :, :3, :0:-1], sums[:, :, 3:]], axis=3)
        x, y, z = np.moveaxis(by_time, 2, 0)
        by_group = np.stack([x + y, z], -1) / origins
        latest = {
            "correlation": by_group.sum(axis=1),
            "by_group": by_group,
            "direct": np.array([*map(np.sum, self._own_heat())])
            / (step - self._correlator.step_after(finished)),
            "weights": np.full(len(sums), origins),
        }
        return {
            name: np.concatenate([blocks, latest[name][:, None]], axis=1)
            for name, blocks in self._blocks.items()
        }

    def _own_heat(self) -> list[np.ndarray]:
        heat = self._backend.to_host(self._heat)
        return [row[taken] for row, taken in zip(heat, self._correlator.is_taken, strict=True)]

    def state(self) -> Arrays:
        return self._blocks | self._correlator.state() | {"heat": stack_padded(self._own_heat(), 0)}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        self._blocks = {name: state[name] for name in self._blocks}
        self._correlator.load(state)
        heat = np.zeros(self._heat.shape)
        for row, taken, saved in zip(heat, self._correlator.is_taken, state["heat"], strict=True):
            row[taken] = saved[: taken.sum()]
        assign(self._backend, self._heat, heat)


def meters_for(
    stage: Stage, systems: Sequence[System], stepper: Stepper, saved: Mapping[str, np.ndarray]
) -> dict[str, Meter]:
    """By their names in snapshots. A correlation that `saved` lacks starts from the present."""

    def begun(name: str) -> int:
        return int(saved[f"{name}.begun"][0]) if f"{name}.begun" in saved else stepper.step

    meters: dict[str, Meter] = {}
    if stage.profile:
        meters["profile"] = ProfileMeter(stage.profile, stage, systems, stepper)
    if stage.spectrum:
        meters["spectrum"] = SpectrumMeter(stage.spectrum, systems, stepper, begun("spectrum"))
    if stage.vibrations:
        meters["vibrations"] = VibrationMeter(
            stage.vibrations, systems, stepper, begun("vibrations")
        )
    for name, displacements in (("velocity_correlation", False), ("squared_displacement", True)):
        if wanted := getattr(stage, name):
            meters[name] = DiffusionMeter(wanted, systems, stepper, begun(name), displacements)
    if stage.frames_every:
        meters["frames"] = FrameMeter(stage.frames_every, stepper)
    for name, meter in meters.items():
        if state := within(name, saved):
            meter.load(state)
    return meters


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    names = [name for name in arrays if name.startswith(f"{prefix}.")]
    return {name.removeprefix(f"{prefix}."): arrays[name] for name in names}
