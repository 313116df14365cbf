"""The time of a training epoch, beside torchnep's on the same frames, model and batches."""

from importlib.util import find_spec

import training

from mdflow.core.shipped import shipped_folder
from mdflow.training.data.dataset import read_dataset, write_dataset
from timing.bench import Bench, ratio, speed, table

_J14 = "type 6 O Mg Co Ni Cu Zn\ncutoff 5 3.6\nn_max 4 4\nbasis_size 8 8\nl_max 4 2 0\nneuron 30\n"


def report(bench: Bench) -> None:
    name, keys, source = "PbTe", training.PBTE, bench.data / "pbte" / "train.xyz"
    if bench.quick or not source.is_file():
        name, keys, source = "J14", _J14, shipped_folder("potentials") / "j14" / "train.xyz.xz"
    frames = read_dataset(source)[: 8 if bench.quick else 25]
    write_dataset(bench.scratch / "frames.xyz", frames)
    atoms = sum(len(frame.system) for frame in frames)
    launched = iter(range(1000))

    def seconds(program: str, epochs: int) -> float:
        folder = bench.scratch / f"training-{next(launched)}"
        training.prepare(folder, f"{keys}batch 4\nepoch {epochs}\n", bench.scratch / "frames.xyz")
        if program == "torchnep":
            return training.run(folder, "-c", training.TORCHNEP).seconds
        training.run(folder, "-c", training.TIMED)
        lines = [line.split() for line in (folder / "log.txt").read_text().splitlines()]
        clock = {words[1]: float(words[0]) for words in lines}
        return clock["Trained:"] - clock["Training"]

    epochs = 2 if bench.quick else 40
    seconds("mdflow", 1)  # Compiles.
    timers = {"mdflow": lambda: seconds("mdflow", epochs) / (epochs * atoms)}
    if find_spec("torchnep"):
        timers["torchnep"] = lambda: (seconds("torchnep", 9) - seconds("torchnep", 1)) / (8 * atoms)
    times = bench.race(timers, rounds=3)
    row = {"Data": f"{name}, {atoms} atoms"} | {key: speed(each) for key, each in times.items()}
    if "torchnep" in times:
        row["mdflow over torchnep"] = ratio(times["torchnep"], times["mdflow"])
    note = (
        "Atoms trained on in a CPU second, in batches of four frames on one thread, once started."
    )
    table("Training", note, [row])
