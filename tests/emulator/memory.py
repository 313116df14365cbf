"""Loads, stores and atomics, each checked against its array's bounds and its words' shadows."""

from emulator import opcodes as op
from emulator import state
from emulator.ordering import LANES, ONE_THREAD, publish, stamp_of, unordered_scope, with_scope
from emulator.regions import GAP, LOCAL, ORIGIN, POISON, REGION_BITS, STAMPS
from emulator.scalars import (
    extend,
    highest_bit,
    is_less,
    lowest_bit,
    peek,
    peek64,
    poke,
    poke64,
    to_bits,
    to_float,
)
from emulator.traffic import count_access
from mdflow.engine.jit.device import device

_WRITE, _READ, _ATOMIC = 0, 8, 16
_POISONED_WORD = POISON * 0x01010101


@device
def fail(launch, fault, thread, detail):
    launch.fault, launch.fault_thread, launch.fault_detail = fault, thread, detail


@device
def access(launch, warp, instruction, at, rows, active, regions, history):
    base, addresses = rows[instruction.a], launch.addresses
    offset, address_mask, window = instruction.offset, instruction.address_mask, instruction.window
    leader, alike = lowest_bit(active), 0
    common = base[leader]
    for lane in range(len(base)):
        addresses[lane] = ((base[lane] + offset) & address_mask) + window
        alike |= (base[lane] == common) << lane
    # Many loads are of one address, which then needs checking only once.
    is_broadcast = instruction.op == op.LOAD and active & ~alike == 0 and active != 1 << leader
    is_broadcast = is_broadcast and addresses[leader] >> REGION_BITS != LOCAL
    pending = 1 << leader if is_broadcast else active
    count_access(launch, instruction, active, pending)
    scope = LANES if is_broadcast else ONE_THREAD
    while pending and not launch.fault:
        lane = highest_bit(pending) if launch.reverse else lowest_bit(pending)
        pending ^= 1 << lane
        _access_lane(launch, warp, instruction, at, rows, lane, scope, regions, history)
    if is_broadcast:
        for element in range(instruction.elements):
            row = rows[instruction.values[element]]
            value = row[leader]
            for lane in range(len(row)):
                row[lane] ^= (row[lane] ^ value) & -(active >> lane & 1)
    if instruction.op == op.ATOMIC:
        warp.has_ticket = True


@device
def _access_lane(launch, warp, instruction, at, rows, lane, scope, regions, history):
    address, thread = launch.addresses[lane], warp.first_thread + lane
    number, size = address >> REGION_BITS, instruction.bytes * instruction.elements
    region = regions[number if 0 <= number < len(regions) else 0]
    offset = (address & ((1 << REGION_BITS) - 1)) - ORIGIN
    if offset < region.low or offset + size > region.high:
        return fail(launch, state.OUTSIDE, thread, 0)
    if offset & (size - 1):
        return fail(launch, state.MISALIGNED, thread, 0)
    offset += thread * region.bytes_per_thread
    host, granule_bits = region.host + offset, region.granule_bits
    if not region.may_race:
        stamp = stamp_of(launch, at, thread)
        for word in range(offset >> granule_bits, (offset + size - 1 >> granule_bits) + 1):
            _check(launch, warp, instruction, region, number, word, stamp, thread, scope, history)
    if instruction.op == op.ATOMIC:
        old = extend(instruction, peek(host, size))
        poke(
            host,
            size,
            _combine(instruction, old, rows[instruction.b, lane], rows[instruction.c, lane]),
        )
        rows[instruction.result, lane] = old
        if launch.has_fenced:
            publish(launch, warp, history, thread)
        return None
    for element in range(instruction.elements):
        place, row = host + element * instruction.bytes, instruction.values[element]
        if instruction.op == op.LOAD:
            rows[row, lane] = extend(instruction, peek(place, instruction.bytes))
        else:
            poke(place, instruction.bytes, rows[row, lane])
    return None


@device
def _check(launch, warp, instruction, region, number, word, stamp, thread, scope, history):
    """Check an access to one word against the stamps in its shadow, and leave its own."""
    shadow, code = region.shadow + 8 * STAMPS * word, instruction.op
    # Shared and local memory are new in each block.
    began = launch.launch_began if number > LOCAL else launch.block_began
    written, changed = peek64(shadow + _WRITE), peek64(shadow + _ATOMIC)
    if written == GAP:
        return fail(launch, state.OUTSIDE, thread, 0)
    needs_value = code == op.LOAD or (code == op.ATOMIC and instruction.mode != op.EXCHANGE)
    if needs_value and _is_unwritten(region, number, word, max(written, changed), began):
        return fail(launch, state.UNWRITTEN, thread, 0)
    own = _READ if code == op.LOAD else _WRITE if code == op.STORE else _ATOMIC
    if code == op.LOAD and instruction.mode == op.NOT_COHERENT and max(written, changed) >= began:
        return fail(launch, state.STALE, thread, max(written, changed))
    for kind in range(_WRITE, _ATOMIC + 1, 8):
        earlier = peek64(shadow + kind)
        if earlier < began:
            continue
        apart = unordered_scope(launch, warp, history, earlier, thread)
        if apart == ONE_THREAD:
            continue
        if kind != own or own == _WRITE:
            return fail(launch, state.RACE, thread, earlier)
        # A ticket that is taken after a fence follows all those that were taken before it.
        if own == _READ or not _is_ticket(launch, thread):
            scope = max(scope, apart)
    poke64(shadow + own, with_scope(stamp, scope))
    return None


@device
def _is_ticket(launch, thread):
    return launch.fenced[thread] > launch.block_began


@device
def _is_unwritten(region, number, word, written, began):
    if number <= LOCAL:
        return written < began
    if written or not region.is_poisoned:
        return False
    # The host's writes leave no stamp, but they remove the poison.
    size = 1 << region.granule_bits
    return peek(region.host + size * word, size) == _POISONED_WORD >> (32 - 8 * size)


@device
def _combine(instruction, old, value, replacement):
    mode, size, value = instruction.mode, instruction.bytes, extend(instruction, value)
    if mode == op.SUM:
        return old + value
    if mode == op.FLOAT_SUM:
        return to_bits(to_float(old, size) + to_float(value, size), size)
    if mode == op.LEAST:
        return old if is_less(instruction, old, value) else value
    if mode == op.MOST:
        return value if is_less(instruction, old, value) else old
    if mode == op.INCREMENT:
        return old + 1 if is_less(instruction, old, value) else 0
    if mode == op.SWAP_IF:
        return replacement if old == value else old
    return value if mode == op.EXCHANGE else old & value if mode == op.BOTH else old | value
