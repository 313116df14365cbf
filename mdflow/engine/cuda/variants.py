"""The ways to spread the force passes over a GPU, and which of them are worth timing.

The pruning follows Ryoo et al., CGO 2008: rule out what is condemned before it meets a GPU, by the
compiler's report for tiles and by the emulator's counts for warps.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mdflow.engine.cuda.compiler import Compiled
from mdflow.engine.variant import ALL_FUSED, FUSIONS, TILES, WARPS, Variant
from mdflow.jit.lanes import WARP

_BLOCKS = (64, 128, 256)
_REGISTER_UNIT, _SCHEDULERS = 256, 4
_LEAST_OCCUPANCY, _LEAST_SHARE_OF_BEST = 0.25, 0.9


DEFAULTS = (Variant(8, 64, family=WARPS), Variant())
"""One of each family, the best family first."""
CANDIDATES = (
    *(Variant(lanes, block, family=WARPS) for lanes in (4, 8, 16) for block in (64, 128)),
    *(
        Variant(threads, block, fusion)
        for fusion in FUSIONS
        for threads in ((1,) if fusion == ALL_FUSED else (2, 4, 8, 16))
        for block in _BLOCKS
    ),
)


class Traffic(NamedTuple):
    """Of the force kernels, for one atom."""

    warp_instructions: float
    sectors: float
    """Of 32 bytes, in global memory."""
    shared_wavefronts: float
    """Accesses to shared memory, and those that bank conflicts add."""


COUNTED = {4: Traffic(2788, 626, 200), 8: Traffic(2983, 641, 200), 16: Traffic(3422, 700, 200)}
"""By threads an atom: the warp kernels on the shipped J14 potential. A test keeps these true."""
_MOST_OVER_LEANEST = 1.15


def prune_warps() -> dict[Variant, str]:
    """Why each candidate is ruled out, or ""."""

    def fault(variant: Variant) -> str:
        for name, count in COUNTED[variant.threads_per_atom]._asdict().items():
            if count > _MOST_OVER_LEANEST * min(getattr(each, name) for each in COUNTED.values()):
                return f"it takes too many {name.replace('_', ' ')}"
        return ""

    return {variant: fault(variant) for variant in CANDIDATES if variant.family == WARPS}


class Multiprocessor(NamedTuple):
    """The most that one holds at a time."""

    threads: int = 2048
    blocks: int = 32
    registers: int = 65536

    def occupancy(self, registers: int, block: int) -> float:
        """The share of its threads that a kernel with no shared memory can fill."""
        per_warp = -(-registers * WARP // _REGISTER_UNIT) * _REGISTER_UNIT
        warps = self.registers // _SCHEDULERS // per_warp * _SCHEDULERS
        return min(self.blocks, self.threads // block, warps * WARP // block) * block / self.threads


def prune_tiles(
    kernels: Mapping[int, Sequence[Compiled]], unit: Multiprocessor
) -> dict[Variant, str]:
    """Why each candidate is ruled out, or "". `kernels` holds the force kernels of each fusion."""

    def fault(variant: Variant) -> str:
        if any(each.spilled_bytes for each in kernels[variant.fusion]):
            return "a kernel spills registers"
        for each in kernels[variant.fusion]:
            filled = {block: unit.occupancy(each.registers, block) for block in _BLOCKS}
            if filled[variant.block] < _LEAST_OCCUPANCY:
                return f"a kernel fills less than {_LEAST_OCCUPANCY:.0%} of a multiprocessor"
            if filled[variant.block] < _LEAST_SHARE_OF_BEST * max(filled.values()):
                return "a kernel fills more with another block size"
        return ""

    return {variant: fault(variant) for variant in CANDIDATES if variant.family == TILES}
