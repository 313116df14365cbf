"""Time to plan studies of many MD jobs, by `snakemake --dry-run`, start-up included."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from models import toy_model  # noqa: E402

from mdflow.core.formats.nep_file import write_nep  # noqa: E402

REPLICAS = 10


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def plan(folder: Path, jobs: int) -> tuple[float, float]:
    """Wall and CPU seconds."""
    (folder / "study.yaml").write_text(
        "potential: nep.txt\nmaterials: {A: (MgNi)O2}\narrangements: 1\n"
        f"replicas: {REPLICAS}\ntemperatures_K: {list(range(300, 300 + jobs // REPLICAS))}\n"
    )
    command = [sys.executable, "-m", "snakemake", "--profile", ROOT / "cluster/slurm", "--dry-run"]
    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode or f"MD jobs: {jobs}." not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - wall, cpu_seconds() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1000, 10_000])
    first = None
    with tempfile.TemporaryDirectory() as folder:
        write_nep(Path(folder, "nep.txt"), toy_model())
        for jobs in parser.parse_args().jobs:
            wall, cpu = plan(Path(folder), jobs)
            first = first or wall
            print(
                f"{jobs} MD jobs: {wall:.1f} s ({cpu:.1f} s of CPU), {wall / first:.1f}x the first"
            )


if __name__ == "__main__":
    main()
