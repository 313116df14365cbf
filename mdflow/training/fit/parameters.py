"""From settings to a first model, and between a model and the numbers that the optimiser moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_convert import as_nep4
from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics.radial import chebyshev_coefficients
from mdflow.training.fit.evaluator import Matrices
from mdflow.training.fit.hyperparameters import Hyperparameters

_COEFFICIENT_SIZE, _WEIGHT_SIZE = 0.5, 0.3
_SHARED = 0.9
"""The share of the random start that is common, so that kinds learn from each other's data."""


def _from_chebyshev(matrix: np.ndarray) -> np.ndarray:
    """A model's c from its `Matrices` layer."""
    kinds, functions, _ = matrix.shape
    blocks = matrix.reshape(kinds, functions, kinds, -1)
    inverse = np.linalg.inv(chebyshev_coefficients(np.eye(blocks.shape[-1])))
    return (blocks @ inverse).transpose(1, 3, 0, 2)


def random_model(
    settings: Hyperparameters, elements: tuple[str, ...], neurons: int, rng: np.random.Generator
) -> NepModel:
    """A model with random weights, scaled for descriptors of zero mean and unit spread."""
    kinds = len(elements)

    def coefficients(n_max: int, basis_size: int) -> np.ndarray:
        own = rng.standard_normal((kinds, n_max + 1, kinds, basis_size + 1))
        shared = rng.standard_normal((n_max + 1, 1, basis_size + 1))
        mixed = np.sqrt(1 - _SHARED) * own + np.sqrt(_SHARED) * shared
        return _from_chebyshev(_COEFFICIENT_SIZE * mixed.reshape(kinds, n_max + 1, -1))

    def weights(*shape: int) -> np.ndarray:
        return np.tile(rng.standard_normal(shape), (kinds, *[1] * len(shape)))

    c_radial, c_angular = map(coefficients, settings.n_max, settings.basis_size)
    size = len(c_radial) + len(c_angular) * (settings.l_max + len(settings.invariants))
    radial_cutoffs, angular_cutoffs = settings.cutoffs_for(elements)
    return NepModel(
        version=4,
        elements=elements,
        radial_cutoffs=radial_cutoffs,
        angular_cutoffs=angular_cutoffs,
        l_max=settings.l_max,
        invariants=settings.invariants,
        w0=weights(neurons, size) * _WEIGHT_SIZE / np.sqrt(size),
        b0=weights(neurons) * _WEIGHT_SIZE,
        w1=weights(neurons) * _WEIGHT_SIZE,
        element_bias=np.zeros(kinds),
        bias=0.0,
        c_radial=c_radial,
        c_angular=c_angular,
        q_scaler=np.ones(size),
        zbl=settings.zbl_for(elements),
    )


def for_fine_tuning(model: NepModel, settings: Hyperparameters) -> tuple[NepModel, np.ndarray]:
    """The model for the elements asked for, and the constant energy that is taken out of each."""
    elements = settings.elements or model.elements
    if missing := [symbol for symbol in elements if symbol not in model.elements]:
        raise InputError(
            f"the model to fine-tune has no parameters for {', '.join(missing)}",
            "Start from a model that covers every element, or from none",
            path=settings.path,
        )
    kinds = np.array([model.elements.index(symbol) for symbol in elements])
    model = model.without_constant_neurons().cut_to(kinds)
    offsets = -(model.element_bias + model.bias)
    return replace(model, element_bias=np.zeros(len(kinds)), bias=0.0), offsets


def with_offsets(model: NepModel, offsets: np.ndarray, version: int) -> NepModel:
    """The model with a constant energy in eV added for each kind."""
    common = float(offsets.max() + offsets.min()) / 2
    model = replace(model, version=5, bias=-common, element_bias=common - offsets)
    return model if version == 5 else as_nep4(model)


class Coordinates:
    """The optimiser's view of the layers, in which one step size suits them all.

    The network sees each kind's descriptors less their mean, over their spread, and coefficients
    count in units of their first size. If `shared`, all kinds have one network, as in NEP3.
    """

    def __init__(
        self, model: NepModel, descriptors: np.ndarray, kinds: np.ndarray, shared: bool
    ) -> None:
        self._model, self._shared = model, shared
        sizes = [np.sqrt(np.mean(layer**2)) for layer in Matrices.of(model)[:2]]
        self._units = [size / _COEFFICIENT_SIZE or 1.0 for size in sizes]
        overall = descriptors.std(axis=0) + 1e-3 * abs(descriptors).mean(axis=0)
        overall = np.where(overall > 0, overall, 1)
        self._q_scaler = 1 / overall
        self._standardise = np.tile(np.eye(len(overall) + 1), (len(model.elements), 1, 1))
        for kind, matrix in enumerate(self._standardise):
            own = descriptors if shared or kind not in kinds else descriptors[kinds == kind]
            scale = 1 / np.hypot(own.std(axis=0), 0.1 * overall)
            matrix[:-1] = np.column_stack([np.diag(scale), -scale * own.mean(axis=0)])

    def start(self, is_standardised: bool) -> list[np.ndarray]:
        radial, angular, hidden, output = Matrices.of(self._model)
        if not is_standardised:
            hidden = hidden @ np.linalg.inv(self._standardise)
        networks = slice(1 if self._shared else None)
        coefficients = [radial / self._units[0], angular / self._units[1]]
        return [*coefficients, hidden[networks].copy(), output[networks].copy()]

    def matrices(self, values: Sequence[np.ndarray]) -> Matrices:
        radial, angular, hidden, output = values
        output = np.broadcast_to(output, (len(radial), *output.shape[1:]))
        radial, angular = radial * self._units[0], angular * self._units[1]
        return Matrices(radial, angular, hidden @ self._standardise, output)

    def gradients(self, by_matrices: Matrices) -> list[np.ndarray]:
        radial, angular, hidden, output = (layer.astype(float) for layer in by_matrices)
        network = [hidden @ self._standardise.mT, output]
        if self._shared:
            network = [layer.sum(axis=0, keepdims=True) for layer in network]
        return [radial * self._units[0], angular * self._units[1], *network]

    def model(self, values: Sequence[np.ndarray]) -> NepModel:
        radial, angular, hidden, output = self.matrices(values)
        return replace(
            self._model,
            w0=hidden[..., :-1] / self._q_scaler,
            b0=-hidden[..., -1],
            w1=output[:, 0],
            c_radial=_from_chebyshev(radial),
            c_angular=_from_chebyshev(angular),
            q_scaler=self._q_scaler,
        )
