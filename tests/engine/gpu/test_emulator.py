"""The emulator finds each planted fault and passes its mended twin."""

from typing import Any, NamedTuple

import numba
import numpy as np
import pytest

pytest.importorskip("numba_cuda")
from emulator import (
    Divergence,
    EmulatedGpu,
    KernelFault,
    Race,
    StrayAccess,
    Unsupported,
    UnwrittenRead,
)
from emulator.handwritten import FENCE, FULL, SYNC_BLOCK, SYNC_WARP, run

from mdflow.engine.cuda.toolkit import cuda


def exchange(distance, space="shared"):
    """Each thread writes its word, and after the `?` reads that of another."""
    own, other = ("%mine", "%y") if space == "shared" else ("%own", "%a")
    find = "mad.lo.u32 %y, %x, 4, %s;" if space == "shared" else "mad.wide.u32 %a, %x, 4, %g;"
    start = f"st.{space}.u32 [{own}], 0; {SYNC_BLOCK} st.{space}.u32 [{own}], %t;"
    return f"{start} ? xor.b32 %x, %t, {distance}; {find} ld.{space}.u32 %z, [{other}];"


_ALL_READ = f"st.shared.u32 [%mine], 0; {SYNC_BLOCK} ld.shared.u32 %x, [tile];"
_LOW_HALF = "setp.lt.u32 %p, %t, 16;"
_FIRST = "setp.eq.u32 %p, %t, 0;"
_LAST = "setp.eq.u32 %p, %t, 63;"
_HALF_MASKS = f"{_LOW_HALF} selp.b32 %w, 0xffff, 0xffff0000, %p; bar.warp.sync %w;"
_PAIR_MASKS = "and.b32 %w, %t, 30; shl.b32 %w, 3, %w; bar.warp.sync %w;"
_SKIP = f"{_LOW_HALF} @%p bra joined;"
_JOINED = "joined: st.global.u32 [%own], %t;"

