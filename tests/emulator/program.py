"""A PTX module as the arrays that the interpreter runs."""

import numpy as np

from emulator import flow
from emulator import opcodes as op
from emulator.faults import Unsupported
from emulator.lowering import Lowering
from emulator.ptx import parse
from emulator.regions import ADDRESSES, GAP, Allocation
from emulator.state import INSTRUCTION, SPARE_ROW, SPECIAL_REGISTERS, WARP

_FIXED = {"%tid.y": 0, "%tid.z": 0, "%ctaid.z": 0, "%ntid.y": 1, "%ntid.z": 1, "%nctaid.z": 1}
_FIXED |= {"WARP_SZ": WARP}
_REGISTER_FIELDS = ("guard", "result", "a", "b", "c", "d")
_SPARE = "spare row"
_GAP_BYTES = {"shared": 4096, "local": 64}


class Program:
    def __init__(self, name, ptx):
        self._module = module = parse(ptx)
        self._symbols = _FIXED | {
            name: ADDRESSES.pointer(variable.content)
            for name, variable in module.variables.items()
            if variable.space not in _GAP_BYTES
        }
        self._extents = {space: self._lay_out(space) for space in _GAP_BYTES}
        self.texts = []
        """The PTX instruction that each operation came from."""
        operations = self._lower(name)
        self.outputs = np.array(sorted(flow.written_parameters(operations)), np.int64)
        """The parameters that may point to what the kernel writes."""
        blocks = flow.basic_blocks(operations)
        flow.mark_rejoins(operations, blocks)
        self._rows = {name: row for row, name in enumerate((*SPECIAL_REGISTERS, _SPARE))}
        self._row_count = SPARE_ROW + 1
        self.code = self._encode(operations, flow.short_lives(operations, blocks))
        self._refuse_unknown_names(name, operations)

    def _refuse_unknown_names(self, name, operations):
        known = {*SPECIAL_REGISTERS, _SPARE}
        for _, writes in map(flow.reads_and_writes, operations):
            known.update(writes)
        for each in self._rows.keys() - known:
            # NVVM reads numbered registers that it never set, where the value does not matter.
            if isinstance(each, str) and not each[-1].isdigit():
                raise Unsupported(f"{name}: the emulator does not know `{each}`")

    def _lay_out(self, space):
        """Give the variables addresses, with gaps that catch an access that runs past one."""
        extents, end = [], 0
        for name, variable in self._module.variables.items():
            if variable.space == space:
                # No better aligned than it asks to be, so that relying on more is caught.
                start = -(-end // 128) * 128 + _GAP_BYTES[space] + max(variable.alignment, 4)
                self._symbols[name], end = start, start + len(variable.content)
                extents.append((start, end))
        return extents

    def _lower(self, name):
        module, operations, starts = self._module, [], []
        parameters = {each: index for index, each in enumerate(module.parameters)}
        for statement in module.statements:
            try:
                lowered = Lowering(statement, self._symbols, parameters).operations
            except NotImplementedError:
                message = f"{name}: the emulator does not know `{statement.text}`"
                raise Unsupported(message) from None
            lowered[0]["statements"] = 1
            starts.append(len(operations))
            operations += lowered
            self.texts += [statement.text] * len(lowered)
        for each in operations:
            if each["op"] == op.BRANCH:
                each["target"] = starts[module.labels[each["target"]]]
                target = operations[each["target"]]
                if target["op"] == op.EXIT and not target["guard"]:
                    each["op"] = op.EXIT
        return operations

    def _encode(self, operations, last_uses):
        """Short-lived registers share rows, which keeps them in the processor's nearest cache."""
        rows, free, records = self._rows, [], []
        for index, operation in enumerate(operations):
            reads, writes = flow.reads_and_writes(operation)
            for name in reads + writes:
                if name not in rows and name in last_uses and free:
                    rows[name] = free.pop()
                elif name not in rows:
                    rows[name], self._row_count = self._row_count, self._row_count + 1
            fields = operation | {key: rows.get(operation.get(key), 0) for key in _REGISTER_FIELDS}
            fields["values"] = [*map(rows.get, operation.get("values", ())), 0, 0, 0, 0][:4]
            result = operation["result"]
            fields["direct"] = result in last_uses and result not in reads and not fields["guard"]
            records.append(tuple(fields.get(key, 0) for key in INSTRUCTION.names))
            free += [rows[n] for n in dict.fromkeys(reads + writes) if last_uses.get(n) == index]
        return np.array(records, INSTRUCTION)

    def registers(self, warps):
        """With the constants in place. With no barrier, warps run in turn in the same ones."""
        copies = warps if op.BARRIER in self.code["op"] else 1
        words = np.zeros((copies * self._row_count + 1) * WARP, np.int64)
        start = -words.ctypes.data % 64 // 8  # Vectors are quickest within a cache line.
        registers = words[start : start - WARP].reshape(copies, -1, WARP)
        for name, row in self._rows.items():
            if isinstance(name, int):
                registers[:, row] = name
        return registers

    def memory(self, space, copies):
        """A block's shared or local memory: what must be kept alive, and its region."""
        extents, accesses = self._extents[space], np.isin(self.code["op"], (op.LOAD, op.STORE))
        size = -(-extents[-1][1] // 16) * 16 if extents else 0
        granule = int(self.code["bytes"][accesses].min(initial=4))
        content = np.zeros(copies * size // granule, f"i{granule}")
        allocation = Allocation(content)
        writes = allocation.shadow[: len(content), 0].reshape(copies, size // granule)
        writes[:] = GAP
        for start, end in extents:
            writes[:, start // granule : -(-end // granule)] = 0
        return (content, allocation), allocation.region(0, size, size if space == "local" else 0)
