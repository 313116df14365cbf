"""Time GPUMD on the same HNEMD run."""

import re
import tempfile
import time
from dataclasses import replace
from math import inf
from pathlib import Path

from mdflow.bench.cases import SAMPLE_STEPS, Case, hnemd
from mdflow.core.errors import InputError, MdflowError
from mdflow.gpumd.driver.binary import LOG, Binary, find_binary
from mdflow.gpumd.driver.segment_inputs import write_inputs


def find_gpumd() -> Binary | None:
    try:
        return find_binary()
    except InputError:
        return None


def reported_speed(binary: Binary, case: Case, steps: int, patience_s: float = inf) -> float:
    """Atom-steps a second as GPUMD gives them, without its start. The atoms need velocities."""
    deadline = time.monotonic() + patience_s
    with tempfile.TemporaryDirectory() as scratch:
        folder, stage = Path(scratch), replace(hnemd(case, steps), new_velocities_K=None)
        write_inputs(folder, case.system, case.model, stage, [steps])
        # Writing the last frame would count against GPUMD in a run this short.
        script = folder / "run.in"
        script.write_text(re.sub(r"dump_restart .*\n", "", script.read_text()))
        if not binary.run(folder, lambda: time.monotonic() > deadline):
            raise MdflowError(f"it did not finish {steps} steps in {patience_s:.0f} s")
        said = (folder / LOG).read_text(errors="replace")
    if not (found := re.search(r"Speed of this run = ([1-9][\d.e+]*)", said)):
        raise MdflowError(f"{binary.description}, did not report its speed")
    return float(found[1])


def gpumd_speed(binary: Binary, case: Case, seconds: float, patience_s: float) -> float:
    """From a run of about this long, which a short one sizes. Each is stopped after patience_s."""
    probed = reported_speed(binary, case, SAMPLE_STEPS, patience_s)
    samples = int(probed * seconds / len(case.system) / SAMPLE_STEPS)
    if samples < 2:
        return probed
    return reported_speed(binary, case, samples * SAMPLE_STEPS, patience_s)
