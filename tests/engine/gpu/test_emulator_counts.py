"""The emulator's counts, on patterns of access whose cost on a card is known."""

import numpy as np
import pytest

pytest.importorskip("numba_cuda")
from emulator.handwritten import SYNC_WARP, run


@pytest.mark.parametrize(
    ("stride", "offset", "load", "sectors"),
    [
        (0, 0, "u32 %x", 1),
        (4, 0, "u32 %x", 4),
        (4, 4, "u32 %x", 5),
        (-4, 124, "u32 %x", 4),
        (8, 0, "u32 %x", 8),
        (64, 0, "u32 %x", 32),
        (-128, 3968, "u32 %x", 32),
        (16, 0, "v4.u32 {%x, %y, %z, %w}", 16),
    ],
)
def test_sectors(stride, offset, load, sectors):
    body = f"mad.wide.s32 %a, %t, {stride}, %g; ld.global.{load}, [%a+{offset}];"
    counts = run(body, blocks=3)[1]
    assert (counts.global_loads, counts.load_sectors) == (3, 3 * sectors)


def test_stores_atomics_and_instructions_are_counted_for_the_active_lanes():
    body = "st.global.u32 [%own], 1; setp.lt.u32 %p, %t, 9; @%p red.global.add.u32 [%own+512], 1;"
    counts = run(body, threads=40)[1]
    assert (counts.global_stores, counts.store_sectors) == (2, 5)
    assert (counts.global_atomics, counts.atomic_sectors, counts.sectors) == (9, 2, 7)
    assert counts.warp_instructions == 2 * (6 + 3 + 1)


def test_paths_rejoin_after_a_loop_of_uneven_length():
    loop = "mov.u32 %x, 0; again: add.s32 %x, %x, 1; setp.le.u32 %p, %x, %t; @%p bra again;"
    words, counts = run(f"{loop} activemask.b32 %y; add.s32 %x, %x, %y; st.global.u32 [%own], %x;")
    assert np.array_equal(words[:32], np.arange(32))
    assert counts.warp_instructions == 6 + 1 + 3 * 32 + 3 + 1


@pytest.mark.parametrize(
    ("words", "index", "wavefronts", "conflicts"),
    [
        (1, "mov.u32 %x, %t", 1, 0),
        (1, "mov.u32 %x, 7", 1, 0),
        (1, "mul.lo.u32 %x, %t, 2", 2, 1),
        (1, "mul.lo.u32 %x, %t, 3", 1, 0),
        (1, "mul.lo.u32 %x, %t, 32", 32, 31),
        (1, "and.b32 %x, %t, 1; mul.lo.u32 %x, %x, 32", 2, 1),
        (2, "mov.u32 %x, %t", 2, 0),
        (2, "shr.u32 %x, %t, 1", 1, 0),
        (2, "mul.lo.u32 %x, %t, 2", 4, 2),
        (4, "mov.u32 %x, %t", 4, 0),
        (4, "mov.u32 %x, 0", 2, 0),
        (4, "mul.lo.u32 %x, %t, 2", 8, 4),
        (4, "mul.lo.u32 %x, %t, 3", 4, 0),
    ],
)
def test_bank_conflicts(words, index, wavefronts, conflicts):
    fill = "".join(f"st.shared.u32 [%mine+{128 * row}], 0;" for row in range(32)) + SYNC_WARP
    load = {1: "u32 %x", 2: "u64 %a", 4: "v4.u32 {%x, %y, %z, %w}"}[words]
    counts = run(f"{fill} {index}; mad.lo.u32 %y, %x, {4 * words}, %s; ld.shared.{load}, [%y];")[1]
    assert (counts.shared_accesses, counts.shared_wavefronts) == (33, 32 + wavefronts)
    assert counts.bank_conflicts == conflicts


def test_distant_sectors_that_several_lanes_share_count_once():
    body = "and.b32 %x, %t, 3; mad.wide.u32 %a, %x, 1024, %g; ld.global.u32 %x, [%a];"
    assert run(body)[1].load_sectors == 4
