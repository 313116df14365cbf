"""Measure and wrap a figure's text without drawing it."""

from functools import cache

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from mdflow.render.wording import printable


@cache
def _em_width(character: str) -> float:
    font = FontProperties(size=100)
    pair, alone = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (pair - alone) / 100


def text_inches(text: str, size_pt: float) -> float:
    return max(sum(map(_em_width, line)) for line in text.split("\n")) * size_pt / 72


def wrap(text: str, width: float, size_pt: float, lines: int = 3) -> str:
    """Lines `width` inches wide, broken at spaces if possible. Too long a text loses its middle."""
    rest = printable(text).strip()
    done: list[str] = []

    def fitting(part: str, room: float) -> int:
        reach = np.cumsum([_em_width(character) for character in part[:200]]) * size_pt / 72
        return int(np.searchsorted(reach, room))

    while (end := fitting(rest, width)) < len(rest):
        if len(done) == lines - 1:
            head, tail = fitting(rest, width / 2 - 0.06), fitting(rest[::-1], width / 2 - 0.06)
            rest = f"{rest[:head]}…{rest[len(rest) - tail :]}"
            break
        space = rest.rfind(" ", end // 2, end + 1)
        end = space if space > 0 else end
        done.append(rest[:end])
        rest = rest[end:].lstrip()
    return "\n".join([*done, rest])
