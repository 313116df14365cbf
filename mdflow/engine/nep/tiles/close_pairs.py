"""The pass that picks out the neighbours within the angular cutoff, and applies ZBL on its way."""

from typing import Any

from mdflow.engine.nep.physics import zbl
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.tile import (
    Tile,
    any_within,
    kept_pair,
    kept_places,
    no_reaction,
    send,
    send_reaction,
)
from mdflow.jit import device, traced
from mdflow.jit.values import FLOAT32, INT32, convert


@traced
def _nothing_yet(tile: Any) -> Any:
    return convert(0, INT32, tile.own_rows.width), convert(0, FLOAT32, tile.own_rows.width)


@traced
def _append(scratch: Any, count: Any, pair: Any, cutoff: Any) -> Any:
    """Every lane writes, but only those within the cutoff move on to their next place."""
    scratch.close[count] = pair.rows[()]
    return count + (pair.distance < cutoff)


@traced
def _repel(nep: Any, tile: Any, kind: Any, pair: Any, energy: Any) -> Any:
    """Each atom of a pair has half of its energy."""
    distance = pair.distance
    pair_energy, slope = zbl.repulsion(distance, nep.zbl[tile.kind, kind, : zbl.PARAMETERS])
    return energy + 0.5 * pair_energy, (-0.5 * tile.scale * slope / distance) * pair.vector


@traced
def _keep(scratch: Any, count: Any, place: Any, energy: Any) -> None:
    scratch.close_count[0] = count
    scratch.energies[place] = energy


@device
def find_close_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
    """The list has one order, so this pass cannot be shared out."""
    count, energy = _nothing_yet(tile)
    reaction = no_reaction(tile)
    for kind in range(len(tile.counts)):
        cutoff, zbl_cutoff = nep.angular_cutoff[tile.kind, kind], nep.zbl[tile.kind, kind, 0]
        either = cutoff if cutoff > zbl_cutoff else zbl_cutoff
        for place in kept_places(tile, scratch, kind):
            pair = kept_pair(scratch, place)
            if any_within(pair, either):
                count = _append(scratch, count, pair, cutoff)
                if any_within(pair, zbl_cutoff):
                    energy, force = _repel(nep, tile, kind, pair, energy)
                    reaction = send(tile, pair, force, reaction)
    _keep(scratch, count, len(scratch.energies) - 1, energy)
    send_reaction(tile, reaction)
