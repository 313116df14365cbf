"""Where a study's potentials came from, and what is known against them."""

from collections.abc import Mapping

from mdflow.core.catalogue.cards import Card
from mdflow.render.content import Block, Caution, Section


def potential_section(cards: Mapping[str, Card | None]) -> Section:
    blocks: list[Block] = []
    for name, card in cards.items():
        if card is None:
            blocks.append(
                f"“{name}” is a file of the study's own. It has no card, so mdflow does not know "
                "what it was fitted to, or how well."
            )
            continue
        blocks.append(f"The potential is “{name}”. {card.source} {card.range} {card.errors}")
        if card.against:
            blocks.append(Caution(card.against, f"What is known against “{name}”"))
    return Section("The potential" + "s" * (len(cards) > 1), blocks, anchor="potential")
