"""Run a grid: one block after another, and each of its warps in turn up to the next barrier.

A warp's lanes run together. Where they branch apart, one path runs and then the other, as far as
the branch's immediate post-dominator.
"""

import hashlib
from pathlib import Path

import numba

from emulator import opcodes as op
from emulator import state
from emulator.arithmetic import compute
from emulator.collectives import awaited_lanes, shuffle, vote
from emulator.memory import access, fail, watch
from emulator.ordering import fence, synchronise_lanes, tick
from emulator.rows import lanes_where, write
from emulator.scalars import count_bits, lowest_bit
from emulator.state import ALL_LANES, END, WARP
from mdflow.jit.device import OPTIONS, device

_MOST_BRANCHES = 10**7
"""Between two barriers. A warp that waits for a later one to write would spin for ever."""


@device
def _push(warp, at, lanes, rejoin):
    warp.next[warp.depth], warp.lanes[warp.depth], warp.rejoin[warp.depth] = at, lanes, rejoin
    warp.depth += 1


@device
def _fail_parked(launch, warp, absent):
    launch.fault_at = warp.parked_at
    fail(launch, state.DIVERGED, warp.first_thread + lowest_bit(warp.parked), absent)


@device
def _run_warp(launch, warp, code, rows, regions, history):
    """Until it ends, reaches a barrier or is at fault."""
    branches = 0
    while not launch.fault and warp.barrier_at == END and (warp.depth or warp.parked):
        if not warp.depth:
            # The lanes that were awaited have left the kernel instead.
            _push(warp, warp.parked_at, warp.parked, END)
            warp.parked = 0
        warp.depth -= 1
        at, rejoin = warp.next[warp.depth], warp.rejoin[warp.depth]
        lanes = warp.lanes[warp.depth] & warp.live
        if lanes & warp.parked and lanes & ~warp.parked:
            return _fail_parked(launch, warp, lanes & ~warp.parked)
        lanes &= ~warp.parked
        while lanes and at != rejoin:
            instruction, active = code[at], lanes
            launch.warp_instructions += instruction.statements
            if instruction.guard:
                active &= lanes_where(rows, instruction.guard) ^ -instruction.negated
            following = at + 1
            if not active:
                pass
            elif instruction.op < op.LOAD:
                compute(launch, instruction, rows, active)
            elif instruction.op <= op.ATOMIC:
                access(launch, warp, instruction, at, rows, active, regions, history)
            elif instruction.op == op.BRANCH:
                if active != lanes:
                    if instruction.rejoin != rejoin and instruction.rejoin != END:
                        _push(warp, instruction.rejoin, lanes, rejoin)
                        rejoin = instruction.rejoin
                    _push(warp, following, lanes & ~active, rejoin)
                lanes, following, branches = active, instruction.target, branches + 1
                if branches > _MOST_BRANCHES:
                    fail(launch, state.ENDLESS, warp.first_thread + lowest_bit(active), 0)
            elif instruction.op == op.EXIT:
                lanes &= ~active
                warp.live &= ~active
            elif instruction.op < op.SHUFFLE:
                _act_alone(launch, warp, instruction, rows, active)
            else:
                lanes = _act_together(launch, warp, instruction, at, rows, lanes, active)
                if warp.barrier_at != END:
                    return _push(warp, following, lanes, rejoin)
            if launch.fault:
                launch.fault_at = warp.parked_at if launch.fault == state.DIVERGED else at
                return None
            at = following
    return None


@device
def _act_alone(launch, warp, instruction, rows, active):
    if instruction.op == op.FENCE:
        fence(launch, warp, active)
    elif instruction.op == op.TRAP:
        fail(launch, state.TRAPPED, warp.first_thread + lowest_bit(active), 0)
    else:
        value = active if instruction.op == op.ACTIVE_MASK else launch.last_votes
        write(rows, instruction.result, value, active)


