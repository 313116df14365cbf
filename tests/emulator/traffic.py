"""Count what one warp's access costs a card: sectors of global memory, wavefronts of shared."""

from emulator import opcodes as op
from emulator.regions import LOCAL, REGION_BITS, SHARED
from emulator.scalars import count_bits, lowest_bit
from emulator.state import WARP
from mdflow.engine.jit.device import device

_SECTOR_BITS, _BANKS = 5, 32


@device
def count_access(launch, instruction, active, leaders):
    """`leaders` have all the addresses. A generic access counts as of its first lane's space."""
    region = launch.addresses[lowest_bit(active)] >> REGION_BITS
    if region == LOCAL:
        launch.local_accesses += 1
    elif region == SHARED:
        launch.shared_accesses += 1
        _count_wavefronts(launch, instruction, active)
    else:
        sectors = _list_distinct(launch, leaders, _SECTOR_BITS)
        if instruction.op == op.LOAD:
            launch.global_loads += 1
            launch.load_sectors += sectors
        elif instruction.op == op.STORE:
            launch.global_stores += 1
            launch.store_sectors += sectors
        else:
            launch.global_atomics += count_bits(active)
            launch.atomic_sectors += sectors


@device
def _list_distinct(launch, active, low_bits):
    """Put these lanes' addresses, less their low bits, in `distinct`. Returns how many."""
    count, largest = 0, -1
    while active:
        unit = launch.addresses[lowest_bit(active)] >> low_bits
        active &= active - 1
        place = count - 1 if unit <= largest else -1
        while place >= 0 and launch.distinct[place] != unit:
            place -= 1
        if place < 0:
            launch.distinct[count] = unit
            count, largest = count + 1, max(largest, unit)
    return count


@device
def _pairs_agree(launch, active, distance):
    for lane in range(WARP):
        other = lane ^ distance
        if (
            active >> lane & active >> other & 1
            and launch.addresses[lane] != launch.addresses[other]
        ):
            return False
    return True


@device
def _count_wavefronts(launch, instruction, active):
    """A wavefront takes one word from each bank, for any number of lanes.

    Accesses of 8 bytes are served by half-warps, and of 16 by quarters. A load's parts are twice as
    large if every lane shares its address with the next, or every lane with the next but one.
    """
    words = max(instruction.bytes * instruction.elements // 4, 1)
    may_merge = words > 1 and instruction.op == op.LOAD
    merges = may_merge and (_pairs_agree(launch, active, 1) or _pairs_agree(launch, active, 2))
    lanes = (2 * WARP if merges else WARP) // words
    for first in range(0, WARP, lanes):
        part = active & ((1 << lanes) - 1) << first
        if part:
            for bank in range(_BANKS):
                launch.bank_depths[bank] = 0
            # Accesses are aligned, so two that meet in any bank meet in their first.
            deepest = 0
            for place in range(_list_distinct(launch, part, 2)):
                bank = launch.distinct[place] % _BANKS
                launch.bank_depths[bank] += 1
                deepest = max(deepest, launch.bank_depths[bank])
            launch.shared_wavefronts += deepest
            launch.bank_conflicts += deepest - 1
