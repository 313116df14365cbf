"""Find damage in an HDF5 file from before files carried a checksum of their whole.

Only its arrays have checksums, one for each chunk, so the rest is checked for sense.
"""

import math
import re
import struct
from collections import defaultdict

import h5py

_HEAP = re.compile(b"GCOL\x01\0\0\0")
_HEAP_HEADER_BYTES = 16
_NEVER_ZERO = re.compile(r".*[/_](numbers|cell)|/production/(spectrum/)?\w+")


def check_heaps(content: bytes) -> None:
    """Walk the heaps that hold text. HDF5 itself would loop for ever at a zeroed entry."""
    for heap in _HEAP.finditer(content):
        end = heap.start() + struct.unpack_from("<Q", content, heap.end())[0]
        place = heap.start() + _HEAP_HEADER_BYTES
        while place + _HEAP_HEADER_BYTES <= end:
            number, size = struct.unpack_from("<H6xQ", content, place)
            if number:
                place += _HEAP_HEADER_BYTES + (size + 7) // 8 * 8
            elif (place := place + size) != end:  # Entry 0 is the free space, and comes last.
                raise ValueError("a heap is broken")


def check_contents(file: h5py.File) -> None:
    """Read every attribute and array, and raise if one cannot be as it was written."""

    def check(_: str, item: h5py.Group | h5py.Dataset) -> None:
        dict(item.attrs)
        if isinstance(item, h5py.Dataset):
            _check_array(item)

    check("", file)
    file.visititems(check)


def _check_array(dataset: h5py.Dataset) -> None:
    if dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype, logical=True):
        raise ValueError("an array has a strange type")
    if dataset.shape != dataset.maxshape or (dataset.ndim and not dataset.fletcher32):
        raise ValueError("an array has lost its shape or its checksum")
    if not dataset.ndim or not dataset.size:
        return
    # HDF5 reads a chunk that its index has lost as zeros, and crashes on one whose size is zero.
    chunks = list(dataset.iter_chunks())
    for chunk in chunks:
        _, stored = dataset.id.read_direct_chunk(tuple(part.start for part in chunk))
        if len(stored) != math.prod(dataset.chunks) * dataset.dtype.itemsize + 4:
            raise ValueError("a chunk has the wrong size")
    values = dataset[()]
    # The checksum of zeros is zero, so a chunk that is wholly zeroed passes it.
    if _NEVER_ZERO.fullmatch(dataset.name):
        columns = defaultdict(set)
        for chunk in chunks:
            columns[tuple(part.start for part in chunk[1:])].add(bool(values[chunk].any()))
        if not values.any() or {True, False} in columns.values():
            raise ValueError("a chunk is zeroed")
