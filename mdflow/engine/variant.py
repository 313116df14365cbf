"""How a potential's work is spread over a device."""

from typing import NamedTuple

TILES, WARPS, STREAMS = FAMILIES = ("tiles", "warps", "streams")
"""Families of kernels, which differ in their last bits. Snapshots hold a family's place here."""
DEVICES = ("cpu", "cuda")
"""Snapshots hold a family for each, in this order."""

APART, PAIRS_FUSED, ALL_FUSED = FUSIONS = range(3)


class Variant(NamedTuple):
    """Snapshots hold the four numbers. Within a family they change a run's speed only."""

    threads_per_atom: int = 8
    """That share an atom's close pairs in tiles, and its radial pairs in warps."""
    block: int = 128
    """Threads in a GPU's block; 0 on a CPU."""
    fusion: int = APART
    """For tiles: PAIRS_FUSED sums the radial basis in the kernel that finds the pairs. With
    ALL_FUSED, one thread takes an atom through every pass."""
    graph: int = 1
    family: str = TILES

    def __str__(self) -> str:
        if not self.block:
            return self.family
        fusion = ("", "pair passes fused, ", "all passes fused, ")[self.fusion]
        launches = "graph replay" if self.graph else "single launches"
        sizes = f"{self.threads_per_atom} per atom, blocks of {self.block}"
        return f"{self.family}, {sizes}, {fusion}{launches}"
