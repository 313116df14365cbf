"""Time mdflow's CPU engine beside each peer that is installed, and print Markdown tables.

    python benchmarks/speed.py [DATA] [--part PART]... [--quick]

DATA is the folder of published potentials. Without it the shipped J14 potential stands in for
them. Run this on an idle machine.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from timing import fitting, machine, md, start, threads, where
from timing.bench import Bench

PARTS = {
    "start": start.report,
    "models": md.report_models,
    "sizes": md.report_sizes,
    "replicas": md.report_replicas,
    "threads": threads.report,
    "profile": where.report,
    "training": fitting.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=os.devnull)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this")
    parser.add_argument("--quick", action="store_true", help="a miniature, too short to quote")
    arguments = parser.parse_args()
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data.resolve(), Path(scratch), arguments.quick)
        machine.describe()
        for part in arguments.part or PARTS:
            PARTS[part](bench)
    print(f"\nThis took {time.perf_counter() - began:.0f} s.")


if __name__ == "__main__":
    main()
