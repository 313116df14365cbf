"""The kernels against calorine's float64 values and its finite differences, on both backends."""

from dataclasses import replace

import numpy as np
import pytest
from calorine.nep import get_descriptors
from emulator import emulated_backend
from models import toy_model
from toy_data import CPU, as_atoms, cells, label

from mdflow.core.formats.extxyz import read_frames
from mdflow.core.formats.nep_file import read_nep, write_nep
from mdflow.core.nep import INVARIANTS
from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.training.data.frames import LabelledFrame
from mdflow.training.fit.batches import BatchSizes, pack
from mdflow.training.fit.evaluator import Evaluator, Matrices
from mdflow.training.fit.hyperparameters import Hyperparameters
from mdflow.training.fit.loss import BatchLabels, Loss
from mdflow.training.fit.parameters import Coordinates, random_model
from mdflow.training.fit.prediction import predict

WEIGHTS = Hyperparameters(
    energy_weight=1.3,
    force_weight=0.7,
    virial_weight=0.4,
    shear_weight=2.0,
    element_weights=(1.0, 2.0, 0.5),
    force_delta=1.5,
)


def every_invariant():
    shape = Hyperparameters(
        cutoffs=(5, 4, 4.5, 3.4, 4, 3.6), n_max=(3, 2), basis_size=(6, 5), invariants=INVARIANTS
    )
    model = random_model(shape, ("Mg", "Ni", "O"), 11, np.random.default_rng(0))
    spread = np.concatenate([each.descriptors for each in predict(model, cells(3), CPU)]).std(0)
    return replace(model, q_scaler=0.3 / spread.astype(float), neighbour_counts=(99, 99))


def noisy_frames(model):
    rng = np.random.default_rng(1)
    frames = [
        replace(
            frame,
            energy=frame.energy + rng.normal(),
            forces=frame.forces + 0.3 * rng.standard_normal(frame.forces.shape),
            virial=frame.virial + rng.standard_normal((3, 3)),
            weight=rng.uniform(0.5, 2),
            energy_weight=rng.uniform(0.5, 2),
        )
        for frame in label(model, cells(4, rattle_A=0.2))
    ]
    return [replace(frames[0], virial=None), *frames[1:]]


def reference_loss(model, frames):
    """The documented loss, written out afresh on calorine's predictions."""
    energies, forces, virials = [], [], []
    shear = np.where(np.eye(3), 1, WEIGHTS.shear_weight)
    for frame, ours in zip(frames, label(model, [f.system for f in frames]), strict=True):
        by_atom = frame.weight / len(frame.system)
        energies.append(frame.energy_weight * (by_atom * (ours.energy - frame.energy)) ** 2)
        by_element = np.take(WEIGHTS.element_weights, model.kinds_of(frame.system.numbers))
        by_size = 1 / (1 + np.linalg.norm(frame.forces, axis=1) / WEIGHTS.force_delta)
        errors = frame.weight * by_element * (ours.forces - frame.forces).T
        forces += list((by_size * errors**2).flat)
        if frame.virial is not None:
            errors = by_atom * shear * (ours.virial - (frame.virial + frame.virial.T) / 2)
            virials += list(errors[np.triu_indices(3)] ** 2)
    rmse = [np.sqrt(np.mean(squares)) for squares in (energies, forces, virials)]
    return np.dot([WEIGHTS.energy_weight, WEIGHTS.force_weight, WEIGHTS.virial_weight], rmse)


def results_and_gradient(model, frames, backend):
    tiles, labels = pack(model, frames, backend.lanes), BatchLabels(frames, model, WEIGHTS)
    evaluator = Evaluator(model, BatchSizes(*(size + 3 for size in BatchSizes.of(tiles))), backend)
    results = evaluator.predict(tiles)
    residuals = labels.residuals(results, -model.element_bias - model.bias)
    slopes = Loss([labels], WEIGHTS).slopes(labels.squares(residuals)[0])
    return results, evaluator.gradient(labels.seeds(residuals, slopes))


@pytest.fixture(scope="module", params=[toy_model, every_invariant])
def case(request):
    model = request.param()
    frames = noisy_frames(model)
    return model, frames, results_and_gradient(model, frames, CPU)[1]


@pytest.mark.parametrize("name", ["c_radial", "c_angular", "w0", "b0", "w1"])
def test_the_gradient_is_calorines_finite_difference(case, name):
    model, frames, gradient = case
    values = getattr(model, name)
    for seed in range(2):
        step = 1e-7 * np.random.default_rng(seed).standard_normal(values.shape)
        up, down = (replace(model, **{name: values + sign * step}) for sign in (1, -1))
        layers = zip(gradient, Matrices.of(up), Matrices.of(down), strict=True)
        terms = np.concatenate([(slope * (high - low)).ravel() for slope, high, low in layers])
        difference = reference_loss(up, frames) - reference_loss(down, frames)
        assert terms.sum() == pytest.approx(difference, abs=1e-4 * np.linalg.norm(terms))


