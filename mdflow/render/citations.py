"""Number the works that a page cites, in the order of their first use."""

import re

from mdflow.render.content import Section


class Citations:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, *works: str) -> str:
        return f"[{', '.join(str(self._number(work)) for work in works)}]"

    def after(self, sentence: str, *works: str) -> str:
        """The sentence, with the citation before its full stop."""
        return f"{sentence.removesuffix('.')} {self(*works)}."

    def renumbered(self, section: Section) -> str:
        """A section's methods, with its own numbers replaced by the page's."""

        def replacement(match: re.Match[str]) -> str:
            own = [int(digits) for digits in match[1].split(",")]
            if not all(1 <= number <= len(section.references) for number in own):
                return match[0]
            return f"[{', '.join(str(self._number(section.references[n - 1])) for n in own)}]"

        return re.sub(r"\[([1-9][0-9]?(?:, ?[1-9][0-9]?)*)\]", replacement, section.methods)

    def listed(self) -> list[str]:
        return [f"[{number}] {work}" for work, number in self._numbers.items()]

    def _number(self, work: str) -> int:
        return self._numbers.setdefault(work, len(self._numbers) + 1)
