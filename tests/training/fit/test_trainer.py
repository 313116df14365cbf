import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from emulator import emulated_backend
from models import toy_model
from toy_data import CPU, TOY_KEYS, label, shifted, toy_frames

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import Zbl
from mdflow.engine import select_backend
from mdflow.training.data.dataset import read_dataset
from mdflow.training.data.frames import fit_offsets
from mdflow.training.fit import trainer
from mdflow.training.fit.batches import BatchStore, pack
from mdflow.training.fit.evaluator import Evaluator, Matrices
from mdflow.training.fit.nep_in import read_settings, settings_from_keys
from mdflow.training.fit.parameters import for_fine_tuning
from mdflow.training.fit.prediction import predict
from mdflow.training.validation import compare

HELD_OUT = toy_frames(12, seed=1)


@pytest.fixture
def fit(tmp_path):
    def fit(frames=None, test=(), *, seed=0, backend=CPU, start_from=None, say=None, **keys):
        fit.said = []
        shape = {} if start_from else TOY_KEYS
        settings = settings_from_keys(shape | {"epoch": 4, "batch_atoms": 100} | keys)
        return trainer.train(
            frames or toy_frames(),
            test,
            settings,
            seed=seed,
            backend=backend,
            folder=tmp_path,
            start_from=start_from,
            say=say or fit.said.append,
        )

    fit.losses = lambda: np.loadtxt(tmp_path / "loss.out", ndmin=2)
    return fit


def errors(model, frames=HELD_OUT):
    return np.array(list(compare(model, frames, CPU).errors().values()), float)


def is_same(first, second):
    layers = zip(Matrices.of(first), Matrices.of(second), strict=True)
    return first.bias == second.bias and all(np.array_equal(*pair) for pair in layers)


def test_a_model_learns_and_calorine_predicts_the_same_with_it(fit):
    model = fit(test=HELD_OUT, epoch=100, zbl=1.8)
    found = compare(model, HELD_OUT, CPU)
    for paired in (found.energies, found.forces, found.virials):
        assert paired.rmse_meV() < 1000 * paired.labels.std() / 10
    assert (model.version, model.w1.shape, model.zbl.inner) == (4, (3, 9), 0.9)
    assert (errors(model, label(model, [frame.system for frame in HELD_OUT])) < 0.01).all()
    reported = 1000 * fit.losses()[-1, 4:]
    np.testing.assert_allclose(reported, [*errors(model, toy_frames()), *errors(model)], atol=5e-3)


def test_a_seed_repeats_whatever_the_threads_memory_or_test_frames(fit):
    model = fit()
    assert is_same(model, fit(backend=select_backend("cpu", 2)))
    assert is_same(model, fit(memory_mb=0.2))
    assert is_same(model, fit(test=HELD_OUT))
    assert not is_same(model, fit(seed=1))


def test_training_on_the_emulated_gpu_follows_the_cpu(fit):
    frames = toy_frames()[:6]
    start, cpu, gpu = (
        errors(fit(frames, epoch=epochs, backend=backend), frames)[1]
        for epochs, backend in ((1, CPU), (60, CPU), (60, emulated_backend()))
    )
    assert cpu < start / 1.5
    assert gpu == pytest.approx(cpu, rel=0.1)


class Killed(Exception):
    pass


def kill_in_epoch(number):
    def say(line):
        if line.startswith(f"Epoch {number} "):
            raise Killed

    return say


@pytest.mark.parametrize("keys", [{}, {"early_stop": 1}])
def test_a_killed_run_resumes_bit_for_bit(fit, tmp_path, monkeypatch, keys):
    monkeypatch.setattr(trainer, "REPORT_EVERY_S", 0)
    whole, losses = fit(test=HELD_OUT, **keys), fit.losses()
    with pytest.raises(Killed):
        fit(test=HELD_OUT, say=kill_in_epoch(2), **keys)
    assert is_same(whole, fit(test=HELD_OUT, **keys))
    assert "Resuming after epoch 2" in fit.said
    np.testing.assert_array_equal(losses, fit.losses())
    assert [path.name for path in tmp_path.iterdir()] == ["loss.out"]


