"""The nearest minimum of the enthalpy at 0 K, and the elastic constants there."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mdflow.core.nep import NepModel
from mdflow.core.system import VOIGT, System, strain_tensor
from mdflow.core.units import GPA_PER_EV_A3
from mdflow.engine import Backend, ForceField

_FORCE_TOLERANCE_EV_A = 1e-4
_MOST_ITERATIONS, _MEMORY = 2000, 20
_PATIENCE = 50
"""Iterations with no gain, within that tolerance, which show that only rounding is left."""
_LONGEST_STEP_A = 0.1
_STIFFNESS_EV_A2 = 10.0
# A step may raise the energy by the rounding of single precision.
_ROUNDING_EV = 2e-6
# Central differences: well above that rounding, and well within the linear range.
_PROBE_A, _PROBE_STRAIN = 0.005, 0.001
_PUSH_TOLERANCE_EV_A = 0.01
_CELL_MODES = np.array([strain_tensor(k, 1 if k < 3 else 2**0.5) for k in range(6)])

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Minimum:
    system: System
    energy_eV: float
    force_eV_A: float
    """The largest that is left."""
    pressures_GPa: np.ndarray
    """(6,), in Voigt order."""


def _lbfgs_step(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The quasi-Newton step −H⁻¹g, by the two-loop recursion of L-BFGS."""
    step, shares = -gradient, []
    for moved, change in reversed(history):
        shares.append(moved @ step / (moved @ change))
        step = step - shares[-1] * change
    if not history:
        return step / _STIFFNESS_EV_A2
    moved, change = history[-1]
    step = step * (moved @ change) / (change @ change)
    for (moved, change), share in zip(history, reversed(shares), strict=True):
        step = step + (share - change @ step / (moved @ change)) * moved
    return step


def _minimise(
    objective: Objective, x: np.ndarray, rounding: float, tolerance: float, iterations: int
) -> np.ndarray:
    """L-BFGS that steers by forces.

    SciPy's line search stops once the energy no longer falls measurably, which in single precision
    is long before the soft modes of a disordered cell have settled.
    """
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    value, gradient = objective(x)
    longest, least, last_gain = _LONGEST_STEP_A, np.inf, 0
    for iteration in range(iterations):
        if (force := abs(gradient).max()) < least:
            least, last_gain = force, iteration
        is_stalled = force < _FORCE_TOLERANCE_EV_A and iteration > last_gain + _PATIENCE
        if force < tolerance or not force or is_stalled:
            break
        step = _lbfgs_step(gradient, history)
        step *= min(1.0, longest / abs(step).max())
        new_value, new_gradient = objective(x + step)
        if step @ (change := new_gradient - gradient) > 0:
            history.append((step, change))
        if new_value > value + rounding:
            longest = max(abs(step).max() / 2, 1e-6)
            continue
        x, value, gradient = x + step, new_value, new_gradient
        longest = min(2 * longest, _LONGEST_STEP_A)
    return x


