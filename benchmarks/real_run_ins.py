"""How many real `run.in` files with one plain NEP `mdflow md` accepts, and whether they run.

    python benchmarks/real_run_ins.py GPUMD/examples GPUMD/tests GPUMD-Tutorials [--run]

The folders are in checkouts of github.com/brucefan1983/GPUMD and GPUMD-Tutorials.
A file is accepted if it passes every check at its full length. Where its structure or potential is
not in the checkout, it is checked against a stand-in. With --run, each that has all its inputs is
also run on a CPU, with a few steps in each run. That takes some minutes, mostly to compile.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.structure_checks import check_system
from mdflow.core.system import System
from mdflow.gpumd.formats.commands import read_commands
from mdflow.gpumd.formats.run_in import potential_named, read_run_in
from mdflow.gpumd.replay.native_run import run_folder

SHORTENED = {"run": (0, 4), "dump_thermo": (0, 2), "minimize": (2, 10)}
"""For each keyword, which of its values is cut, and to what."""
_SITES = np.indices((4, 4, 4)).reshape(3, -1).T
STAND_IN = System(np.full(64, 14), 9.0 * _SITES, 36 * np.eye(3), groups=_SITES[:, :1])


def plain_nep_of(run_in: Path) -> Path | None:
    """Told by the file's first word, or by its name if it is missing."""
    lines = [each for each in read_commands(run_in, None) if each.keyword == "potential"]
    paths = {potential_named(line).resolve() for line in lines}
    if len(paths) != 1:
        return None
    (path,) = paths
    if not path.exists():
        return path if "nep" in path.name.lower() else None
    return path if re.match(r"\s*nep\d?(_zbl)?\s", path.read_text()[:100]) else None


def write_script(run_in: Path, folder: Path, cuts: dict[str, tuple[int, int]]) -> None:
    lines = {}
    for command in read_commands(run_in, None):
        words = list(command.words)
        if command.keyword == "potential":
            words[0] = "nep.txt"
        if command.keyword in cuts:
            index, most = cuts[command.keyword]
            words[index] = str(min(int(words[index]), most))
        lines[command.line] = " ".join([command.keyword, *words])
    (folder / "run.in").write_text("\n".join(lines.get(n + 1, "") for n in range(max(lines))))


def verdict(run_in: Path, potential: Path, folder: Path, runs: bool) -> tuple[str, str]:
    """What became of the file, and why. `folder` is an empty one to work in."""
    model = run_in.with_name("model.xyz")
    missing = [path.name for path in (model, potential) if not path.exists()]
    for path in {model, *run_in.parent.glob("*.in")} - {run_in}:
        (folder / path.name).symlink_to(path.resolve())
    (folder / "nep.txt").symlink_to(potential if potential.exists() else run_in.resolve())
    write_script(run_in, folder, {})
    try:
        system = read_frame(model).system if model.exists() else STAND_IN
        read_run_in(folder / "run.in", system)
        check_system(system)
        if potential.exists():
            read_nep(potential)
    except MdflowError as error:
        return "refused", str(error).removeprefix(f"{folder}/").split(". ")[0]
    if missing or not runs:
        return "accepted", f"lacks {' and '.join(missing)}" if missing else ""
    write_script(run_in, folder, SHORTENED)
    said: list[str] = []
    try:
        run_folder(folder, "cpu", 1, 1, said.append)
    except MdflowError as error:
        return "failed", str(error)
    doubts = [line for line in said if line.startswith("Warning") or "cancels" in line]
    return "ran", " ".join([said[-1].removesuffix(f" in {folder}."), *doubts])


def survey(folders: list[Path], runs: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for root in folders:
        for run_in in sorted(root.rglob("run.in")):
            if potential := plain_nep_of(run_in):
                with tempfile.TemporaryDirectory() as scratch:
                    outcome, reason = verdict(run_in, potential, Path(scratch), runs)
                counts[outcome] += 1
                name = run_in.parent.relative_to(root.parent)
                print(f"{outcome:9}{name}  {reason}".rstrip(), flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--run", action="store_true")
    options = parser.parse_args()
    counts = survey(options.folders, options.run)
    print(f"{counts.total() - counts['refused']} of {counts.total()} are accepted.")
    if options.run:
        print(f"{counts['ran']} of the {counts['ran'] + counts['failed']} with all inputs ran.")


if __name__ == "__main__":
    main()
