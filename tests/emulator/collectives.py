"""Shuffles and votes, once all the lanes that they name have arrived."""

from emulator import opcodes as op
from emulator import state
from emulator.memory import fail
from emulator.rows import lanes_where, read, write
from emulator.state import SPARE_ROW, WARP
from mdflow.jit.device import device


@device
def awaited_lanes(launch, warp, members, active):
    """All that the active lanes' masks name, but for those that have left the kernel."""
    named = 0
    for lane in range(WARP):
        if active >> lane & 1:
            named |= members[lane]
            if not members[lane] >> lane & 1:
                mask = members[lane] & state.ALL_LANES
                fail(launch, state.NOT_A_MEMBER, warp.first_thread + lane, mask)
    return named & warp.live


@device
def shuffle(launch, warp, instruction, rows, active):
    mode = instruction.mode
    for lane in range(WARP):
        if not active >> lane & 1:
            continue
        step, bounds = rows[instruction.b, lane] & 31, rows[instruction.c, lane]
        segment = bounds >> 8 & 31
        limit = lane & segment | bounds & 31 & ~segment
        if mode == op.INDEXED:
            source = lane & segment | step & ~segment
        else:
            source = (
                lane - step if mode == op.UP else lane + step if mode == op.DOWN else lane ^ step
            )
        in_range = source >= limit if mode == op.UP else source <= limit
        source = source if in_range else lane
        if not (active & rows[instruction.d, lane]) >> source & 1:
            fail(launch, state.ABSENT_SOURCE, warp.first_thread + lane, source)
        rows[SPARE_ROW, lane] = rows[instruction.a, source]
        rows[instruction.values[0], lane] = in_range
    write(rows, instruction.result, read(rows, SPARE_ROW), active)


@device
def vote(instruction, rows, active):
    in_favour = lanes_where(rows, instruction.a)
    for lane in range(WARP):
        voters = rows[instruction.d, lane] & active
        result = in_favour & voters
        if instruction.mode == op.ALL:
            result = int(result == voters)
        elif instruction.mode == op.ANY:
            result = int(result != 0)
        elif instruction.mode == op.UNIFORM:
            result = int(result == voters or result == 0)
        rows[SPARE_ROW, lane] = result
    write(rows, instruction.result, read(rows, SPARE_ROW), active)
