"""The seam between the engine and a device."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from mdflow.engine.variant import Variant

Launch = Callable[[], None]


class Backend(Protocol):
    name: str
    description: str
    """Which device this is, and why it was chosen."""
    xp: Any
    """NumPy, or CuPy."""
    families: tuple[str, ...]
    """Of the kernels that it can run, the best first."""
    lanes: int
    """Atoms in a tile."""
    total_copies: int
    """Private copies of a kernel's totals; `worker` is below this."""
    memory_bytes: float
    """The device's own memory; infinite if it has only the host's."""

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """A new device array, aligned for vectors."""

    def to_host(self, array: Any) -> np.ndarray:
        """A copy on the host. This waits for the device."""

    def force_copies(self, tiles: int) -> int:
        """How many private copies of the force sums these tiles need."""

    def scratch_tiles(self, tiles: int) -> int:
        """How many of these tiles are worked on at once."""

    def fuse(self, first: Any, second: Any) -> Any:
        """For `bind`: two kernels of the same three arrays, in one launch. On each item, the second
        may need only what the first did for that item.
        """

    def bind(
        self, kernel: Any, replicas: int, items: int, *arrays: Any, heavy: bool = False
    ) -> Launch:
        """A call that runs the kernel on each item of each replica, without waiting for the device.

        `heavy` says that an item takes microseconds, not nanoseconds.
        """

    def bind_totalling(
        self, kernel: Any, then: Any, replicas: int, items: int, *arrays: Any
    ) -> Launch:
        """Likewise for a kernel that adds to totals; after it, `then` runs once for each replica.

        Both take the same arrays. `kernel` may also be given items beyond the last, to fill a warp.
        """

    def bind_tiles(self, kernel: Any, tiles: int, *arrays: Any) -> Launch:
        """Likewise for a kernel of (tile, lane, three arrays). A CPU's lane is None, for all."""

    def bind_passes(
        self, passes: Sequence[tuple[Any, int]], tiles: int, block: int, arrays: Any
    ) -> list[Launch]:
        """Launches that take every tile through these passes, in order.

        Each is a function of (tile, lane, worker, scratch tile, part, parts, arrays), given with
        the most parts into which its work divides.
        """

    def chain(self, launches: Sequence[Launch], as_graph: bool = True) -> Callable[[int], None]:
        """A call that makes these launches in order, as many times over as it is told."""

    def default_variant(self, field: Any) -> Variant:
        """For a ForceField, with no tuning: of the best family that can run its potential."""

    def choose_variant(
        self, field: Any, family: str | None, saved: Sequence[int], atom_steps: float
    ) -> Variant:
        """For a run this long. `family` and `saved` are its earlier choices, or None and zeros."""


def upload(backend: Backend, array: Any, dtype: Any) -> Any:
    """A new device array with this host array's content."""
    host = np.ascontiguousarray(array, dtype)
    copy = backend.zeros(host.shape, dtype)
    copy[...] = backend.xp.asarray(host)
    return copy


def assign(backend: Backend, target: Any, values: Any) -> None:
    """Overwrite a device array in place, so that bound kernels see the change."""
    target[...] = backend.xp.asarray(np.asarray(values, target.dtype))