@device
def _act_together(launch, warp, instruction, at, rows, lanes, active):
    """Returns the lanes that go on from here: none, if they must wait for some on another path."""
    if warp.parked and warp.parked_at == at:
        for depth in range(warp.depth):
            if warp.lanes[depth] & lanes:
                warp.lanes[depth] |= warp.parked
        lanes, active, warp.parked = lanes | warp.parked, active | warp.parked, 0
    absent = awaited_lanes(launch, warp, rows[instruction.d], active) & ~active
    if launch.fault:
        return 0
    if absent:
        if not warp.parked:
            warp.parked, warp.parked_at = active, at
        if warp.parked_at != at or active != lanes:
            _fail_parked(launch, warp, absent if warp.parked_at == at else active)
        return 0
    if instruction.op == op.SHUFFLE:
        shuffle(launch, warp, instruction, rows, active)
    elif instruction.op == op.VOTE:
        vote(instruction, rows, active)
    elif instruction.op == op.WARP_BARRIER:
        synchronise_lanes(launch, warp, rows[instruction.d], active)
    else:
        launch.votes += count_bits(lanes_where(rows, instruction.a) & active)
        warp.barrier_at = at
    return lanes


@device
def _begin_block(launch, warps, history):
    launch.block_began = history[launch.blocks_done, launch.threads] = tick(launch)
    launch.has_fenced = False
    for index in range(len(warps)):
        warp = warps[index]
        warp.first_thread, warp.barrier_at = WARP * index, END
        warp.live = ALL_LANES >> max(WARP * (index + 1) - launch.threads, 0)
        warp.depth = warp.parked = warp.has_ticket = 0
        _push(warp, 0, warp.live, END)


@device
def _set_special_registers(launch, warp, rows):
    y, x = divmod(launch.block_index, launch.width)
    for lane in range(WARP):
        values = (warp.first_thread + lane, lane, x, y, launch.threads, launch.width, launch.height)
        for row in range(len(values)):
            rows[row, lane] = values[row]


@device
def _pass_barrier(launch, warps):
    """Returns whether any warp was at one. As on a card, it does not wait for those that ended."""
    at, has_ticket = END, 0
    for index in range(len(warps)):
        warp = warps[index]
        has_ticket |= warp.has_ticket
        if at == END:
            at = warp.barrier_at
        elif warp.barrier_at != END and warp.barrier_at != at:
            launch.fault_at = warp.barrier_at
            fail(launch, state.SPLIT_BARRIER, warp.first_thread, at)
    for index in range(len(warps)):
        warps[index].barrier_at, warps[index].has_ticket = END, has_ticket
    launch.barrier, launch.last_votes, launch.votes = tick(launch), launch.votes, 0
    return at != END


def _run_grid(launches, warps, code, outputs, registers, regions, history):
    launch = launches[0]
    launch.launch_began = tick(launch)
    for parameter in outputs:
        watch(launch, regions, launch.parameters[parameter])
    for done in range(len(history)):
        launch.blocks_done = done
        launch.block_index = len(history) - 1 - done if launch.reverse else done
        _begin_block(launch, warps, history)
        is_running = True
        while is_running:
            for turn in range(len(warps)):
                index = len(warps) - 1 - turn if launch.reverse else turn
                rows = registers[index % len(registers)]
                _set_special_registers(launch, warps[index], rows)
                _run_warp(launch, warps[index], code, rows, regions, history)
                if launch.fault:
                    return
            is_running = _pass_barrier(launch, warps)
            if launch.fault:
                return


# Numba's cache would notice edits to this file alone, but it also goes by the function's name.
_COMPILED_FILES = (
    "arithmetic collectives memory opcodes ordering regions rows scalars state traffic"
)
_SOURCES = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED_FILES.split()]
_run_grid.__qualname__ += hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:16]
run_grid = numba.njit(cache=True, **OPTIONS)(_run_grid)
