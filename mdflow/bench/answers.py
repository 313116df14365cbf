"""Compare a device with the float64 answers that ship beside the j14 potential."""

import numpy as np

from mdflow.core.formats.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System
from mdflow.engine import Backend
from mdflow.engine.cross_check import disagreement, static_answers

FOLDER = shipped_folder("potentials") / "j14"
ANSWERS_FILE = FOLDER / "answers.npz"
"""From benchmarks/j14_answers.py. Each array's first axis is the frame."""


def fault_on_shipped_answers(backend: Backend, family: str) -> str:
    """Words that complete 'because ...', or "" if the device agrees."""
    with np.load(ANSWERS_FILE) as stored:
        systems = list(map(System, stored["numbers"], stored["positions"], stored["cells"]))
        found = static_answers(read_nep(FOLDER / "nep.txt"), systems, backend, family)
        return disagreement(found, stored)
