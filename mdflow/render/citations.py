"""Number the works that a page cites, in the order of their first use."""


class Citations:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, *works: str) -> str:
        numbers = [self._numbers.setdefault(work, len(self._numbers) + 1) for work in works]
        return f"[{', '.join(map(str, numbers))}]"

    def after(self, sentence: str, *works: str) -> str:
        """The sentence, with the citation before its full stop."""
        return f"{sentence.removesuffix('.')} {self(*works)}."

    def listed(self) -> list[str]:
        return [f"[{number}] {work}" for work, number in self._numbers.items()]
