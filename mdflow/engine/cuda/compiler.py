"""Compile a thread function to a GPU's machine code, or find it on disk. This needs no GPU."""

import json
import re
from functools import cache
from typing import Any, NamedTuple

from mdflow.engine.cpu import cache as disk
from mdflow.engine.cuda.toolkit import NUMBA_CUDA_VERSION, nvjitlink, nvvm, to_ptx

Capability = tuple[int, int]
MOST_REGISTERS = 255
_PTX_CAPABILITY = (7, 5)
"""The kernels need nothing newer, so one PTX serves every later GPU."""


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    entry: str
    parameters: int
    registers: int
    stack_bytes: int
    spilled_bytes: int


def tool_versions() -> tuple[Any, ...]:
    return NUMBA_CUDA_VERSION, nvvm.NVVM().get_version(), nvjitlink.version()


@cache
def compile_kernel(function: Any, types: tuple[Any, ...], capability: Capability) -> Compiled:
    tools = tool_versions()
    name = f"{function.__module__}.{function.__qualname__}{types} for {capability} by {tools}"
    if stored := disk.load(name):
        facts, cubin = stored.split(b"\n", 1)
        return Compiled(cubin, *json.loads(facts))
    ptx = to_ptx(function, types, min(capability, _PTX_CAPABILITY))
    compiled = _assemble(ptx, capability)
    # A function may ask for fewer registers. It gets the fewest with which it does not spill.
    for registers in range(getattr(function, "registers", MOST_REGISTERS), compiled.registers, 8):
        if not (leaner := _assemble(ptx, capability, registers)).spilled_bytes:
            compiled = leaner
            break
    disk.save(name, json.dumps(compiled[1:]).encode() + b"\n" + compiled.cubin)
    return compiled


def _assemble(ptx: str, capability: Capability, registers: int = 0) -> Compiled:
    # An answer from the driver's own cache would come without the report.
    options = ["-arch=sm_{}{}".format(*capability), "-no-cache", "-verbose", "-Xptxas=-v"]
    options += [f"-maxrregcount={registers}"] if registers else []
    linker, source = nvjitlink.create(len(options), options), ptx.encode()
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        report = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, report)
    finally:
        nvjitlink.destroy(linker)

    def most(pattern: bytes) -> int:
        return max(map(int, re.findall(pattern, report)))

    ((entry, parameters),) = re.findall(r"\.entry (\S+?)\(([^)]*)\)", ptx)
    return Compiled(
        cubin=bytes(cubin),
        ptx=ptx,
        entry=entry,
        parameters=parameters.count(".param"),
        registers=most(rb"[Uu]sed (\d+) registers"),
        stack_bytes=most(rb"(\d+) bytes stack frame"),
        spilled_bytes=most(rb"(\d+) bytes spill"),
    )
