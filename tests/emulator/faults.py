"""What the emulator can find wrong with a kernel, in words."""

from emulator import state
from emulator.ordering import instruction_of, scope_of, thread_of
from emulator.regions import ADDRESSES, LOCAL, REGION_BITS, SHARED, address_of


class KernelFault(Exception):
    """Not an MdflowError, so that the product cannot take it for a variant to pass over."""


class Race(KernelFault):
    pass


class Divergence(KernelFault):
    pass


class UnwrittenRead(KernelFault):
    pass


class StrayAccess(KernelFault, IndexError):
    pass


class Unsupported(KernelFault):
    pass


def fault_of(name, texts, launch):
    """The exception for a launch that stopped."""
    at, thread, detail = (int(launch[f"fault_{key}"]) for key in ("at", "thread", "detail"))
    place = _place(int(launch["fault_address"]))
    match launch["fault"]:
        case state.OUTSIDE:
            kind, what = StrayAccess, f"goes outside its array, to {place}"
        case state.MISALIGNED:
            kind, what = StrayAccess, f"is misaligned, at {place}"
        case state.UNWRITTEN:
            kind, what = UnwrittenRead, f"reads {place}, which nothing has written"
        case state.RACE:
            kind, what = Race, f"races for {place} with {_access(detail, texts, launch)}"
        case state.STALE:
            other = _access(detail, texts, launch)
            kind, what = Race, f"may read a stale copy of {place}, after {other}"
        case state.DIVERGED:
            kind, what = Divergence, f"waits for lanes {detail:#010x}, which go another way"
        case state.NOT_A_MEMBER:
            kind, what = Divergence, f"is run by a lane that its mask {detail:#010x} leaves out"
        case state.ABSENT_SOURCE:
            kind, what = Divergence, f"reads lane {detail}, which takes no part"
        case state.SPLIT_BARRIER:
            kind, what = Divergence, f"waits while another warp is at the barrier #{detail}"
        case state.TRAPPED:
            kind, what = Unsupported, "is a trap, or a call or slow path that cannot be followed"
        case _:
            kind, what = KernelFault, "is in a loop that does not end"
    y, x = divmod(int(launch["block_index"]), int(launch["width"]))
    return kind(f"{name}: `{texts[at]}` (#{at}) in thread {thread} of block ({x}, {y}) {what}")


def _place(address):
    number = address >> REGION_BITS
    offset = address - address_of(number)
    if number in (SHARED, LOCAL):
        return f"{'shared' if number == SHARED else 'local'} address {offset}"
    if not (0 < number < len(ADDRESSES.table) and ADDRESSES.table[number]["host"]):
        return f"address {address:#x}, in no allocation"
    low, high = (int(ADDRESSES.table[number][key]) for key in ("low", "high"))
    return f"byte {offset - low} of a global array of {high - low} bytes"


def _access(stamp, texts, launch):
    at = instruction_of.py_func(stamp)
    block = "this" if stamp >= launch["block_began"] else "another"
    others = ("", " and other lanes", " and other warps", " and other blocks")
    who = f"thread {thread_of.py_func(stamp)} of {block} block{others[scope_of.py_func(stamp)]}"
    return f"`{texts[at]}` (#{at}) in {who}"
