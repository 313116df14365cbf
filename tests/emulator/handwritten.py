"""Run a few lines of PTX as a kernel, to test the emulator itself."""

import numpy as np

from emulator.driver import EmulatedGpu

_MODULE = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry planted(.param .u64 address)
{
  .reg .pred %p, %q; .reg .b32 %t, %b, %x, %y, %z, %w, %s, %mine; .reg .b64 %g, %own, %a;
  .shared .align 16 .b8 tile[4096]; .local .align 4 .b8 stack[8];
  ld.param.u64 %g, [address]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %s, tile;
  mad.wide.u32 %own, %t, 4, %g; mad.lo.u32 %mine, %t, 4, %s;
  BODY
  ret;
}
"""
"""%own and %mine are the thread's words in global and in shared memory."""
FULL = "0xffffffff"
SYNC_WARP, SYNC_BLOCK, FENCE = f"bar.warp.sync {FULL};", "bar.sync 0;", "membar.gl;"


def run(body, threads=32, blocks=1, reverse=False):
    """Returns the words of global memory afterwards, and the counts."""
    gpu = EmulatedGpu(reverse)
    words = gpu.xp.zeros(1024, np.int32)
    gpu.bind(_MODULE.replace("BODY", body), (blocks, 1), threads, words.data.ptr)()
    return gpu.to_host(words), gpu.counts["planted"]