# A body with a gap, its grid, what is wrong in the gap, what is right there, and the report.
PLANTED = {
    "lanes": (exchange(1), (32, 1), "", SYNC_WARP, Race, "ld.shared.*races.*st.shared"),
    "lanes in global memory": (exchange(1, "global"), (32, 1), "", SYNC_WARP, Race, "global array"),
    "lanes of other groups": (exchange(4), (32, 1), _PAIR_MASKS, _HALF_MASKS, Race, "races"),
    "a shuffle is no barrier": (
        exchange(1),
        (32, 1),
        f"shfl.sync.bfly.b32 %w, %t, 1, 31, {FULL};",
        SYNC_WARP,
        Race,
        "races",
    ),
    "warps": (exchange(32), (64, 1), SYNC_WARP, SYNC_BLOCK, Race, "races for shared"),
    "a write after other lanes' reads": (
        f"{_ALL_READ} ? {_FIRST} @%p st.shared.u32 [tile], 1;",
        (32, 1),
        "",
        SYNC_WARP,
        Race,
        "st.shared.*ld.shared.*other lanes",
    ),
    "a write after other warps' reads": (
        f"{_ALL_READ} ? {_LAST} @%p st.shared.u32 [tile], 1;",
        (64, 1),
        SYNC_WARP,
        SYNC_BLOCK,
        Race,
        "races",
    ),
    "blocks": (
        "? st.global.u32 [%own], %b;",
        (32, 2),
        SYNC_BLOCK,
        "mad.wide.u32 %own, %b, 128, %own;",
        Race,
        "another block",
    ),
    "a write after another block's read": (
        "ld.global.u32 %x, [%g]; setp.eq.u32 %p, %b, 1; @%p st.global.u32 [%g+?], 1;",
        (1, 2),
        "0",
        "4",
        Race,
        "other block",
    ),
    "a sum without atomics": (
        "? ",
        (1, 2),
        "ld.global.u32 %x, [%g]; add.s32 %x, %x, 1; st.global.u32 [%g], %x;",
        "red.global.add.u32 [%g], 1;",
        Race,
        "another block",
    ),
    "atomics on a word that is being cleared": (
        f"{_FIRST} @%p st.shared.u32 [tile], 0; ? atom.shared.add.u32 %x, [tile], 1;",
        (32, 1),
        "",
        SYNC_WARP,
        KernelFault,
        "atom.shared.*(races|nothing has written)",
    ),
    "a read among atomics": (
        "red.global.add.u32 [%g], 1; ? ld.global.u32 %x, [%g];",
        (64, 1),
        SYNC_WARP,
        SYNC_BLOCK,
        Race,
        "red.global.*ld.global",
    ),
    "the read-only cache": (
        "st.global.u32 [%own], 1; ld.global?.u32 %x, [%own];",
        (32, 1),
        ".nc",
        ".cg",
        Race,
        "stale",
    ),
    "a shuffle that half the warp skips": (
        f"{_SKIP} shfl.sync.bfly.b32 %x, %t, 1, 31, ?; {_JOINED}",
        (32, 1),
        FULL,
        "0xffff0000",
        Divergence,
        "shfl.*waits for lanes 0x0000ffff",
    ),
    "a guarded vote": (
        f"{_LOW_HALF} @%p vote.sync.ballot.b32 %x, %p, ?;",
        (32, 1),
        FULL,
        "0xffff",
        Divergence,
        "vote.*waits for lanes 0xffff0000",
    ),
    "a lane outside its mask": ("bar.warp.sync ?;", (32, 1), "0xffff", FULL, Divergence, "leaves"),
    "a shuffle from a lane that has left": (
        f"{_LOW_HALF} @!%p ret; shfl.sync.bfly.b32 %x, %t, ?, 31, {FULL};",
        (32, 1),
        "16",
        "8",
        Divergence,
        "thread 15 .*reads lane 31",
    ),
    "a barrier that half a warp skips": (
        f"setp.lt.u32 %p, %t, ?; @%p bra joined; {SYNC_BLOCK} {_JOINED}",
        (64, 1),
        "16",
        "0",
        Divergence,
        "bar.sync.*waits for lanes",
    ),
    "warps at different barriers": (
        f"setp.lt.u32 %p, %t, ?; @%p bra other; {SYNC_BLOCK} ret; other: {SYNC_BLOCK}",
        (64, 1),
        "32",
        "64",
        Divergence,
        "another warp",
    ),
    "unwritten shared memory": (
        "st.shared.u32 [%mine], 1; ld.shared.u32 %x, [%mine+?];",
        (32, 1),
        "128",
        "0",
        UnwrittenRead,
        "shared address",
    ),
    "shared memory of another block": (
        "setp.le.u32 %p, %b, ?; @%p st.shared.u32 [%mine], 1; ld.shared.u32 %x, [%mine];",
        (32, 2),
        "0",
        "1",
        UnwrittenRead,
        r"block \(1, 0\)",
    ),
    "unwritten local memory": (
        "setp.lt.u32 %p, %t, ?; @%p st.local.u32 [stack], 1; ld.local.u32 %x, [stack];",
        (32, 1),
        "31",
        "32",
        UnwrittenRead,
        "thread 31 .*local address",
    ),
    "past a global array": (
        "st.global.u32 [%own+?], 1;",
        (32, 1),
        "3972",
        "3968",
        StrayAccess,
        "thread 31 .*byte 4096 of a global array of 4096",
    ),
    "before one": ("ld.global.u32 %x, [%own+?];", (32, 1), "-4", "0", StrayAccess, "byte -4"),
    "no allocation": ("mov.u64 %a, ?; ld.u32 %x, [%a];", (32, 1), "64", "%g", StrayAccess, "in no"),
    "past shared memory": ("st.shared.u32 [%mine+?], 1;", (32, 1), "3972", "0", StrayAccess, "out"),
    "before it": ("st.shared.u32 [%mine+?], 1;", (32, 1), "-4", "0", StrayAccess, "outside"),
    "past local memory": ("st.local.u32 [stack+?], 1;", (32, 1), "8", "4", StrayAccess, "outside"),
    "a misaligned vector": (
        "ld.global.v4.u32 {%x, %y, %z, %w}, [%g+?];",
        (32, 1),
        "8",
        "16",
        StrayAccess,
        "ld.global.v4.*misaligned",
    ),
    "a trap": ("setp.eq.u32 %p, %t, ?; @%p trap;", (32, 1), "5", "32", Unsupported, "thread 5"),
    "an unknown instruction": (
        "? %x, %t, %t, %t;",
        (32, 1),
        "sad.u32",
        "mad.lo.u32",
        Unsupported,
        "sad",
    ),
    "an unknown register": ("mov.u32 %x, ?;", (32, 1), "%clock", "%laneid", Unsupported, "%clock"),
    "an unknown modifier": ("add?.s32 %x, %t, %t;", (32, 1), ".sat", "", Unsupported, "add.sat"),
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_named_and_its_mended_twin_passes(fault, reverse):
    body, grid, wrong, right, kind, report = PLANTED[fault]
    run(body.replace("?", right), *grid, reverse=reverse)
    with pytest.raises(kind, match=f"^planted: .*{report}"):
        run(body.replace("?", wrong), *grid, reverse=reverse)


def last_block_sums(before_ticket):
    """Each thread leaves a part, and the block with the last ticket adds them up."""
    return f"""
    mad.wide.u32 %a, %b, 256, %own; add.s32 %x, %b, 1; st.global.u32 [%a+256], %x;
    {before_ticket} mov.u32 %y, 0; {_FIRST} @%p atom.global.add.u32 %y, [%g+2048], 1;
    setp.eq.u32 %q, %y, 2; bar.red.or.pred %q, 0, %q; @!%q ret;
    ld.volatile.global.u32 %x, [%own+256]; ld.global.cg.u32 %y, [%own+512];
    ld.global.u32 %z, [%own+768]; add.s32 %x, %x, %y; add.s32 %x, %x, %z;
    st.global.u32 [%own], %x; @%p st.global.u32 [%g+2048], 0;
    """


@pytest.mark.parametrize("reverse", [False, True])
def test_the_last_block_may_read_what_the_others_fenced_before_their_tickets(reverse):
    for right in (FENCE + SYNC_BLOCK, f"{SYNC_BLOCK} {_FIRST} @%p {FENCE}"):
        words, _ = run(last_block_sums(right), 64, 3, reverse=reverse)
        assert set(words[:64]) == {6} and words[512] == 0
    for wrong in (SYNC_BLOCK, FENCE, f"membar.cta; {SYNC_BLOCK}"):
        with pytest.raises(Race, match="another block"):
            run(last_block_sums(wrong), 64, 3, reverse=reverse)


def test_the_last_block_may_read_and_clear_a_total_of_atomics():
    body = """
    red.global.add.u32 [%g], 1; ? atom.global.inc.u32 %y, [%g+4], 2; setp.ne.u32 %p, %y, 2; @%p ret;
    ld.volatile.global.u32 %x, [%g]; st.global.u32 [%g+8], %x; st.global.u32 [%g], 0;
    """
    assert run(body.replace("?", FENCE), 1, 3)[0][:3].tolist() == [0, 0, 3]
    with pytest.raises(Race, match="other blocks"):
        run(body.replace("?", ""), 1, 3)


def test_lanes_that_reach_a_shuffle_by_two_paths_meet_there():
    body = f"""
    {_LOW_HALF} @%p bra both; setp.eq.u32 %q, %t, 99; @%q bra joined;
    both: shfl.sync.bfly.b32 %t, %t, 16, 31, {FULL}; {_JOINED}
    """
    assert np.array_equal(run(body)[0][:32], np.arange(32) ^ 16)


def test_a_warp_that_waits_for_a_later_block_is_stopped():
    with pytest.raises(KernelFault, match="does not end"):
        run("again: ld.volatile.global.u32 %x, [%g]; setp.eq.u32 %p, %x, 0; @%p bra again;", 1)


def _copy(source, target):
    target[cuda.threadIdx.x] = source[cuda.threadIdx.x]


def test_an_empty_array_may_be_read_only_where_a_kernel_or_the_host_wrote():
    gpu = EmulatedGpu()
    empty, zeros = gpu.xp.empty(8, np.float32), gpu.xp.zeros(8, np.float32)
    gpu.bind(_copy, (1, 1), 4, zeros, empty)()
    empty[4:6] = 1
    gpu.bind(_copy, (1, 1), 6, empty, zeros)()
    with pytest.raises(UnwrittenRead, match=r"_copy: `ld.*thread 6 .*byte 24"):
        gpu.bind(_copy, (1, 1), 7, empty, zeros)()


def test_a_slice_ends_where_it_does_and_not_where_its_allocation_does():
    gpu = EmulatedGpu()
    both = gpu.xp.zeros(16, np.float32)
    gpu.bind(_copy, (1, 1), 4, both[:4], both[8:])()
    with pytest.raises(StrayAccess, match="byte 16 of a global array of 16"):
        gpu.bind(_copy, (1, 1), 5, both[:4], both[8:])()


class Alarmed(NamedTuple):
    other: Any
    alarm: Any


def _set_field(fields):
    fields[1][0] = cuda.threadIdx.x


def _set_argument(alarm):
    alarm[0] = cuda.threadIdx.x


def test_only_the_alarm_may_be_raced_on():
    gpu = EmulatedGpu()
    words = [gpu.xp.zeros(1, np.int64) for _ in range(4)]
    gpu.bind(_set_argument, (2, 1), 32, words[0])()
    gpu.bind(_set_field, (2, 1), 32, Alarmed(words[1], words[2]))()
    with pytest.raises(Race):
        gpu.bind(_set_field, (2, 1), 32, (words[3], words[1]))()


def _sum_rows(values, totals):
    sums = cuda.shared.array(4, numba.float64)
    thread, row = cuda.threadIdx.x, cuda.blockIdx.y * cuda.gridDim.x + cuda.blockIdx.x
    total = values[row, thread]
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(-1, total, step)
    if thread % 32 == 0:
        sums[thread // 32] = total
    cuda.syncthreads()
    if thread == 0:
        totals[row] = sums[0] + sums[1] + sums[2] + sums[3]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cooperative_sum_from_numba_cuda_on_a_grid_of_two_axes(reverse):
    gpu, values = EmulatedGpu(reverse), np.arange(6 * 128.0).reshape(6, -1) ** 2
    totals = gpu.xp.empty(6)
    launch = gpu.bind(_sum_rows, (3, 2), 128, gpu.xp.asarray(values), totals)
    launch(), launch()
    assert np.array_equal(gpu.to_host(totals), values.sum(axis=1))
    counts = gpu.counts["_sum_rows"]
    assert (counts.launches, counts.global_loads, counts.global_stores) == (2, 48, 12)
