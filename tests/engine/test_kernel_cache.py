import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from mdflow.engine.nep.streams import pairs as streams
from mdflow.engine.nep.tiles import radial as tiles
from mdflow.engine.nep.tiles.passes import on_tile

TESTS = Path(__file__).parents[1]
COUNT_COMPILATIONS = """
import json, numba.core.event
with numba.core.event.install_recorder("numba:compile") as compiled:
    answer = work()
print(json.dumps([answer, len(compiled.buffer)]))
"""
SMALL_KERNEL = """
import numpy as np
from mdflow.engine import select_backend
from mdflow.jit import device

def adder(amount):
    @device
    def add(replica, item, worker, values):
        values[item] += amount
    return add

def work():
    values = np.zeros(2)
    for amount in AMOUNTS:
        select_backend("cpu", 1).bind(adder(amount), 1, 2, values)()
    return values[0]
"""
WHOLE_RUN = """
from engine_checks import run
from models import rock_salt, toy_model
from mdflow.core.protocol import *
from mdflow.engine import select_backend

def work():
    heat, squeeze = Thermostat("bussi", 300, 50), Barostat("stochastic", (0,), (150,), 500)
    stage = Stage(3, 1, heat, squeeze, new_velocities_K=300, driving_force_per_A=(0, 1e-3, 0))
    (result,) = run([rock_salt()], toy_model(), Protocol((stage,)), select_backend("cpu", 1))
    return result.final.positions.sum()
"""


def start(program, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", program + COUNT_COMPILATIONS],
        env=os.environ | environment,
        cwd=TESTS,
        stdout=subprocess.PIPE,
    )


def outcome(process):
    """The answer, and whether anything was compiled."""
    answer, compilations = json.loads(process.communicate()[0])
    return answer, compilations > 0


def small(folder, *amounts):
    return start(f"AMOUNTS = {amounts}" + SMALL_KERNEL, MDFLOW_CACHE_DIR=str(folder))


def test_a_second_start_compiles_nothing():
    answer, _ = outcome(start(WHOLE_RUN))
    assert outcome(start(WHOLE_RUN)) == (answer, False)


def test_jobs_share_a_folder_and_damage_is_only_a_miss(tmp_path):
    jobs = [small(tmp_path, amount) for amount in (1, 1, 10)]
    assert [outcome(job)[0] for job in jobs] == [1, 1, 10]
    assert outcome(small(tmp_path, 1, 10)) == (11, False)
    files = list(tmp_path.iterdir())
    assert len(files) == 3  # One is the loop that runs kernels.
    files[0].write_bytes(files[0].read_bytes()[:-100])
    assert outcome(small(tmp_path, 1, 10)) == (11, True)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(small(tmp_path / "file" / "cache", 5)) == (5, True)


def test_an_edit_in_any_folder_of_the_package_is_never_run_stale(tmp_path):
    shutil.copytree(TESTS.parent / "mdflow", tmp_path / "mdflow")
    module = tmp_path / "mdflow" / "engine" / "new" / "deep.py"
    module.parent.mkdir()
    program = SMALL_KERNEL.replace("+= amount", "+= deep.AMOUNT").replace("AMOUNTS", "[0]")
    places = {"PYTHONPATH": str(tmp_path), "MDFLOW_CACHE_DIR": str(tmp_path / "cache")}
    for amount in (1, 20):
        module.write_text(f"AMOUNT = {amount}")
        ran = start("from mdflow.engine.new import deep" + program, **places)
        assert outcome(ran) == (amount, True)


def test_kernels_made_from_namesakes_in_two_modules_are_kept_apart():
    assert tiles.measure_pairs.__name__ == streams.measure_pairs.__name__
    made = [on_tile(module.measure_pairs).__qualname__ for module in (tiles, streams)]
    assert made[0] != made[1]
