import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from models import toy_model
from toy_data import shifted, toy_frames

from mdflow.cli import main
from mdflow.core.formats.nep_file import read_nep, write_nep
from mdflow.training.data.dataset import write_dataset

KEYS = "type 3 Mg Ni O\ncutoff 4 3.3\nn_max 4 4\nbasis_size 8 8\nneuron 9\npopulation 50\n"


@pytest.fixture
def mdflow(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def mdflow(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["mdflow", *map(str, arguments), "--threads", "1"])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed.err if status else printed.out

    return mdflow


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my fit"
    folder.mkdir()
    (folder / "nep.in").write_text(KEYS + "epoch 5\n")
    write_dataset(folder / "train.xyz", toy_frames())
    return folder


def test_train_writes_gpumds_files_and_validate_agrees_with_them(mdflow, folder):
    write_dataset(folder / "test.xyz", [*toy_frames(12, seed=1), toy_frames()[4]])
    said = mdflow("train", folder)
    assert "SNES optimiser: population" in said
    assert "test.xyz frame 13 repeats train.xyz frame 5" in said
    losses = np.loadtxt(folder / "loss.out")
    assert losses.shape == (5, 10) and losses[:, 0].tolist() == [1, 2, 3, 4, 5]
    found = json.loads(mdflow("validate", folder / "nep.txt", folder / "test.xyz", "--json"))
    np.testing.assert_allclose(list(found.values())[:3], 1000 * losses[-1, 7:], atol=0.01)


def test_older_keys_train_a_model_with_typewise_cutoffs_that_can_be_tuned(mdflow, folder):
    keys = KEYS.replace("n_max 4 4", "n_max 14 4").replace("neuron 9", "neuron 130")
    keys += "batch 1000 1\nuse_typewise_cutoff 2 1.8\nepoch 2\n"
    for more in ("", "fine_tune nep.txt nep.restart\n"):
        (folder / "nep.in").write_text(keys + more)
        assert "only GPUMD 3.9.5 to 4.6" in mdflow("train", folder)
        radial, angular = read_nep(folder / "nep.txt").pair_cutoffs()
        assert (radial[2], angular[2]) == (
            pytest.approx([4, 4, 2 * 1.68]),
            pytest.approx([3.3, 3.3, 1.8 * 1.68]),
        )


def test_a_model_with_no_angular_part_trains(mdflow, folder):
    (folder / "nep.in").write_text("cutoff 4 3\nn_max 2 0\nbasis_size 8 0\nl_max 0 0 0\nepoch 20\n")
    mdflow("train", folder)
    forces = np.loadtxt(folder / "loss.out")[:, 5]
    assert read_nep(folder / "nep.txt").w0.shape[2] == 3 and forces[-1] < forces[0] / 2


def test_both_commands_warn_of_stress_in_gpa(mdflow, folder):
    frames = [replace(frame, virial=160.2 * frame.virial) for frame in toy_frames()]
    write_dataset(folder / "train.xyz", frames)
    write_nep(folder / "toy.txt", toy_model())
    assert "as if their unit were GPa" in mdflow("train", folder)
    found = json.loads(mdflow("validate", folder / "toy.txt", folder / "train.xyz", "--json"))
    assert "160 times the potential's, as if their unit were GPa" in found["warnings"][0]


def test_training_again_keeps_the_earlier_model_and_can_tune_it(mdflow, folder):
    assert "no test set" in mdflow("train", folder)
    first, before = (folder / "nep.txt").read_bytes(), np.loadtxt(folder / "loss.out")
    assert not before[:, 7:].any()
    (folder / "nep.in").write_text(KEYS + "epoch 20\nfine_tune nep.txt nep.restart\n")
    mdflow("train", folder)
    assert (folder / "nep.1.txt").read_bytes() == first
    np.testing.assert_array_equal(np.loadtxt(folder / "loss.1.out"), before)
    after = np.loadtxt(folder / "loss.out")
    assert after[-1, 5] < after[0, 5] < before[-2, 5]
    assert read_nep(folder / "nep.txt").w1.shape == (3, 9)


def test_a_killed_command_resumes_to_the_same_file(mdflow, folder):
    (folder / "nep.in").write_text(KEYS + "epoch 150\n")
    script = (
        "from mdflow.training.fit import trainer; trainer.REPORT_EVERY_S = 0.02; "
        "from mdflow.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "train", folder, "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        next(line for line in process.stdout if line.startswith("Epoch"))
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (folder / "nep.txt").exists()
    assert "Resuming after epoch" in mdflow("train", folder)
    resumed = (folder / "nep.txt").read_bytes()
    assert "Resuming" not in mdflow("train", folder)
    assert (folder / "nep.txt").read_bytes() == resumed


def with_system(frame, **changes):
    return replace(frame, system=replace(frame.system, **changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: with_system(f, numbers=f.system.numbers + 1), "no parameters for F"),
        (lambda f: with_system(f, positions=0 * f.system.positions), "are in one place"),
        (lambda f: with_system(f, cell=f.system.cell / 100), "too small or too skewed"),
        (lambda f: with_system(f, cell=f.system.cell * [1, 1, 0]), "no volume"),
    ],
)
def test_a_frame_that_cannot_be_used_is_named(mdflow, folder, spoil, message):
    first, second = toy_frames()[:2]
    write_dataset(folder / "train.xyz", [first, spoil(second)])
    write_nep(folder / "toy.txt", toy_model())
    for arguments in (["train", folder], ["validate", folder / "toy.txt", folder / "train.xyz"]):
        error = mdflow(*arguments, status=2)
        assert "train.xyz, line 35: in frame 2, " in error and message in error
    assert not (folder / "nep.txt").exists()


@pytest.mark.parametrize("name", ["nep.in", "train.xyz"])
def test_a_missing_file_is_named(mdflow, folder, name):
    (folder / name).unlink()
    assert f"{name}: cannot read the file" in mdflow("train", folder, status=2)


def test_validate_reports_known_errors(mdflow, tmp_path):
    frames = [
        replace(f, forces=f.forces + 0.004 * (f.system.numbers[:, None] == 8), virial=None)
        for f in shifted(toy_frames(), {8: 0.1, 12: 0.1, 28: 0.1})
    ]
    shear = 0.006 * len(frames[0].system) * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    frames[0] = replace(frames[0], virial=toy_frames()[0].virial + shear)
    data = tmp_path / "<b>$x_$ & co.xyz"
    write_dataset(data, frames)
    write_nep(tmp_path / "nep.txt", toy_model())
    found = json.loads(mdflow("validate", "nep.txt", data, "--json", "--out", "a/b"))
    np.testing.assert_allclose(list(found.values())[:3], [100, 4 / 2**0.5, 6 / 6**0.5], atol=0.01)
    by_element = found["force_rmse_by_element_meV_A"]
    assert by_element == pytest.approx({"Mg": 0, "Ni": 0, "O": 4}, abs=0.02)
    assert "mostly a constant -100 meV/atom" in found["warnings"][0]
    page = (tmp_path / found["page"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;$x_$ &amp; co.xyz" in page and "<b>" not in page
    assert "<td>2.83</td>" in page and "data:image/png;base64" in page
    assert (tmp_path / "a/b/parity.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("name", "data", "published"),
    [
        ("pbte", "train.xyz", [0.41, 39.9, None]),
        ("zro2", "train.xyz", [0.90, 90.6, 10.2]),
        ("zro2", "test.xyz", [0.84, 90.7, 10.5]),
        ("ga2o3", "test.xyz", [0.30, 52.6, 9.3]),
    ],
)
def test_validate_gives_the_published_models_errors(mdflow, reference_data, name, data, published):
    folder = reference_data / name
    found = json.loads(mdflow("validate", folder / "nep.txt", folder / data, "--json"))
    keys = ("energy_rmse_meV_atom", "force_rmse_meV_A", "virial_rmse_meV_atom")
    for key, error in zip(keys, published, strict=True):
        assert found[key] == (error and pytest.approx(error, rel=0.03))
