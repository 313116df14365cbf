"""Miniature studies, and ways to run and watch them."""

import csv
import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import psutil
from models import toy_model

from mdflow.core.formats.nep_file import write_nep
from mdflow.study.study_file import read_study
from mdflow.workflow.jobs.md_job import run_md_job
from mdflow.workflow.results.table import analyse_folder
from mdflow.workflow.scheduler.controller import Controller
from mdflow.workflow.scheduler.site import Machine, Site

ROOT = Path(__file__).parents[2]
MDFLOW, SNAKEMAKE = [sys.executable, "-m", "mdflow"], [sys.executable, "-m", "snakemake"]
MINIATURE = {
    "potential": "nep.txt",
    "supercell": [2, 2, 2],
    "materials": {"Mixed": "(Mg,Ni)O"},
    "temperatures_K": [300],
    "arrangements": 1,
    "equilibration_ps": 0.2,
    "production_ps": 0.4,
}
CPU, GPU = (Machine(Site(), False, gpu, 1, 0, 0) for gpu in (False, True))


def write_study(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "nep.txt").exists():
        write_nep(folder / "nep.txt", toy_model())
    lines = [
        f"{k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in (MINIATURE | changes).items()
    ]
    (folder / "study.yaml").write_text("".join(lines), encoding="utf-8")
    return folder / "study.yaml"


def plan(folder, machine=CPU, dry_run=False, **changes):
    """A started controller that has let go of `folder/results`."""
    study = read_study(write_study(folder, **changes))
    controller = Controller(folder / "results", machine, *study, dry_run)
    controller.start()
    controller.release()
    return controller


def run_here(folder, machine=CPU, **changes):
    """Every job in this process, which spares Snakemake's start. Returns the results folder."""
    while (controller := plan(folder, machine, **changes)).jobs:
        for job in controller.jobs.values():
            run_md_job(controller.out, job, 1)
    return controller.out


def rows(out):
    """The analysis of each row, without the cost of a report."""
    return analyse_folder(out).points


def samples(out):
    """Every stored sample and last frame, as bytes."""
    found = {}
    for path in sorted(out.glob("runs/*/*/result.h5")):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            arrays = {n: file[n][()].tobytes() for n in names if isinstance(file[n], h5py.Dataset)}
        found[str(path.relative_to(out))] = arrays, path.with_name("last_frame.xyz").read_bytes()
    assert found
    return found


def table(out):
    return list(csv.DictReader((out / "kappa.csv").read_text("utf-8").splitlines()))


def call(command, cwd, status=0, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900, **options)
    said = done.stdout + done.stderr
    assert done.returncode == status, said
    assert "Traceback" not in said, said
    return said


@contextmanager
def started(command, cwd, **options):
    """A process whose output goes to `cwd/said.txt`, and which does not outlive the block."""
    with (cwd / "said.txt").open("a") as said:
        process = subprocess.Popen(command, cwd=cwd, stdout=said, stderr=said, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def saved_step(out):
    return sum(json.loads(p.read_text())["saved_step"] for p in out.glob("runs/*/*/progress.json"))


def processes_in(folder):
    """Every process but this one that works in the folder or below it."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_inside = Path(process.cwd()).is_relative_to(folder)
            found += [process] if is_inside and process != psutil.Process() else []
    return found


def md_processes(out):
    """The MD jobs that are working in this results folder."""
    found = []
    for process in processes_in(out):
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[2:5] == ["mdflow", "job", "md"] else []
    return found


def said_in(folder):
    """The output of all that was `started` there."""
    return (folder / "said.txt").read_text()
