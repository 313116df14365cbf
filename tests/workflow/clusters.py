"""Ways to watch a real SLURM, and to disturb the one that .ci/slurm starts."""

import os
import re
import socket
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from mdflow.core.errors import MdflowError
from mdflow.workflow.scheduler.takeover import stored_slurm_name
from mdflow.workflow.slurm.commands import call, listed_jobs


@cache
def is_this_machine():
    """Whether SLURM answers, and runs every job here, where its files and processes can be seen."""
    with suppress(MdflowError):
        hosts = call("sinfo", "--all", "--noheader", "--format=%n").split()
        return {host.split(".")[0] for host in hosts} == {socket.gethostname().split(".")[0]}
    return False


def is_own_cluster():
    return os.environ.get("SLURM_CONF") == f"{os.environ.get('MDFLOW_TEST_CLUSTER')}/slurm.conf"


def own_cluster_folder():
    assert is_own_cluster(), "any other cluster is not ours to disturb"
    return Path(os.environ["MDFLOW_TEST_CLUSTER"])


def jobs(folder):
    """SLURM's own records of this study's jobs, oldest first."""
    name, lines = stored_slurm_name(folder / "results"), []
    for number in sorted(listed_jobs(name), key=int) if name else ():
        with suppress(MdflowError):  # It has just been forgotten.
            lines.append(call("scontrol", "--all", "--oneliner", "show", "job", number))
    return [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]


def preempt():
    """Take the whole node for a moment, with a job of a higher QOS."""
    own_cluster_folder()
    call("sbatch", "--qos=urgent", "--exclusive", "--output=/dev/null", "--chdir=/", "--wrap=true")


@contextmanager
def drained(partition):
    own_cluster_folder()
    call("scontrol", "update", f"partition={partition}", "state=drain")
    try:
        yield
    finally:
        call("scontrol", "update", f"partition={partition}", "state=up")


@contextmanager
def forgetting_after(seconds):
    path = own_cluster_folder() / "slurm.conf"
    usual = path.read_text()
    try:
        path.write_text(re.sub(r"MinJobAge=\d+", f"MinJobAge={seconds}", usual))
        call("scontrol", "reconfigure")
        yield
    finally:
        path.write_text(usual)
        call("scontrol", "reconfigure")
