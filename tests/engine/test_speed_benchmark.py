"""A miniature of `make bench`. It checks what is reported, and never how fast anything is."""

import os
import re
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from mdflow.engine.cpu.native import Arguments, Call
from mdflow.jit import device

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_every_part_reports(tmp_path):
    gpumd = tmp_path / "gpumd"
    gpumd.write_text('#!/bin/sh\ngrep -s hnemd run.in && echo "Speed of this run = 2e+06 atom"\n')
    gpumd.chmod(0o700)
    said = subprocess.run(
        [sys.executable, BENCHMARKS / "speed.py", "--quick"],
        env=os.environ | {"MDFLOW_GPUMD": str(gpumd)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    assert len(re.findall("^### ", said, re.MULTILINE)) == 8
    assert "1 thread over calorine" in said and "| 2.00e6 (2.00e6 to 2.00e6) |" in said
    assert not re.search(r"\b(nan|inf)\b", said)
    *shares, whole = map(float, re.findall(r"\| ([\d.]+)% \|", said))
    assert whole == 100 and 95 < sum(shares) < 101


def test_operations_and_bytes_are_counted_exactly(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from timing.counting import counting_copy

    @device
    def scale_and_shift(arguments, worker, first, count):
        values = arguments.values
        for index in range(count):
            values[index] = 3.5 * values[index] + 1

    values, totals = np.zeros(300), np.zeros(2, np.int64)
    call = Call(scale_and_shift, Arguments(namedtuple("Held", "values")(values)))
    call.addresses = (counting_copy(call.function, call.arguments.kind, totals), call.addresses[1])
    call(0, 0, 100)
    fewer = totals.copy()
    call(0, 0, 300)
    assert list(totals - 2 * fewer) == [2 * 200, 16 * 200]
    assert (values[0], values[-1]) == (4.5, 1)


@pytest.mark.parametrize(("what", "steps"), [("single", ["2", "4"]), ("multiple", ["1", "3"])])
def test_longer_steps_conserve_energy_less_well(what, steps):
    command = [sys.executable, BENCHMARKS / "time_step.py", what, "--ps", "0.8", "--steps", *steps]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    shorter, longer = (float(row.split("|")[3]) for row in said.splitlines()[-2:])
    assert 0 < shorter < longer < 0.5