@pytest.mark.parametrize("change", ["seed", "settings", "labels", "damage"])
def test_a_checkpoint_of_another_run_is_not_used(fit, tmp_path, monkeypatch, change):
    monkeypatch.setattr(trainer, "REPORT_EVERY_S", 0)
    first, *rest = toy_frames()
    changed = {
        "seed": {"seed": 1},
        "settings": {"lambda_e": 2},
        "labels": {"frames": [replace(first, forces=first.forces + 1e-3), *rest]},
        "damage": {},
    }[change]
    fresh = fit(**changed)
    with pytest.raises(Killed):
        fit(say=kill_in_epoch(2))
    if change == "damage":
        stored = tmp_path / trainer.CHECKPOINT
        stored.write_bytes(stored.read_bytes()[:5000])
    assert is_same(fresh, fit(**changed))
    assert any(line.startswith("Starting afresh") for line in fit.said)


def test_early_stopping_returns_the_best_model(fit):
    # The better the fit, the worse these become.
    contrary = [replace(frame, forces=-frame.forces) for frame in HELD_OUT]
    model = fit(test=contrary, epoch=200, early_stop=3, lambda_e=0, lambda_v=0)
    test_forces = fit.losses()[:, 8]
    assert len(test_forces) < 20
    assert errors(model, contrary)[1] == pytest.approx(1000 * test_forces[:-1].min(), rel=1e-4)
    assert test_forces[-1] < test_forces[-2]


@pytest.mark.parametrize("version", [4, 5])
def test_all_electron_energies_cost_no_accuracy(fit, version):
    offsets = {12: -5445.1, 28: -41331.7, 8: -2046.3}
    model = fit(shifted(toy_frames(), offsets), version=version)
    assert (model.version, model.w1.shape[1]) == (version, 9)
    plain = errors(fit(version=version))
    np.testing.assert_allclose(errors(model, shifted(HELD_OUT, offsets)), plain, rtol=0.01)
    if version == 4:  # Calorine reads no other.
        assert (errors(model, label(model, [frame.system for frame in HELD_OUT])) < 0.01).all()


def test_offsets_are_equal_where_the_compositions_cannot_tell_them_apart():
    shares = np.array([[0.5, 0, 0.5], [0.25, 0.25, 0.5], [0, 0.5, 0.5]])
    energies = shares @ [-1, -5, -2]
    np.testing.assert_allclose(shares @ fit_offsets(shares, energies, np.ones(3)), energies)
    same = np.tile([1 / 3, 2 / 3], (3, 1))
    np.testing.assert_allclose(fit_offsets(same, np.array([-7, -8, -9]), np.ones(3)), -8)


def test_a_light_frame_and_a_missing_virial_do_not_mislead(fit):
    wrong = [replace(f, forces=-f.forces, energy=0.0) for f in toy_frames(15, seed=2)]
    light = [replace(frame, weight=1e-4) for frame in wrong]
    partial = [replace(f, virial=None) if n % 3 else f for n, f in enumerate(toy_frames())]
    clean = errors(fit(epoch=30))
    assert (errors(fit([*partial, *light], epoch=30)) < 2 * clean).all()
    assert errors(fit([*partial, *wrong], epoch=30))[1] > 3 * clean[1]


def test_version_3_shares_one_network_in_a_file_that_calorine_reads(fit):
    frames = [f for f in toy_frames() if 2 * (f.system.numbers == 12).sum() == len(f.system)]
    model = fit(frames, version=3)
    assert (model.version, model.elements) == (4, ("O", "Mg"))
    for layer in (model.w0, model.b0, model.w1):
        np.testing.assert_array_equal(layer[0], layer[1])
    assert (errors(model, label(model, [frame.system for frame in frames])) < 0.01).all()


def test_fine_tuning_starts_where_the_model_is(fit):
    offsets = {12: 1.0, 28: -2.0, 8: 0.5}
    frames, held_out = shifted(toy_frames(), offsets), shifted(HELD_OUT, offsets)
    once = fit(frames, start_from=toy_model(), epoch=1, learning_rate=1e-9)
    assert (errors(once, held_out) < 0.02).all()
    twice = fit(frames, start_from=once, epoch=1, learning_rate=1e-9)
    assert (errors(twice, held_out) < 0.02).all()
    assert twice.w1.shape == once.w1.shape == (3, 9)


