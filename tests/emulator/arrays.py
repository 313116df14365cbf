"""Stand-ins for CuPy and its arrays."""

from types import SimpleNamespace
from typing import ClassVar

import numpy as np

from emulator.regions import ADDRESSES, POISON


class DeviceArray(np.ndarray):
    """Notes each use that would make a GPU's host wait, and refuses those that CuPy refuses."""

    events: ClassVar[list[str]] = []
    """'launch', 'graph' and 'read', in order."""

    @property
    def data(self):
        return SimpleNamespace(ptr=ADDRESSES.pointer(self))

    def _read(self):
        self.events.append("read")
        return self.view(np.ndarray)

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array.view(DeviceArray)

    def __getitem__(self, key):
        return np.asarray(super().__getitem__(key)).view(DeviceArray)

    def __setitem__(self, key, value):
        assert type(value) is not np.ndarray, "a host array must be uploaded first"
        super().__setitem__(key, value)

    def __bool__(self):
        return bool(self._read())

    def __int__(self):
        return int(self._read())

    def __float__(self):
        return float(self._read())


def _on_device(make):
    return staticmethod(lambda *arguments, **options: make(*arguments, **options).view(DeviceArray))


def _upload(array, dtype=None):
    """A host array is copied, so that a later change to it does not reach the card."""
    return np.array(array, dtype, copy=None if isinstance(array, DeviceArray) else True)


def _poisoned(shape, dtype=float):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = POISON
    ADDRESSES.allocation(array, is_poisoned=True)
    return array


class FakeCuPy:
    ndarray = DeviceArray
    zeros, ones, asarray = _on_device(np.zeros), _on_device(np.ones), _on_device(_upload)
    empty, full = _on_device(_poisoned), _on_device(np.full)
    cuda = SimpleNamespace(runtime=SimpleNamespace(getDevice=lambda: 0))

    def asnumpy(self, array):
        DeviceArray.events.append("read")
        return np.array(array)

    def __getattr__(self, name):
        return getattr(np, name)
