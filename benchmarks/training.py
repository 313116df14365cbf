"""The trainer's accuracy, its time beside torchnep's, and how it scales. One thread each.

    python benchmarks/training.py accuracy|peer|scaling DATA

DATA holds the published sets pbte/ and zro2/. `peer` needs torchnep 1.0.7 to be importable.
Times are CPU seconds; all but an epoch's are of whole processes, start-up and reading included.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.core.formats.nep_file import read_nep
from mdflow.engine import select_backend
from mdflow.training.data.dataset import read_dataset, write_dataset
from mdflow.training.validation import compare

PBTE = "type 2 Te Pb\ncutoff 8 4\nn_max 6 6\nbasis_size 6 6\nl_max 4 2 0\nneuron 30\n"
TORCHNEP = (
    "from torchnep import train_nep; "
    "train_nep('nep.in', 'train.xyz', device='cpu', use_compile=False, run_seed=1)"
)
TIMED = (
    "import pathlib, time; from mdflow.training.train_and_validate import train_folder; "
    "train_folder(pathlib.Path(), 'cpu', 1, 1, lambda line: print(time.process_time(), line))"
)


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def run(folder: Path, *arguments: str, **environment: str) -> Cost:
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | one_thread | environment,
            stdout=log,
            stderr=log,
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log.txt").read_text())
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def prepare(folder: Path, keys: str, data: Path) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "nep.in").write_text(keys)
    shutil.copyfile(data, folder / "train.xyz")
    return folder


def train(folder: Path, seed: int = 1, **environment: str) -> Cost:
    command = f"-m mdflow train . --device cpu --threads 1 --seed {seed}"
    return run(folder, *command.split(), **environment)


def errors(nep: Path, data: Path) -> np.ndarray:
    found = compare(read_nep(nep), read_dataset(data), select_backend("cpu", 1)).errors()
    return np.array([error for error in found.values() if error is not None])


def show(rmse: np.ndarray) -> str:
    return " / ".join(f"{error:.2f}" for error in rmse)


def accuracy(data: Path, scratch: Path) -> None:
    """The published nep.in as it is. The test frames are not even in the folder."""
    for name, judged_on, seeds in (("pbte", "train.xyz", [1]), ("zro2", "test.xyz", [1, 2, 3])):
        source = data / name
        print(
            f"{name} {judged_on}, published: {show(errors(source / 'nep.txt', source / judged_on))}"
        )
        folder = prepare(scratch / name, (source / "nep.in").read_text(), source / "train.xyz")
        for seed in seeds:
            seconds = train(folder, seed).seconds
            rmse = errors(folder / "nep.txt", source / judged_on)
            print(f"  seed {seed}: {show(rmse)} in {seconds:.0f} s", flush=True)


def peer(data: Path, scratch: Path) -> None:
    frames = data / "pbte" / "train.xyz"
    theirs = prepare(scratch / "torchnep", PBTE + "batch 4\nstage2 1\nepoch 350\n", frames)
    their_seconds = run(theirs, "-c", TORCHNEP).seconds
    target = errors(theirs / "nep_best.txt", frames)
    print(f"torchnep: {show(target)} in {their_seconds:.1f} s", flush=True)
    for epochs in (10, 20, 40, 80, 160, 320):
        ours = prepare(scratch / "mdflow", PBTE + f"epoch {epochs}\n", frames)
        train(ours)
        if ((rmse := errors(ours / "nep.txt", frames)) <= target).all():
            break
    else:
        sys.exit(f"mdflow did not reach those errors: {show(rmse)}")
    for label in ("compiling included", "compiled already"):
        seconds = train(ours, MDFLOW_CACHE_DIR=str(scratch / "cache")).seconds
        ratio = their_seconds / seconds
        print(f"mdflow, {epochs} epochs, {label}: {show(rmse)} in {seconds:.1f} s, 1/{ratio:.1f}")


def scaling(data: Path, scratch: Path) -> None:
    """Rattled copies of the frames, in batches of one size."""
    frames, rng = read_dataset(data / "pbte" / "train.xyz"), np.random.default_rng(0)
    train(prepare(scratch / "warm", PBTE + "epoch 1\n", data / "pbte" / "train.xyz"))
    for copies, memory_mb in ((2, 1000), (20, 1000), (20, 30)):
        many = []
        for frame in frames * copies:
            moved = frame.system.positions + 0.01 * rng.standard_normal(frame.forces.shape)
            many.append(replace(frame, system=replace(frame.system, positions=moved)))
        write_dataset(scratch / "many.xyz", many)
        keys = PBTE + f"epoch 20\nbatch_atoms 500\nmemory_mb {memory_mb}\n"
        folder = prepare(scratch / "run", keys, scratch / "many.xyz")
        peak_mb = run(folder, "-c", TIMED).peak_mb
        lines = [line.split() for line in (folder / "log.txt").read_text().splitlines()]
        clock = {words[1]: float(words[0]) for words in lines}
        print(
            f"{len(many)} frames, memory_mb {memory_mb}: {clock['Training']:.1f} s to start, "
            f"{(clock['Trained:'] - clock['Training']) / 20:.4f} s an epoch, peak {peak_mb:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, peer, scaling)}
    if len(sys.argv) != 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        parts[sys.argv[1]](Path(sys.argv[2]).resolve(), Path(temporary))
