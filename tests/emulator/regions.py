"""The emulated card's addresses, whose high bits name the array that they were derived from.

So an access that runs past its array is caught even where the host has another one next to it.
"""

import weakref

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator.state import REGION

REGION_BITS = 40
ORIGIN = 1 << (REGION_BITS - 1)
SHARED, LOCAL = 1, 2
STAMPS = 3
"""The shadow of each word has its latest write, read and atomic."""
GAP = -1
"""In place of the write, between two variables in shared or local memory."""
POISON = 0xA5
"""Each byte of an `empty` array."""


def address_of(region, offset=0):
    return (region << REGION_BITS) + ORIGIN + offset


class Allocation:
    """Host memory with its shadow. Races are told apart down to a word, or an item if smaller."""

    def __init__(self, array, is_poisoned=False):
        self.start, end = byte_bounds(array)
        self.granule_bits = min(array.itemsize, 4).bit_length() - 1
        self.shadow = np.zeros(((end - self.start >> self.granule_bits) + 1, STAMPS), np.int64)
        self.watched = np.zeros(1, np.int64)
        """When the latest launch began that may write here. Other launches' reads cannot race."""
        self.is_poisoned, self.views = is_poisoned, {}

    def region(self, low, high, bytes_per_thread=0):
        places = (low, high, self.start, self.shadow.ctypes.data, self.watched.ctypes.data)
        return (*places, self.granule_bits, bytes_per_thread, self.is_poisoned, False)


class AddressSpace:
    def __init__(self):
        self.table = np.zeros(1024, REGION)
        self._used, self._allocations = LOCAL + 1, {}

    def allocation(self, array, is_poisoned=False):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) not in self._allocations:
            self._allocations[id(array)] = Allocation(array, is_poisoned)
            weakref.finalize(array, self._free, id(array))
        return self._allocations[id(array)]

    def _free(self, key):
        for region in self._allocations.pop(key).views.values():
            self.table[region] = 0

    def pointer(self, view):
        """An allocation starts on a boundary of every size, as CuPy's do."""
        allocation = self.allocation(view)
        low, high = (bound - allocation.start for bound in byte_bounds(view))
        extent = (low, high if view.size else low)
        if extent not in allocation.views:
            if self._used == len(self.table):
                self.table = np.concatenate([self.table, np.zeros_like(self.table)])
            self.table[self._used] = allocation.region(*extent)
            allocation.views[extent] = self._used
            self._used += 1
        return address_of(allocation.views[extent], view.ctypes.data - allocation.start)

    def allow_races(self, address):
        if LOCAL < address >> REGION_BITS < self._used:
            self.table["may_race"][address >> REGION_BITS] = True


ADDRESSES = AddressSpace()
