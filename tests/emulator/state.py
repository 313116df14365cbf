"""The records that Python prepares and the compiled interpreter works on."""

import numpy as np

WARP, MOST_THREADS = 32, 1024
ALL_LANES = LOW_WORD = 2**32 - 1
END = -1
"""Where paths rejoin that never do."""

SPECIAL_REGISTERS = ("%tid.x", "%laneid", "%ctaid.x", "%ctaid.y", "%ntid.x", "%nctaid.x")
SPECIAL_REGISTERS += ("%nctaid.y",)
"""A warp's first registers. Each is a row of 32 int64, with anything above a value's width."""
SPARE_ROW = ADDRESS_ROW = len(SPECIAL_REGISTERS)

COUNTERS = (
    "warp_instructions",
    "global_loads",
    "global_stores",
    "global_atomics",
    "load_sectors",
    "store_sectors",
    "atomic_sectors",
    "local_accesses",
    "shared_accesses",
    "shared_wavefronts",
    "bank_conflicts",
)

OUTSIDE, MISALIGNED, UNWRITTEN, RACE, STALE, DIVERGED = range(1, 7)
NOT_A_MEMBER, ABSENT_SOURCE, SPLIT_BARRIER, TRAPPED, ENDLESS = range(7, 12)


def _record(scalars, **arrays):
    fields = [(name, np.int64) for name in scalars.split()]
    return np.dtype(fields + [(name, np.int64, shape) for name, shape in arrays.items()])


INSTRUCTION = _record(
    # `statements` is 1 for the first operation of a PTX instruction, and 0 for the others.
    # `mask` and `sign` are those of the operands' type, whose width is `bytes`.
    "op statements guard negated mode mask sign bytes "
    # A result that is `direct` may be written in every lane, whether active or not.
    "result direct a b c d "
    # Memory: the address is register `a` plus `offset`, cut by `address_mask`, plus `window`.
    "offset address_mask window elements "
    "target rejoin",
    values=4,
)

WARP_STATE = _record(
    # `parked` lanes wait at a warp operation for others, which are on another path.
    "first_thread live depth parked parked_at barrier_at synced has_ticket",
    # The stack of paths that have yet to run.
    next=2 * WARP + 2,
    lanes=2 * WARP + 2,
    rejoin=2 * WARP + 2,
    # When each lane last synchronised with each other, by barriers for a part of the warp.
    met=(WARP, WARP),
)

LAUNCH = _record(
    "width height threads reverse block_index blocks_done "
    "now launch_began block_began barrier has_fenced votes last_votes "
    "fault fault_at fault_thread fault_detail fault_address " + " ".join(COUNTERS),
    parameters=4096,
    distinct=WARP,
    bank_depths=WARP,
    # For each thread: its latest fence, and the latest barriers before that.
    fenced=MOST_THREADS,
    barrier_before_fence=MOST_THREADS,
    sync_before_fence=MOST_THREADS,
)

REGION = _record("low high host shadow watched granule_bits bytes_per_thread is_poisoned may_race")
