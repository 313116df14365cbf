"""Count what one warp's access costs a card: sectors of global memory, wavefronts of shared."""

from emulator import opcodes as op
from emulator.regions import LOCAL, REGION_BITS, SHARED
from emulator.rows import read, union, where
from emulator.scalars import count_bits, lowest_bit
from emulator.state import ADDRESS_ROW, WARP
from mdflow.jit.device import device

_SECTOR_BITS, _BANKS = 5, 32
_GOLDEN_RATIO = 0x9E3779B9


@device
def count_access(launch, instruction, rows, active):
    """A generic access counts as of the space that its first lane is in."""
    first = rows[ADDRESS_ROW, lowest_bit(active)]
    if first >> REGION_BITS == LOCAL:
        launch.local_accesses += 1
    elif first >> REGION_BITS == SHARED:
        launch.shared_accesses += 1
        _count_wavefronts(launch, instruction, rows[ADDRESS_ROW], active)
    else:
        # Most often the sectors are so near the first that each can have a bit of one word.
        places = (read(rows, ADDRESS_ROW) >> _SECTOR_BITS) - ((first >> _SECTOR_BITS) - 16)
        if union(where(active, places, 0)) >> 6 == 0:
            sectors = count_bits(union(where(active, 1, 0) << (places & 63)))
        else:
            sectors = _list_distinct(launch, rows[ADDRESS_ROW], active, _SECTOR_BITS)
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
def _list_distinct(launch, addresses, active, low_bits):
    """Put these lanes' addresses, less their low bits, in `distinct`. Returns how many."""
    count, hashes = 0, 0
    while active:
        unit = addresses[lowest_bit(active)] >> low_bits
        active &= active - 1
        bit = 1 << (unit * _GOLDEN_RATIO >> 26 & 63)
        place = count - 1 if hashes & bit else -1
        while place >= 0 and launch.distinct[place] != unit:
            place -= 1
        if place < 0:
            launch.distinct[count] = unit
            count, hashes = count + 1, hashes | bit
    return count


@device
def _pairs_agree(addresses, active, distance):
    for lane in range(WARP):
        other = lane ^ distance
        if active >> lane & active >> other & 1 and addresses[lane] != addresses[other]:
            return False
    return True


@device
def _count_wavefronts(launch, instruction, addresses, active):
    """A wavefront takes one word from each bank, for any number of lanes.

    Accesses of 8 bytes are served by half-warps, and of 16 by quarters. A load's parts are twice as
    large if every lane shares its address with the next, or every lane with the next but one.
    """
    words = max(instruction.bytes * instruction.elements // 4, 1)
    may_merge = words > 1 and instruction.op == op.LOAD
    merges = may_merge and (
        _pairs_agree(addresses, active, 1) or _pairs_agree(addresses, active, 2)
    )
    lanes = (2 * WARP if merges else WARP) // words
    for first in range(0, WARP, lanes):
        part = active & ((1 << lanes) - 1) << first
        if part:
            for bank in range(_BANKS):
                launch.bank_depths[bank] = 0
            # Accesses are aligned, so two that meet in any bank meet in their first.
            deepest = 0
            for place in range(_list_distinct(launch, addresses, part, 2)):
                bank = launch.distinct[place] % _BANKS
                launch.bank_depths[bank] += 1
                deepest = max(deepest, launch.bank_depths[bank])
            launch.shared_wavefronts += deepest
            launch.bank_conflicts += deepest - 1
