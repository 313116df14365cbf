"""A model and a batch of systems on a device, ready to give energies, forces and virials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.structure_checks import check_lengths
from mdflow.core.system import System
from mdflow.engine.backend import Backend, Launch, assign, upload
from mdflow.engine.kernels import arrays, geometry
from mdflow.engine.kernels.arrays import Atoms, Box
from mdflow.engine.layout import working_cell
from mdflow.engine.neighbour_list import FirstFrame, NeighbourList
from mdflow.engine.potential import Model
from mdflow.engine.potentials import potential_for
from mdflow.engine.variant import Variant

COUNTS_PER_EV = 2.0**20


class Evaluation(NamedTuple):
    energies: np.ndarray
    """(N,) in eV."""
    forces: np.ndarray
    """(N, 3) in eV/Å."""
    virials: np.ndarray
    """(N, 3, 3) in eV: W_j = −Σ_i r_ij ⊗ ∂U_i/∂r_ij, which is not symmetric."""


class ForceField:
    """The systems have equal atom counts and periodicity; their species and cells may differ."""

    def __init__(self, model: Model, systems: Sequence[System], backend: Backend) -> None:
        if len({(len(system), tuple(system.periodic)) for system in systems}) != 1:
            raise ValueError("the systems of a batch need equal atom counts and periodicity")
        if not len(systems[0]):
            raise InputError("the structure has no atoms", "Give it at least one")
        numbers = np.array([system.numbers for system in systems])
        self.model, self.backend, self.numbers = model, backend, numbers
        self.potential = potential_for(model, numbers, backend)
        self.replicas, self.count = size = numbers.shape
        self.atoms = Atoms(*(backend.zeros((*size, *s), float) for s in [(3,), (), (3,), (3, 3)]))
        self.box = Box(
            cell=backend.zeros((self.replicas, 3, 3), np.float64),
            inverse=backend.zeros((self.replicas, 3, 3), np.float64),
            axes=upload(backend, np.eye(3), np.float64),
            span=backend.zeros((3,), np.float64),
            metric=backend.zeros((self.replicas, 3, 4), np.float32),
            alarm=backend.zeros((1,), np.int64),
        )
        self.scale = upload(backend, [COUNTS_PER_EV], np.float32)
        self.whole_virial = upload(backend, np.ones(self.replicas), np.int32)
        self.launches: list[Launch] = []
        """In order, these take `atoms.fractional` to the rest of `atoms`, or raise the alarm.

        The first places the atoms and the last collects their sums, which MD does on its way.
        """
        self.move(systems)
        periodic = np.array(systems[0].periodic, bool)
        first = map(backend.to_host, (self.atoms.fractional, self.box.cell))
        self._first = FirstFrame(self.potential.kinds, periodic, *first)
        self.variant = backend.default_variant(self)
        self.neighbours = self._new_list(np.zeros(3))

    def _new_list(self, span: np.ndarray) -> NeighbourList:
        first, potential = self._first, self.potential
        family = potential.families[self.variant.family]
        slots = family.assign_slots(first.kinds, first.fractional @ first.cells)
        cutoffs = (potential.cutoffs, potential.longest_cutoff)
        return NeighbourList(self.backend, *cutoffs, first, slots, self.atoms, self.box, span)

    def use(self, variant: Variant) -> None:
        """Evaluate with these kernels from now on."""
        if variant != self.variant:
            earlier, self.variant, self.launches = self.variant, variant, []
            if variant.family != earlier.family:
                self.neighbours = self._new_list(self.neighbours.span)

    def move(self, systems: Sequence[System]) -> None:
        """Take new positions and cells for the same atoms."""
        for system in systems:
            check_lengths(system)
        cells = np.array([working_cell(system) for system in systems])
        positions = np.array([system.positions for system in systems])
        assign(self.backend, self.box.cell, cells)
        assign(self.backend, self.atoms.fractional, positions @ np.linalg.inv(cells))

    def resume(self, span: np.ndarray) -> None:
        """Take up positions and cells that were written straight to the device, in this box."""
        self.neighbours.set_span(span)
        self.launches = []

    def rebuild(self) -> bool:
        """List the neighbours afresh. Returns whether `launches` had to be bound to new arrays."""
        # If the rebuild fails, they would read arrays that it left half made.
        launches, self.launches = self.launches, []
        is_new = self.neighbours.rebuild() or not launches
        self.launches = self._bind() if is_new else launches
        for launch in self.bound.after_listing:
            launch()
        return is_new

    def _bind(self) -> list[Launch]:
        backend, near = self.backend, self.neighbours
        family = self.potential.families[self.variant.family]
        self.bound = family.bind(self.variant, near, self.scale, self.whole_virial)
        each_atom = (self.replicas, self.count, self.atoms, self.box)
        return [
            backend.bind(geometry.place_atom, *each_atom, near.anchors, near.rows),
            *self.bound.forces,
            backend.bind(geometry.collect_atom, *each_atom, near.rows, self.bound.sums),
        ]

    def alarm(self) -> tuple[int, int]:
        """The cause and the culprit. This waits for the device."""
        culprit, cause = divmod(int(self.backend.to_host(self.box.alarm)[0]), arrays.ALARM_KINDS)
        return cause, culprit

    def clear_alarm(self) -> None:
        """Forget an evaluation that stopped half done."""
        self.bound.sums.counts[...] = 0
        assign(self.backend, self.box.alarm, arrays.NO_ALARM)

    def compute(self) -> tuple[int, int]:
        """Evaluate the present positions, listing neighbours if need be. Returns the alarm."""
        if not self.launches:
            self.rebuild()
        self.neighbours.update_box()
        while True:
            for launch in self.launches:
                launch()
            if (alarm := self.alarm())[0] != arrays.STALE_LIST:
                return alarm
            self.rebuild()

    def evaluate(self) -> list[Evaluation]:
        """One for each system. Huge forces are summed more coarsely, so that they still fit."""
        for coarsening in (1, 2**6, 2**12, 2**18, 2**24):
            assign(self.backend, self.scale, COUNTS_PER_EV / coarsening)
            cause, row = self.compute()
            if cause == arrays.NO_ALARM:
                energies, forces, virials = map(self.backend.to_host, self.atoms[1:])
                return list(map(Evaluation, energies + self.potential.offsets, forces, virials))
            self.clear_alarm()
        raise InputError(
            f"the force on atom {self.neighbours.atom_in_row(row)[1] + 1} is not finite",
            "Check whether another atom, or its periodic image, is at the same place",
        )


def evaluate(model: Model, system: System, backend: Backend) -> Evaluation:
    return ForceField(model, [system], backend).evaluate()[0]