def test_fine_tuning_beats_starting_afresh(fit):
    def stiffer(frames):
        return [
            replace(f, energy=1.1 * f.energy, forces=1.1 * f.forces, virial=1.1 * f.virial)
            for f in frames
        ]

    start, few, held_out = toy_model(), stiffer(toy_frames(9, seed=3)), stiffer(HELD_OUT)
    tuned = errors(fit(few, start_from=start, epoch=50), held_out)[1]
    assert tuned < errors(start, held_out)[1] / 2
    assert tuned < errors(fit(few, epoch=50), held_out)[1] / 2


def test_a_model_narrowed_to_some_elements_predicts_the_same():
    table = np.random.default_rng(0).uniform(0.1, 1, (6, 10)) + np.eye(10)[1] * 2
    model = replace(toy_model(), zbl=Zbl(0, 0, flexible=table))
    system = HELD_OUT[0].system
    system = replace(system, numbers=np.where(system.numbers == 8, 8, 28))
    narrowed, offsets = for_fine_tuning(model, settings_from_keys({"type": "2 O Ni"}))
    (whole,), (part,) = (predict(each, [system], CPU) for each in (model, narrowed))
    assert part.energy + offsets[part.kinds].sum() == pytest.approx(whole.energy, abs=1e-3)
    np.testing.assert_allclose(part.forces, whole.forces, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"cutoff": [6, 4]}, "another cutoff"), ({"type": "Mg Zn O"}, "no parameters for Zn")],
)
def test_fine_tuning_refuses_keys_that_contradict_the_model(fit, keys, message):
    with pytest.raises(InputError, match=message):
        fit(start_from=toy_model(), **keys)


def test_ten_times_the_frames_is_ten_times_the_work_in_the_same_room(fit, monkeypatch):
    """The miniature of the scaling benchmark, which counts pairs where that one times them."""
    steps, gradient = [], Evaluator.gradient

    def counted(evaluator, seeds):
        steps.append((len(evaluator._packed.radial_links), evaluator.room.radial_rows))
        return gradient(evaluator, seeds)

    monkeypatch.setattr(Evaluator, "gradient", counted)
    fit(epoch=1)
    few = np.array(steps)
    fit(toy_frames() * 10, epoch=1)
    many = np.array(steps[len(few) :])
    assert 9 < many[:, 0].sum() / few[:, 0].sum() < 11
    assert many[0, 1] < 1.5 * few[0, 1]


def test_batches_beyond_the_memory_limit_are_kept_on_disk(tmp_path):
    store = BatchStore(1e6, tmp_path)
    tracemalloc.start()
    for _ in range(20):
        store.add(tiles := pack(toy_model(), toy_frames()[:15], 8))
    size = sum(array.nbytes for array in tiles)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1e6 + 2 * size < 10 * size
    for stored, packed in zip(store[19], tiles, strict=True):
        np.testing.assert_array_equal(stored, packed)
    store.close()


def test_pbte_reaches_gpumds_errors_in_a_fifth_of_the_default_epochs(reference_data, tmp_path):
    folder = reference_data / "pbte"
    frames, published = read_dataset(folder / "train.xyz"), read_nep(folder / "nep.txt")
    settings = replace(read_settings(folder / "nep.in"), epochs=80)
    model = trainer.train(frames, [], settings, seed=1, backend=CPU, folder=tmp_path)
    for name in ("w0", "c_radial", "c_angular"):
        assert getattr(model, name).shape == getattr(published, name).shape
    assert model.neighbour_counts == published.neighbour_counts
    energy, force, _ = errors(model, frames)
    assert energy <= 0.41 and force <= 39.9


def test_zro2_reaches_gpumds_test_errors_in_a_third_of_the_default_epochs(reference_data, tmp_path):
    folder = reference_data / "zro2"
    settings = replace(read_settings(folder / "nep.in"), epochs=100)
    frames = read_dataset(folder / "train.xyz")
    model = trainer.train(frames, [], settings, seed=1, backend=CPU, folder=tmp_path)
    assert model.w0.shape == read_nep(folder / "nep.txt").w0.shape
    assert (errors(model, read_dataset(folder / "test.xyz")) <= [1.1, 90.7, 10.5]).all()
