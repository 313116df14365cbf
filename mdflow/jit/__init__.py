"""What lets one source compile to CPU vectors and to CUDA threads.

Loops and branches are `@device` functions, which Numba compiles for either target. Arithmetic is
in `@traced` functions: NumPy-style Python that runs once, at compile time, to emit instructions.
"""

from mdflow.jit.device import device
from mdflow.jit.tracing import traced

__all__ = ["device", "traced"]
