"""Loads, stores and atomics, each checked against its array's bounds and its words' shadows."""

from emulator import opcodes as op
from emulator import state
from emulator.ordering import LANES, ONE_THREAD, publish, stamp_of, unordered_scope, with_scope
from emulator.regions import GAP, LOCAL, ORIGIN, POISON, REGION_BITS, STAMPS
from emulator.rows import overwrite, read, union, where, write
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
from emulator.state import ADDRESS_ROW
from emulator.traffic import count_access
from mdflow.jit.device import device

_WRITE, _READ, _ATOMIC = 0, 8, 16
_POISONED_WORD = POISON * 0x01010101


@device
def fail(launch, fault, thread, detail):
    launch.fault, launch.fault_thread, launch.fault_detail = fault, thread, detail


@device
def watch(launch, regions, address):
    """Have this launch's reads leave stamps in the allocation there, if there is one."""
    number = address >> REGION_BITS
    if 0 < number < len(regions) and regions[number].watched:
        poke64(regions[number].watched, launch.launch_began)


@device
def access(launch, warp, instruction, at, rows, active, regions, history):
    addresses = (read(rows, instruction.a) + instruction.offset) & instruction.address_mask
    overwrite(rows, ADDRESS_ROW, addresses + instruction.window)
    count_access(launch, instruction, rows, active)
    while active and not launch.fault:
        number = rows[ADDRESS_ROW, lowest_bit(active)] >> REGION_BITS
        number = number if 0 <= number < len(regions) else 0
        lanes = active & (read(rows, ADDRESS_ROW) >> REGION_BITS == number) if number else active
        active &= ~lanes
        _access_region(launch, warp, instruction, at, rows, lanes, regions, number, history)
    if launch.fault:
        launch.fault_address = rows[ADDRESS_ROW, launch.fault_thread - warp.first_thread]


@device
def _access_region(launch, warp, instruction, at, rows, lanes, regions, number, history):
    region, size = regions[number], instruction.bytes * instruction.elements
    origin, first = (number << REGION_BITS) + ORIGIN, lowest_bit(lanes)
    offsets = read(rows, ADDRESS_ROW) - origin
    outside = lanes & ((offsets < region.low) | (offsets > region.high - size))
    if outside:
        return fail(launch, state.OUTSIDE, warp.first_thread + lowest_bit(outside), 0)
    if union(where(lanes, offsets, 0)) & (size - 1):
        misaligned = lanes & (offsets & (size - 1) > 0)
        return fail(launch, state.MISALIGNED, warp.first_thread + lowest_bit(misaligned), 0)
    is_load = instruction.op == op.LOAD
    is_shared_by_all = is_load and lanes != 1 << first and number != LOCAL
    is_shared_by_all = is_shared_by_all and not lanes & ~(
        offsets == rows[ADDRESS_ROW, first] - origin
    )
    if not is_load:
        watch(launch, regions, origin)
    is_watched = number <= LOCAL or peek64(region.watched) == launch.launch_began
    if (is_watched or region.is_poisoned) and not region.may_race:
        checked, scope = (1 << first, LANES) if is_shared_by_all else (lanes, ONE_THREAD)
        _check_lanes(launch, warp, instruction, at, rows, checked, scope, region, number, history)
    host = region.host - origin + warp.first_thread * region.bytes_per_thread
    if is_shared_by_all:
        for element in range(instruction.elements):
            address = host + rows[ADDRESS_ROW, first] + element * instruction.bytes
            value = extend(instruction, peek(address, instruction.bytes))
            write(rows, instruction.values[element], value, lanes)
    elif instruction.op == op.ATOMIC:
        _combine_lanes(launch, warp, instruction, rows, lanes, host, history)
    else:
        _copy(instruction, rows, lanes, host, region.bytes_per_thread)
    return None


@device
def _copy(instruction, rows, lanes, host, bytes_per_thread):
    size, sign, is_load = instruction.bytes, instruction.sign, instruction.op == op.LOAD
    for element in range(instruction.elements):
        row, pending = instruction.values[element], lanes
        while pending:
            lane = lowest_bit(pending)
            pending &= pending - 1
            address = host + rows[ADDRESS_ROW, lane] + lane * bytes_per_thread + element * size
            if is_load:
                rows[row, lane] = (peek(address, size) ^ sign) - sign
            else:
                poke(address, size, rows[row, lane])


@device
def _combine_lanes(launch, warp, instruction, rows, lanes, host, history):
    warp.has_ticket = True
    while lanes:
        lane = highest_bit(lanes) if launch.reverse else lowest_bit(lanes)
        lanes ^= 1 << lane
        address = host + rows[ADDRESS_ROW, lane]
        old = extend(instruction, peek(address, instruction.bytes))
        new = _combine(instruction, old, rows[instruction.b, lane], rows[instruction.c, lane])
        poke(address, instruction.bytes, new)
        rows[instruction.result, lane] = old
        if launch.has_fenced:
            publish(launch, warp, history, warp.first_thread + lane)


@device
def _check_lanes(launch, warp, instruction, at, rows, lanes, scope, region, number, history):
    """Check each word that these lanes access against the stamps in its shadow, and stamp it."""
    code, granule_bits, shadows = instruction.op, region.granule_bits, region.shadow
    own = _READ if code == op.LOAD else _WRITE if code == op.STORE else _ATOMIC
    needs_value = own == _READ or (own == _ATOMIC and instruction.mode != op.EXCHANGE)
    needs_value = needs_value and (number <= LOCAL or region.is_poisoned != 0)
    words = max(instruction.bytes * instruction.elements >> granule_bits, 1)
    origin, bytes_per_thread = (number << REGION_BITS) + ORIGIN, region.bytes_per_thread
    # Shared and local memory are new in each block.
    began = launch.launch_began if number > LOCAL else launch.block_began
    first_thread, stamp = warp.first_thread, stamp_of(launch, at, 0)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        thread = first_thread + lane
        word = rows[ADDRESS_ROW, lane] - origin + thread * bytes_per_thread >> granule_bits
        for _ in range(words):
            shadow, widest = shadows + 8 * STAMPS * word, scope
            written = max(peek64(shadow + _WRITE), peek64(shadow + _ATOMIC))
            if peek64(shadow + _WRITE) == GAP:
                return fail(launch, state.OUTSIDE, thread, 0)
            if needs_value and _is_unwritten(region, number, word, written, began):
                return fail(launch, state.UNWRITTEN, thread, 0)
            if max(written, peek64(shadow + _READ)) >= began:
                if own == _READ and instruction.mode == op.NOT_COHERENT and written >= began:
                    return fail(launch, state.STALE, thread, written)
                widest = max(scope, _check_order(launch, warp, history, shadow, own, thread, began))
                if launch.fault:
                    return None
            poke64(shadow + own, with_scope(stamp | thread, widest))
            word += 1
    return None


@device
def _check_order(launch, warp, history, shadow, own, thread, began):
    """Returns the scope of the accesses of its `own` kind that this one is not ordered after."""
    scope = ONE_THREAD
    for kind in (_WRITE, _READ, _ATOMIC):
        earlier = peek64(shadow + kind)
        if earlier < began:
            continue
        apart = unordered_scope(launch, warp, history, earlier, thread)
        if apart != ONE_THREAD and (kind != own or own == _WRITE):
            fail(launch, state.RACE, thread, earlier)
        # A ticket that is taken after a fence follows all those that were taken before it.
        elif own == _READ or launch.fenced[thread] < launch.block_began:
            scope = max(scope, apart)
    return scope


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
