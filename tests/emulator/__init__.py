"""Run the CUDA backend with no GPU, by interpreting the very PTX that a card would be given.

Each launch is checked for races, divergent warp operations, reads of unwritten memory and stray
accesses, and its memory traffic is counted. It says nothing about time.
"""

from emulator.arrays import FakeCuPy
from emulator.driver import EmulatedGpu, FakeDriver, emulated_backend
from emulator.faults import Divergence, KernelFault, Race, StrayAccess, Unsupported, UnwrittenRead
from emulator.kernel import Counts, kernel_name

__all__ = [
    "Counts",
    "Divergence",
    "EmulatedGpu",
    "FakeCuPy",
    "FakeDriver",
    "KernelFault",
    "Race",
    "StrayAccess",
    "Unsupported",
    "UnwrittenRead",
    "emulated_backend",
    "kernel_name",
]
