"""The works that the methods cite, numbered in the order of their first use."""

import re

from mdflow.render.content import Section

WORKS = {
    "nep": "Z. Fan et al., Phys. Rev. B 104, 104309 (2021).",
    "gpumd": "Z. Fan et al., J. Chem. Phys. 157, 114801 (2022).",
    "heat current": "Z. Fan et al., Phys. Rev. B 92, 094301 (2015).",
    "evans": "D. J. Evans, Phys. Lett. A 91, 457 (1982).",
    "hnemd": "Z. Fan, H. Dong, A. Harju and T. Ala-Nissila, Phys. Rev. B 99, 064308 (2019).",
    "green": "M. S. Green, J. Chem. Phys. 22, 398 (1954).",
    "kubo": "R. Kubo, J. Phys. Soc. Jpn. 12, 570 (1957).",
    "nemd": "Z. Li et al., J. Chem. Phys. 151, 234105 (2019).",
    "lengths": "P. K. Schelling, S. R. Phillpot and P. Keblinski, Phys. Rev. B 65, 144306 (2002).",
    "spectrum": (
        "A. J. Gabourie, Z. Fan, T. Ala-Nissila and E. Pop, Phys. Rev. B 103, 205421 (2021)."
    ),
    "quantum": "Y. Wang et al., Phys. Rev. B 107, 054303 (2023).",
    "force error": "X. Wu et al., J. Chem. Phys. 161, 014103 (2024).",
    "sqs": (
        "A. Zunger, S.-H. Wei, L. G. Ferreira and J. E. Bernard, Phys. Rev. Lett. 65, 353 (1990)."
    ),
    "holm": "S. Holm, Scand. J. Stat. 6, 65 (1979).",
    "nose-hoover": "G. J. Martyna, M. L. Klein and M. Tuckerman, J. Chem. Phys. 97, 2635 (1992).",
    "berendsen": "H. J. C. Berendsen et al., J. Chem. Phys. 81, 3684 (1984).",
    "bussi": "G. Bussi, D. Donadio and M. Parrinello, J. Chem. Phys. 126, 014101 (2007).",
    "langevin": "G. Bussi and M. Parrinello, Phys. Rev. E 75, 056707 (2007).",
}


class Citations:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, *keys: str) -> str:
        return f"[{', '.join(str(self._number(WORKS[key])) for key in keys)}]"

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
