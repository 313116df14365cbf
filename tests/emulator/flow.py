"""What follows from a kernel's branches: where paths rejoin, and which registers live briefly."""

from collections import defaultdict
from itertools import pairwise

from emulator import opcodes as op
from emulator.state import END


def basic_blocks(operations):
    """Lanes can be left waiting only between two of these ranges."""
    starts = {0, len(operations)}
    for index, each in enumerate(operations):
        if each["op"] == op.BRANCH:
            starts |= {each["target"], index + 1}
        elif each["op"] == op.EXIT:
            starts.add(index + 1)
        elif each["op"] >= op.SHUFFLE:
            starts.add(index)
    return [range(*ends) for ends in pairwise(sorted(starts))]


def mark_rejoins(operations, blocks):
    """Give each branch its immediate post-dominator."""
    end = len(blocks)
    dominators = _post_dominators(_successors(operations, blocks))
    owners = {bits: number for number, bits in enumerate(dominators)}
    for number, block in enumerate(blocks):
        nearest = owners.get(dominators[number] & ~(1 << number), end)
        operations[block[-1]]["rejoin"] = END if nearest == end else blocks[nearest].start


def _successors(operations, blocks):
    end, numbers = len(blocks), {block.start: number for number, block in enumerate(blocks)}
    successors = []
    for number, block in enumerate(blocks):
        last = operations[block[-1]]
        if last["op"] == op.BRANCH:
            successors.append([numbers[last["target"]], *([number + 1] if last["guard"] else [])])
        else:
            successors.append([end if last["op"] == op.EXIT and not last["guard"] else number + 1])
    # Lanes that leave early must not keep the rest apart, so such an exit is an edge only in a
    # loop that has no other way out.
    for number in reversed(range(end)):
        if operations[blocks[number][-1]]["op"] == op.EXIT and not _reaches_end(successors, number):
            successors[number].append(end)
    return successors


def _reaches_end(successors, start):
    seen, pending = {start}, [start]
    while pending and (number := pending.pop()) != len(successors):
        pending += set(successors[number]) - seen
        seen.update(successors[number])
    return len(successors) in seen


def _post_dominators(successors):
    """For each block and then the end, a bit for each block that every path from it meets."""
    end = len(successors)
    dominators, before = [-1] * end + [1 << end], None
    while dominators != before:
        before = list(dominators)
        for number in reversed(range(end)):
            common = -1
            for successor in successors[number]:
                common &= dominators[successor]
            dominators[number] = common | 1 << number
    return dominators


def reads_and_writes(operation):
    reads = [operation.get(field) for field in ("guard", "a", "b", "c", "d")]
    writes = [operation["result"]]
    (reads if operation["op"] == op.STORE else writes).extend(operation.get("values", ()))
    return ([each for each in names if each is not None] for names in (reads, writes))


def short_lives(operations, blocks):
    """The last use of each register whose value never leaves the block that sets it."""
    homes, last_uses = {}, {}
    for block in blocks:
        for index in block:
            reads, writes = reads_and_writes(operations[index])
            for name in reads + writes:
                is_set_here = name not in reads and not operations[index]["guard"]
                if homes.setdefault(name, block if is_set_here else None) is not block:
                    homes[name] = None
                last_uses[name] = index
    return {name: index for name, index in last_uses.items() if homes[name]}


def written_parameters(operations):
    """Those from which the address of any store or atomic may be derived."""
    setters = defaultdict(list)
    for each in operations:
        if each["op"] < op.LOAD or each["op"] == op.SHUFFLE:
            setters[each["result"]].append(each)
    pending = [each["a"] for each in operations if each["op"] in (op.STORE, op.ATOMIC)]
    parameters = set()
    while pending:
        for each in setters.pop(pending.pop(), ()):
            pending += map(each.get, "abc")
            if each["op"] == op.PARAMETER:
                parameters.add(each["offset"])
    return parameters
