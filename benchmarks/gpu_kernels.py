"""Print what each CUDA kernel needs of a card, and which variants that rules out. Needs no GPU.

    python benchmarks/gpu_kernels.py [NEP] [--capability 9.0]

The kernels are compiled just as for a real card, and never run.
"""

import argparse
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Barostat, Baths, Correlation, MovedGroup, Profile, Protocol, Stage
from mdflow.core.system import System
from mdflow.engine import ForceField, Simulation
from mdflow.engine.cuda import tuner
from mdflow.engine.cuda.backend import CudaBackend
from mdflow.engine.cuda.compiler import Capability, Compiled, compile_kernel
from mdflow.engine.cuda.variants import DEFAULTS, Multiprocessor, prune_tiles, prune_warps

MULTIPROCESSORS = {
    "7.5": Multiprocessor(1024, 16),
    "8.0": Multiprocessor(2048, 32),
    "8.6": Multiprocessor(1536, 16),
    "8.9": Multiprocessor(1536, 24),
    "9.0": Multiprocessor(2048, 32),
}
PTX_KINDS = {
    "float32": r"(?!ld|st|mov)\w+\S*\.f32",
    "float64": r"(?!ld|st|mov)\w+\S*\.f64",
    "loads": r"ld\.(?!param|shared)",
    "stores": r"st\.(?!param|shared)",
    "shared": r"(ld|st)\.shared",
    "atomics": r"(atom|red)\.",
}
_INSTRUCTION_BYTES = 16
_PLAIN = Stage(0, 1.0, driving_force_per_A=(0, 1e-3, 0))
_EVERYTHING = Stage(
    0,
    1.0,
    barostat=Barostat("berendsen", (0.0,), (100.0,), 100),
    baths=Baths(0, 0, 1, 300, 10, 100),
    profile=Profile(0, 1, 1),
    spectrum=Correlation(1, 8),
    vibrations=Correlation(1, 8),
    stretch_per_fs=(1e-6, 0, 0),
)
_RESCALED_BATHS = Stage(0, 1.0, baths=Baths(0, 0, 1, 300, 10, 100, "nose-hoover"))
_THE_REST = Stage(
    0,
    1.0,
    barostat=Barostat("mttk", (0.0,), (100.0,), 1000),
    moved_group=MovedGroup((0, 2), (1e-3, 0, 0)),
    squared_displacement=Correlation(1, 8),
)


class _Listed(NamedTuple):
    compiled: Compiled

    def __call__(self) -> None:
        """Nothing runs."""


class ListingGpu:
    """Compiles each kernel that is bound to it."""

    name, xp, memory_bytes, to_host = "none", np, float("inf"), staticmethod(np.array)

    def __init__(self, capability: Capability) -> None:
        self.capability = capability
        self.kernels: dict[Any, Compiled] = {}

    def bind(self, function: Any, grid: Any, block: int, *arguments: Any) -> _Listed:
        types = tuple(map(numba.typeof, arguments))
        self.kernels[function] = compile_kernel(function, types, self.capability)
        return _Listed(self.kernels[function])


def bind_everything(model: NepModel, gpu: Any) -> dict[int, list[Compiled]]:
    """Bind every kernel of MD, and take no step. Returns the tile kernels of each fusion."""
    numbers = np.full(6, SYMBOLS.index(model.elements[0]))
    system = System(numbers, 2.0 * np.arange(6)[:, None] * np.ones(3), 30 * np.eye(3))
    system = replace(system, groups=np.arange(6)[:, None] // 2)
    backend = CudaBackend(gpu, variant=DEFAULTS[0])
    stages = (_PLAIN, _RESCALED_BATHS, _THE_REST, _EVERYTHING)
    simulation = Simulation([system], model, Protocol(stages), [0], backend)
    while not simulation.finished:
        simulation.advance(1)
    assert simulation._sampler
    simulation._sampler.launches(1)  # It binds its kernel when a sample is first due.
    return tuner.tile_kernels(ForceField(model, [system], backend))


def compile_all(
    model: NepModel, capability: Capability
) -> tuple[dict[Any, Compiled], dict[int, list[Compiled]]]:
    """Every kernel by its thread function, and the tile kernels of each fusion."""
    gpu = ListingGpu(capability)
    return gpu.kernels, bind_everything(model, gpu)


def name_of(function: Any) -> str:
    """Of what a thread function runs."""
    return function.__closure__[0].cell_contents.__name__


def machine_instructions(cubin: bytes) -> int:
    """From the size of the ELF file's code, which ends in a few instructions of padding."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    stride, sections = struct.unpack_from("<HH", cubin, 0x3A)
    headers = [struct.unpack_from("<IIQQQQ", cubin, table + stride * k) for k in range(sections)]
    is_code = 0x4
    return sum(size for _, _, flags, _, _, size in headers if flags & is_code) // _INSTRUCTION_BYTES


def ptx_instructions(ptx: str, kind: str) -> int:
    return len(re.findall(rf"(?m)^\s*(?:@!?%p\d+\s+)?{PTX_KINDS[kind]}", ptx))


def _print_table(headings: list[str], rows: list[list[Any]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def report(model: NepModel, capability: str) -> None:
    major, minor = map(int, capability.split("."))
    kernels, by_fusion = compile_all(model, (major, minor))
    unit = MULTIPROCESSORS[capability]
    rows = [
        [
            f"`{name_of(function)}`",
            each.registers,
            each.spilled_bytes,
            each.stack_bytes,
            machine_instructions(each.cubin),
            *(ptx_instructions(each.ptx, kind) for kind in PTX_KINDS),
        ]
        for function, each in sorted(kernels.items(), key=lambda k: k[0].__name__, reverse=True)
    ]
    headings = ["Kernel", "Registers", "Spills (B)", "Stack (B)", "SASS"]
    _print_table([*headings, *PTX_KINDS], rows)
    faults = prune_warps() | prune_tiles(by_fusion, unit)
    print(f"{list(faults.values()).count('')} of {len(faults)} variants would be timed.")
    for variant, fault in faults.items():
        if fault:
            print(f"Ruled out, as {fault}: {variant}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shipped = Path(__file__).parents[1] / "potentials" / "j14" / "nep.txt"
    parser.add_argument("nep", type=Path, nargs="?", default=shipped)
    parser.add_argument("--capability", choices=MULTIPROCESSORS, default="9.0")
    arguments = parser.parse_args()
    report(read_nep(arguments.nep), arguments.capability)


if __name__ == "__main__":
    main()
