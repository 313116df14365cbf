"""Time correlations C(l) = Σ_t Σ_i a_i(t) b_i(t − l), over a ring of each atom's latest samples.

Reading the ring costs more than the arithmetic, so it is read once for a batch of new samples.
A mean squared displacement sums [a_i(t) − b_i(t − l)]² in the same way. Expanded into products,
it would lose its short lags to rounding.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import NO_ALARM, Array
from mdflow.jit import device, lanes, traced

BATCH = 8
"""New samples, and lags, that are multiplied together."""


class History(NamedTuple):
    members: Array
    """(R, tiles·lanes) int32: the atom in each place, or −1."""
    ring: Array
    """(R, tiles, channels, slots, lanes) float32. It holds one batch more than the lags."""
    sample_every: int
    lead: int
    """Slots left before the first sample, so that the first time origin begins a batch."""


class Products(NamedTuple):
    chunks: Array
    """(R, chunks, 3) int32: the first tile, the end, and the class of the atoms in between."""
    terms: Array
    """(terms, 2) int32: the channels of a and b."""
    partial: Array
    """(R, chunks, terms, lags, lanes) float32: the latest batch's sums."""
    totals: Array
    """(R, classes, terms, lags)."""


@device
def slot_at(history: History, step: int) -> int:
    """Where the latest sample is."""
    return (step // history.sample_every + history.lead) % history.ring.shape[3]


@traced
def _no_sums(ring: Any) -> Any:
    return lanes.zeros_like(ring[0, 0, 0], BATCH)


def _pairs(ring: Any, tile: Any, channels: Any, firsts: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each new sample, with the old one at each of a batch of lags."""
    new, old = ring[tile, channels[0]], ring[tile, channels[1]]
    newest, earlier, later = firsts
    window = [old[first + k] for first in (earlier, later) for k in range(BATCH)]
    for k in range(BATCH):
        yield new[newest + k], [window[BATCH + k - lag] for lag in range(BATCH)]


@traced
def _add_products(sums: Any, ring: Any, tile: Any, channels: Any, firsts: Any, taken: Any) -> Any:
    """The samples that a batch still lacks are zero, so they add nothing."""
    for new, olds in _pairs(ring, tile, channels, firsts):
        sums = sums + [new * old for old in olds]
    return sums


@traced
def _add_squares(sums: Any, ring: Any, tile: Any, channels: Any, firsts: Any, taken: Any) -> Any:
    for k, (new, olds) in enumerate(_pairs(ring, tile, channels, firsts)):
        weight = np.where(taken > k, 1.0, 0.0)
        sums = sums + [weight * change * change for change in (new - old for old in olds)]
    return sums


@traced
def _keep_sums(partial: Any, chunk: Any, term: Any, first_lag: Any, sums: Any) -> None:
    for lag in range(BATCH):
        partial[chunk, term, first_lag + lag] = sums[lag]


@cache
def correlation_kernel(threads: int, squares: bool) -> Any:
    """`threads` share a tile: one with vectors, or a warp. They have one item each."""
    add_tile = _add_squares if squares else _add_products

    @traced
    def open_lanes(array: Any, replica: Any, lane: Any) -> Any:
        return lanes.lanes_of(array[replica], lane if threads > 1 else None)

    @device
    def correlate(
        replica: int,
        item: int,
        worker: int,
        alarm: Array,
        steps: Array,
        history: History,
        products: Products,
    ) -> None:
        if alarm[0] != NO_ALARM:
            return
        piece, lane = item // threads, item % threads
        slots, terms = history.ring.shape[3], len(products.terms)
        blocks = slots // BATCH - 1
        first_lag, series = piece % blocks * BATCH, piece // blocks
        chunk, term = series // terms, series % terms
        latest = slot_at(history, steps[replica])
        newest = latest // BATCH * BATCH
        later = (newest + slots - first_lag) % slots
        firsts = (newest, (later + slots - BATCH) % slots, later)
        channels = (products.terms[term, 0], products.terms[term, 1])
        ring = open_lanes(history.ring, replica, lane)
        sums = _no_sums(ring)
        for tile in range(products.chunks[replica, chunk, 0], products.chunks[replica, chunk, 1]):
            sums = add_tile(sums, ring, tile, channels, firsts, latest - newest + 1)
        _keep_sums(open_lanes(products.partial, replica, lane), chunk, term, first_lag, sums)

    return correlate


@device
def total_products(replica: int, item: int, worker: int, alarm: Array, products: Products) -> None:
    """In a fixed order, whichever threads found them."""
    if alarm[0] != NO_ALARM:
        return
    _, chunks, _, lags, width = products.partial.shape
    term, lag = item // lags, item % lags
    for chunk in range(chunks):
        total = 0.0
        for lane in range(width):
            total += products.partial[replica, chunk, term, lag, lane]
        products.totals[replica, products.chunks[replica, chunk, 2], term, lag] += total