@pytest.mark.parametrize("shared", [False, True])
def test_the_optimisers_coordinates_keep_the_model_and_the_gradient(shared):
    rng = np.random.default_rng(0)
    model = random_model(Hyperparameters(), ("Mg", "O"), 5, rng)
    model = replace(model, c_radial=0.1 * model.c_radial, c_angular=3 * model.c_angular)
    descriptors = rng.normal(3, 2, (50, len(model.q_scaler)))
    coordinates = Coordinates(model, descriptors, rng.integers(2, size=50), shared)
    values = coordinates.start(is_standardised=False)
    for ours, given in zip(Matrices.of(coordinates.model(values)), Matrices.of(model), strict=True):
        np.testing.assert_allclose(ours, given, atol=1e-10)
    steps = [rng.standard_normal(layer.shape) for layer in values]
    slopes = Matrices(*(rng.standard_normal(layer.shape) for layer in Matrices.of(model)))
    np.testing.assert_allclose(
        list(map(np.vdot, coordinates.gradients(slopes), steps)),
        list(map(np.vdot, slopes, coordinates.matrices(steps))),
    )


def test_threads_change_no_bit():
    frames = noisy_frames(toy_model()) * 5
    one, three = (
        results_and_gradient(toy_model(), frames, select_backend("cpu", n)) for n in (1, 3)
    )
    for ours, theirs in zip([one[0], *one[1]], [three[0], *three[1]], strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_emulated_cuda_kernels_match_the_cpus(reverse):
    frames = noisy_frames(toy_model())
    cpu, gpu = (
        results_and_gradient(toy_model(), frames, b) for b in (CPU, emulated_backend(reverse))
    )
    for ours, theirs in zip([gpu[0], *gpu[1]], [cpu[0], *cpu[1]], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())


def test_the_cuda_kernels_compile_to_float32_machine_code():
    backend = emulated_backend()
    results_and_gradient(toy_model(), noisy_frames(toy_model()), backend)
    assert len(backend.gpu.bound) == 4
    for kernel in backend.gpu.driver.kernels.values():
        compiled = kernel.compiled
        assert "fma.rn.f32" in compiled.ptx and ".f64" not in compiled.ptx
        assert compiled.spilled_bytes == 0


def assert_predicts(model, frames):
    for frame, ours in zip(frames, predict(model, [f.system for f in frames], CPU), strict=True):
        atoms, largest = len(frame.system), max(1, abs(frame.forces).max())
        assert ours.energy == pytest.approx(frame.energy, abs=1e-5 * atoms * largest)
        np.testing.assert_allclose(ours.forces, frame.forces, atol=5e-5 * largest)
        np.testing.assert_allclose(ours.virial, frame.virial, atol=5e-5 * atoms * largest)


def test_odd_geometries_are_calorines():
    crystal = cells(1)[0]
    primitive = 2.1 * (1 - np.eye(3))
    pair, box = np.array([12, 8]), 30 * np.eye(3)
    systems = [
        System(pair, np.array([[0, 0, 0], [2.0, 0.1, 0]]), primitive),
        System(pair, np.array([[0, 0, 0], [2.0, 0.1, 0]]), np.tril(np.ones((3, 3))) @ primitive),
        System(pair, np.array([[0, 0, 0], [0.5, 0.6, 0.7]]), box),  # Deep in the ZBL core.
        System(pair[:1], np.zeros((1, 3)), box),
    ]
    frames = label(toy_model(), [*systems, crystal, replace(crystal, cell=box)])
    far = crystal.positions + np.arange(len(crystal))[:, None] * crystal.cell[0]
    frames[-2] = replace(frames[-2], system=replace(crystal, positions=far))
    cluster = replace(crystal, cell=np.zeros((3, 3)), periodic=(False,) * 3)
    frames[-1] = replace(frames[-1], system=cluster)
    assert_predicts(toy_model(), frames)
    assert_predicts(toy_model(), frames[3:4])


def test_descriptors_are_calorines(tmp_path):
    model, systems = every_invariant(), cells(2)
    write_nep(tmp_path / "nep.txt", model)
    for system, ours in zip(systems, predict(model, systems, CPU), strict=True):
        theirs = get_descriptors(as_atoms(system), str(tmp_path / "nep.txt"))
        np.testing.assert_allclose(ours.descriptors, theirs, atol=1e-4)


@pytest.mark.parametrize("name", ["all-invariants", "nep5", "per-type-cutoffs", "typewise-zbl"])
def test_predictions_are_the_reference_codes(reference_data, name):
    folder = reference_data / "nep-cases" / name
    frames = [
        LabelledFrame(
            frame.system,
            frame.columns["ref_energies"].sum(),
            frame.columns["ref_forces"],
            frame.columns["ref_virials"].sum(axis=0).reshape(3, 3),
        )
        for frame in read_frames(folder / "frames.xyz")
    ]
    assert_predicts(read_nep(folder / "nep.txt"), frames)
