"""What is stored of each experiment's run. The arrays' names are part of the results format.

A series has frames or samples on its first axis, and just one at 0 K. An axis of elements follows
`numbers`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.crystals.lattice import Lattice, site_ranges
from mdflow.crystals.site_pairs import occupants_of
from mdflow.engine import Backend
from mdflow.properties import bonds, displacement, elastic, tensile
from mdflow.properties.neighbours import fractional
from mdflow.properties.order import short_range_order
from mdflow.properties.point import Arrays
from mdflow.properties.protocols import samples_per_frame
from mdflow.properties.statics import Relaxer

_MOST_SAMPLES = 200
_PICTURE_A, _THINNEST_A, _THICKEST_A = 26.0, 1.5, 4.0


@dataclass(frozen=True, eq=False)
class Crystal:
    built: System
    """On its ideal sites, or as its file gave it."""
    lattice: Lattice | None
    repeats: Sequence[int]

    @property
    def is_pure(self) -> bool:
        """Whether it is on a lattice, and each sublattice is full of one element."""
        if self.lattice is None:
            return False
        occupants = occupants_of(self.built, self.lattice, self.repeats)
        return not any(np.ptp(occupants[own]) for own in site_ranges(self.lattice, self.repeats))


def _picture(built: System, shown: System) -> Arrays:
    """A corner of the lowest layer that holds every element, seen along the cell's normal."""
    frame = np.linalg.qr(shown.cell.T)
    axes = frame[0] * np.sign(np.diag(frame[1]))
    # The margin keeps an atom that lies on a face on the near side.
    sites = (fractional(built) + 1e-3) % 1 - 1e-3
    ideal = sites @ shown.cell @ axes
    corner = (sites[:, :2] * np.linalg.norm(shown.cell[:2], axis=1) < _PICTURE_A).all(axis=1)
    corner = corner if corner.any() else ~corner
    height = ideal[:, 2] - ideal[corner, 2].min()
    lowest = [height[corner & (built.numbers == z)].min(initial=99) for z in set(built.numbers)]
    thickness = max(_THINNEST_A, *(h + 0.1 for h in lowest if h < _THICKEST_A))
    layer = np.flatnonzero(corner & (height < thickness))
    offsets = displacement.offsets_A(built, fractional(shown)[None], shown.cell)[0]
    return {
        "picture_numbers": built.numbers[layer],
        "picture_A": (ideal + offsets @ axes)[layer, :2].astype(np.float32),
    }


def _overview(crystal: Crystal, shown: System) -> Arrays:
    built = crystal.built
    numbers, counts = np.unique(built.numbers, return_counts=True)
    offsets = displacement.offsets_A(built, fractional(shown)[None], shown.cell)
    return _picture(built, shown) | {
        "numbers": numbers,
        "counts": counts,
        "is_cubic": np.array([crystal.lattice is not None and crystal.lattice.is_cubic]),
        "is_pure": np.array([crystal.is_pure]),
        "left_sites": np.array([1 - displacement.have_stayed(built, offsets).mean()]),
    }


def _structure(crystal: Crystal, places: np.ndarray, cells: np.ndarray) -> Arrays:
    built = crystal.built
    elements, kinds = np.unique(built.numbers, return_inverse=True)
    offsets = displacement.offsets_A(built, places, cells.mean(axis=0))
    stayed = displacement.have_stayed(built, offsets)
    # A file's repeats copy its disorder, so they have no average structure to tell.
    sites = displacement.site_labels(built, crystal.repeats if crystal.lattice else (1, 1, 1))
    thermal, static = displacement.mean_squares(
        offsets[:, stayed], kinds[stayed], len(elements), sites[stayed]
    )
    return bonds.bond_statistics(built, places, cells, stayed) | {
        "left_sites": np.array([1 - stayed.mean()]),
        "thermal_square_A2": thermal,
        "static_square_A2": static,
        "rdf_radii_A": bonds.rdf_radii_A(),
        "rdf": bonds.radial_distributions(built.numbers, places, cells),
    }


def _thermodynamics(cells: np.ndarray, potential_eV: np.ndarray, kinetic_eV: np.ndarray) -> Arrays:
    series = {
        "volume_A3": abs(np.linalg.det(cells)),
        "edges_A": np.linalg.norm(cells, axis=2),
        "potential_eV": potential_eV,
        "kinetic_eV": kinetic_eV,
    }
    blocks = min(_MOST_SAMPLES, len(cells))
    return {
        name: np.array([block.mean(axis=0) for block in np.array_split(values, blocks)])
        for name, values in series.items()
    }


def of_ground_state(
    crystal: Crystal, model: NepModel, backend: Backend, pressure_GPa: float | None
) -> Arrays:
    minimum = Relaxer(model, crystal.built, backend).relax(crystal.built, pressure_GPa)
    cells = minimum.system.cell[None]
    return (
        _overview(crystal, minimum.system)
        | _structure(crystal, fractional(minimum.system)[None], cells)
        | _thermodynamics(cells, np.array([minimum.energy_eV]), np.zeros(1))
        | short_range_order(crystal.built, crystal.lattice, crystal.repeats)
        | {"force_left_eV_A": np.array([minimum.force_eV_A])}
    )


def of_static_strains(
    crystal: Crystal, model: NepModel, backend: Backend, pressure_GPa: float | None
) -> Arrays:
    relaxer = Relaxer(model, crystal.built, backend)
    minimum = relaxer.relax(crystal.built, pressure_GPa)
    stiffness, converged = relaxer.stiffness(minimum.system)
    return _overview(crystal, minimum.system) | {
        "stiffness_GPa": stiffness[None],
        "force_left_eV_A": np.array([minimum.force_eV_A]),
        "converged": np.array([converged]),
    }


def of_trajectory(crystal: Crystal, result: RunResult) -> Arrays:
    stage = result.stages[-1]
    assert stage.positions_A is not None
    stride = samples_per_frame(len(stage.cell_A), len(crystal.built))
    cells = stage.cell_A[stride - 1 :: stride]
    return (
        _overview(crystal, result.final)
        | _structure(crystal, stage.positions_A @ np.linalg.inv(cells), cells)
        | _thermodynamics(stage.cell_A, stage.potential_eV, stage.kinetic_eV)
    )


def of_strains(crystal: Crystal, result: RunResult, strain: float) -> Arrays:
    stiffness = elastic.stiffness_series(result, strain)
    return _overview(crystal, result.final) | {"stiffness_GPa": stiffness}


def of_stretch(
    crystal: Crystal,
    start: System,
    result: RunResult,
    axis: int,
    max_strain: float,
    pressure_GPa: float | None,
) -> Arrays:
    strain, stress = tensile.stress_strain(result, axis, max_strain, pressure_GPa)
    return _overview(crystal, start) | {"strain": strain, "stress_GPa": stress}