class Relaxer:
    """Relaxes one set of atoms, from any positions and cell."""

    def __init__(self, model: NepModel, system: System, backend: Backend) -> None:
        self._field = ForceField(model, [system], backend)

    def _evaluate(self, system: System) -> tuple[float, np.ndarray, np.ndarray]:
        self._field.move([system])
        energies, forces, virials = self._field.evaluate()[0]
        virial = virials.sum(axis=0, dtype=float)
        return float(energies.sum(dtype=float)), forces, (virial + virial.T) / 2

    def relax(
        self,
        system: System,
        pressure_GPa: float | None,
        *,
        keeps_shape: bool = False,
        is_fixed: np.ndarray | None = None,
        tolerance_eV_A: float = _FORCE_TOLERANCE_EV_A,
        iterations: int = _MOST_ITERATIONS,
    ) -> Minimum:
        """With no pressure, only the atoms move. A symmetry of the start is kept.

        The cell may take any shape along its periodic directions, unless it `keeps_shape`. Held
        cubic, a crystal whose Jahn–Teller axes would line up is at no minimum, and has C11 < C12.
        """
        periodic = system.periodic if pressure_GPa is not None else (False,) * 3
        modes = _CELL_MODES[[periodic[a] and periodic[b] for a, b in VOIGT]]
        if keeps_shape and any(periodic):
            modes = np.diag(periodic)[None] / sum(periodic) ** 0.5
        moves = 1.0 if is_fixed is None else ~is_fixed[:, None]
        pressure, size = (pressure_GPa or 0.0) / GPA_PER_EV_A3, system.positions.size
        # On this scale the cell is about as stiff as an atom is.
        length = len(system) ** 0.5 * (system.volume / len(system)) ** (1 / 3)

        def deformed(x: np.ndarray) -> tuple[System, np.ndarray]:
            stretch = np.eye(3) + np.einsum("m,mab->ab", x[size:] / length, modes)
            positions = x[:size].reshape(-1, 3) @ stretch
            return replace(system, positions=positions, cell=system.cell @ stretch), stretch

        def enthalpy(x: np.ndarray) -> tuple[float, np.ndarray]:
            now, stretch = deformed(x)
            energy, forces, virial = self._evaluate(now)
            by_stretch = np.linalg.solve(stretch, pressure * now.volume * np.eye(3) - virial)
            by_mode = np.einsum("ab,mab->m", by_stretch, modes) / length
            return energy + pressure * now.volume, np.append(-forces @ stretch * moves, by_mode)

        start = np.append(system.positions, np.zeros(len(modes)))
        rounding = _ROUNDING_EV * len(system)
        relaxed = deformed(_minimise(enthalpy, start, rounding, tolerance_eV_A, iterations))[0]
        energy, forces, virial = self._evaluate(relaxed)
        pressures = np.array([virial[pair] for pair in VOIGT]) / relaxed.volume * GPA_PER_EV_A3
        return Minimum(relaxed, energy, float(abs(forces * moves).max()), pressures)

    def _response(
        self, system: System, strain: np.ndarray, moves: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Half the change in forces and pressures from the opposite deformation to this one."""
        ends = []
        for sign in (1, -1):
            stretch = np.eye(3) + sign * strain
            positions, cell = system.positions @ stretch + sign * moves, system.cell @ stretch
            now = replace(system, positions=positions, cell=cell)
            _, forces, virial = self._evaluate(now)
            pressures = np.array([virial[pair] for pair in VOIGT]) / now.volume
            ends.append((forces - forces.mean(axis=0), pressures))
        return (ends[0][0] - ends[1][0]).ravel() / 2, (ends[0][1] - ends[1][1]) / 2

    def stiffness(self, system: System) -> tuple[np.ndarray, bool]:
        """C_ij = ∂σ_i/∂ε_j in GPa at a minimum, and whether the atoms' response converged.

        C = C_clamped − Ξ H⁻¹ Ξ/V, where H is the Hessian and Ξ the force for a unit of strain.
        Relaxing strained cells would not do: a fraction of a percent already tips some of a
        disordered cell's Jahn–Teller axes over, which is not elastic.
        """

        def hessian_times(moves: np.ndarray) -> np.ndarray:
            scale = _PROBE_A / max(abs(moves).max(), 1e-30)
            forces, _ = self._response(system, np.zeros((3, 3)), scale * moves.reshape(-1, 3))
            return -forces / scale

        responses = [self._response(system, strain_tensor(k, _PROBE_STRAIN), 0.0) for k in range(6)]
        pushes, pressures = (
            np.array(each) / _PROBE_STRAIN for each in zip(*responses, strict=True)
        )
        size = system.positions.size
        hessian = LinearOperator((size, size), hessian_times, dtype=float)
        tolerance = _PUSH_TOLERANCE_EV_A * size**0.5
        solved = [cg(hessian, push, atol=tolerance, maxiter=_MOST_ITERATIONS) for push in pushes]
        softening = pushes @ np.array([moves for moves, _ in solved]).T / system.volume
        converged = not any(failed for _, failed in solved)
        return (-pressures.T - softening) * GPA_PER_EV_A3, converged
