"""A results folder that holds damaged files, or files that are not mdflow's."""

import json
import random
import shutil
from dataclasses import asdict, is_dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from studies import plan, rows, run_here, samples

from mdflow.core.errors import InputError
from mdflow.store import hdf5
from mdflow.store.checkpoint import read_checkpoint
from mdflow.store.imported import read_imported, write_imported
from mdflow.store.record import NOTHING_RECORDED, is_damaged, read_record, recorded_steps
from mdflow.workflow.scheduler.status import describe_study

STORED = Path(__file__).parents[1]
RELEASED_RUN = STORED / "stored_release/results/runs/MgNiO2_300K_6562f36207d2/a1r1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("finished"))


def zeroed(data, start, size):
    return data[:start] + bytes(len(data[start : start + size])) + data[start + size :]


def accidents(data, count):
    """Seeded truncations and zeroed blocks, spread over the whole file."""
    chance = random.Random(0)
    for part in range(count):
        start = int((part + chance.random()) * len(data) / count)
        size = chance.choice([0, 1, 24, 512, 4096])
        if (damaged := zeroed(data, start, size) if size else data[:start]) != data:
            yield damaged


def contents(stored):
    def plain(value):
        return asdict(value) if is_dataclass(value) else [str(value.dtype), value.tolist()]

    return json.dumps(stored, default=plain)


@pytest.mark.parametrize("is_released", [False, True])
def test_damage_anywhere_in_a_result_is_found_or_harmless(finished, tmp_path, is_released):
    sound = (RELEASED_RUN if is_released else next(finished.glob("runs/*/*"))) / "result.h5"
    data, expected = sound.read_bytes(), contents(read_record(sound, 10**9))
    heap, first_chunk_size = data.index(b"GCOL"), data.index(b"TREE\x01") + 24
    known = [zeroed(data, len(data) - 24, 24), zeroed(data, heap + 16, 16), zeroed(data, 0, 512)]
    known.append(zeroed(data, first_chunk_size, 4))
    for number, damaged in enumerate([*known, *accidents(data, 150)]):
        path = tmp_path / f"{number}.h5"
        path.write_bytes(damaged)
        if is_damaged(path):
            assert recorded_steps(path) == NOTHING_RECORDED
        else:
            assert is_released or damaged == data
            assert contents(read_record(path, 10**9)) == expected


def test_a_chunk_that_is_zeroed_with_its_checksum_is_found_without_a_seal(tmp_path):
    with h5py.File(RELEASED_RUN / "result.h5") as file:
        chunk = file["production/heat_current"].id.get_chunk_info(0)
    data = zeroed((RELEASED_RUN / "result.h5").read_bytes(), chunk.byte_offset, chunk.size)
    (tmp_path / "result.h5").write_bytes(data)
    assert is_damaged(tmp_path / "result.h5")


def test_no_sound_file_of_an_earlier_release_is_taken_for_damaged():
    paths = list(STORED.glob("stored_*/results/runs/*/*/result.h5"))
    assert len(paths) > 10 and not any(map(is_damaged, paths))


def test_a_long_series_without_a_seal_may_hold_true_zeros(tmp_path):
    current = np.zeros((20_000, 3, 3))
    current[:, 1] = 1
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.attrs["format_version"] = 1
        hdf5.store(file, "production", {"heat_current": current})
    with hdf5.reading(tmp_path / "old.h5") as file:
        assert np.array_equal(hdf5.load(file, "production")["heat_current"], current)


def test_damage_anywhere_in_a_checkpoint_is_found_or_harmless(finished, tmp_path):
    data, path = next(finished.glob("runs/*/*/checkpoint.npz")).read_bytes(), "checkpoint.npz"
    (tmp_path / path).write_bytes(data)
    expected = contents(read_checkpoint(tmp_path, print))
    # The directory's checksum and sizes of one array, which np.load then takes for empty.
    emptied = zeroed(data, data.rindex(b"engine/velocities") - 30, 12)
    for damaged in [emptied, *accidents(data, 200)]:
        (tmp_path / path).write_bytes(damaged)
        said = []
        state = read_checkpoint(tmp_path, said.append)
        assert contents(state) == expected if state else "is damaged" in said[0]


def test_a_damaged_result_is_named_and_made_again_from_its_checkpoint(finished, tmp_path, capsys):
    out = Path(shutil.copytree(finished.parent, tmp_path / "study")) / "results"
    (path,) = out.glob("runs/*/*/result.h5")
    damaged = zeroed(path.read_bytes(), path.stat().st_size - 200, 200)
    path.write_bytes(damaged)
    assert f"{path} is damaged" in describe_study(out) and "1 damaged" in describe_study(out)
    (row,) = rows(out)
    assert not row.kappa_W_mK and "a1r1/result.h5 is damaged" in " ".join(row.warnings)
    assert samples(run_here(out.parent)) == samples(finished)
    assert f"{path} is damaged" in capsys.readouterr().out
    assert read_record(path, 200).segments[-1]["first_step"] == 400
    assert path.with_suffix(".damaged").read_bytes() == damaged


def test_a_launch_loses_no_file_that_has_one_of_its_names(tmp_path, capsys):
    out = tmp_path / "results"
    (out / "jobs").mkdir(parents=True)
    needed = ["plan.json", "jobs/slurm.json", "jobs/tabulate.log"]
    free = ["kappa.csv", "jobs/paper.reviewed", "jobs/cell.sized"]
    for name in needed + free:
        (out / name).write_text(json.dumps([name]))
    with pytest.raises(InputError, match=r"plan\.json: the file is damaged, or is not mdflow's"):
        describe_study(out)
    for _ in range(2):
        plan(tmp_path, target_error=0.1, max_production_ps=1)
    assert sorted(json.loads(p.read_text())[0] for p in out.rglob("*.kept-*")) == sorted(needed)
    assert [json.loads((out / name).read_text())[0] for name in free] == free
    assert capsys.readouterr().out.count("was renamed") == len(needed)


def test_an_import_removes_only_its_own_points(tmp_path):
    out = Path(shutil.copytree(STORED / "stored_format_1_methods/imported", tmp_path / "out"))
    (out / "imported/point-of-mine.h5").write_text("mine")
    write_imported(out, list(read_imported(out)[0]), [])
    own, mine = sorted((out / "imported").iterdir())
    assert mine.read_text() == "mine"
    own.write_bytes(own.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{own.name}: the file is missing or damaged"):
        list(read_imported(out)[0])
