"""Whether an earlier access is sure to have happened before this one, on any card.

A clock ticks at each barrier, fence and block. An access leaves a stamp: the time, above its
instruction, scope and thread. The scope says how far apart the accesses are that the stamp stands
for, since a word keeps only one stamp for all its readers, and one for all its atomics.

Blocks are ordered only by a fence and then an atomic, such as taking a ticket. `history` has a row
for each block so far: for each thread the time up to which its accesses were published in that way,
and last the time at which the block began.
"""

from emulator.scalars import lowest_bit
from emulator.state import MOST_THREADS, WARP
from mdflow.jit.device import device

TICK = 1 << 32
ONE_THREAD, LANES, WARPS, BLOCKS = range(4)
_SCOPE_BIT, _INSTRUCTION_BIT = 10, 12


@device
def tick(launch):
    launch.now += TICK
    return launch.now


@device
def stamp_of(launch, at, thread):
    return launch.now | at << _INSTRUCTION_BIT | thread


@device
def with_scope(stamp, scope):
    return stamp | scope << _SCOPE_BIT


@device
def thread_of(stamp):
    return stamp & (MOST_THREADS - 1)


@device
def scope_of(stamp):
    return stamp >> _SCOPE_BIT & 3


@device
def instruction_of(stamp):
    return (stamp & (TICK - 1)) >> _INSTRUCTION_BIT


@device
def unordered_scope(launch, warp, history, stamp, thread):
    """ONE_THREAD if all that the stamp stands for is ordered before `thread`; else their scope."""
    other = thread_of(stamp)
    apart = ONE_THREAD if other == thread else LANES if other ^ thread < WARP else WARPS
    scope = BLOCKS if stamp < launch.block_began else max(apart, scope_of(stamp))
    if scope == ONE_THREAD or (scope <= WARPS and stamp < launch.barrier):
        return ONE_THREAD
    if scope == LANES and stamp < max(warp.synced, warp.met[thread % WARP, other % WARP]):
        return ONE_THREAD
    if warp.has_ticket:
        block = launch.blocks_done
        while stamp < history[block, launch.threads]:
            block -= 1
        if stamp < history[block, other]:
            return ONE_THREAD
    return scope


@device
def synchronise_lanes(launch, warp, members, active):
    """A barrier for the warp, or for each of the groups that the lanes' masks name."""
    now = tick(launch)
    while active:
        group = members[lowest_bit(active)] & active
        active &= ~group
        if group == warp.live:
            warp.synced = now
            return
        for other in range(WARP):
            latest = now if group >> other & 1 else 0
            for lane in range(WARP):
                latest = max(latest, warp.met[lane, other] * (group >> lane & 1))
            for lane in range(WARP):
                if group >> lane & 1:
                    warp.met[lane, other] = latest


@device
def fence(launch, warp, active):
    now, launch.has_fenced = tick(launch), True
    for lane in range(WARP):
        if active >> lane & 1:
            thread = warp.first_thread + lane
            launch.fenced[thread], launch.barrier_before_fence[thread] = now, launch.barrier
            launch.sync_before_fence[thread] = warp.synced


@device
def publish(launch, warp, history, thread):
    """An atomic publishes what came before its thread's fence, or a fence that it awaited."""
    for other in range(launch.threads):
        time, awaited = launch.barrier_before_fence[thread], launch.barrier
        if other ^ thread < WARP:
            time = max(time, launch.sync_before_fence[thread])
            awaited = max(awaited, warp.synced, warp.met[thread % WARP, other % WARP])
        if other == thread or launch.fenced[other] < awaited:
            time = max(time, launch.fenced[other])
        history[launch.blocks_done, other] = max(history[launch.blocks_done, other], time)
