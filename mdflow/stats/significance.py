"""Which of several effects are resolved, and what would resolve the rest."""

import math
from collections.abc import Sequence

import scipy

from mdflow.stats.estimate import Estimate, full_error, joint_freedom, student, with_interval

LEVEL = 0.05
POWER_QUANTILE = 0.8416
"""A shift this many standard errors beyond a threshold is found four times in five."""
MOST_SAMPLING = 1000.0


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The second less the first."""
    variances = [full_error(first) ** 2, full_error(second) ** 2]
    freedom = joint_freedom(variances, [first.freedom, second.freedom])
    return with_interval(second.mean - first.mean, math.sqrt(sum(variances)), freedom)


def _p_value(effect: Estimate) -> float:
    """The two-sided p-value: the chance of an effect this large where there is none."""
    return 2 * float(scipy.special.stdtr(effect.freedom, -abs(effect.mean) / effect.error))


def resolved(effects: Sequence[Estimate], level: float = LEVEL) -> list[bool]:
    """Holm's method: the chance of calling any absent effect resolved is at most `level`."""
    chances = [_p_value(effect) for effect in effects]
    verdicts = [False] * len(effects)
    for rank, index in enumerate(sorted(range(len(effects)), key=chances.__getitem__)):
        if not chances[index] <= level / (len(effects) - rank):
            break
        verdicts[index] = True
    return verdicts


def more_sampling(effect: Estimate, comparisons: int) -> float:
    """How many times the sampling would resolve an effect of this size four times in five."""
    if not effect.mean:
        return math.inf
    level, noise = LEVEL / comparisons, effect.error / abs(effect.mean)
    factor = max(1.1, ((POWER_QUANTILE - float(scipy.special.ndtri(level / 2))) * noise) ** 2)
    while (student(effect.freedom * factor, level) + POWER_QUANTILE) * noise > math.sqrt(factor):
        factor *= 1.05
    return factor


def advice(factor: float, kappas: Sequence[Estimate]) -> str:
    if factor > MOST_SAMPLING:
        return "no practical amount of sampling would settle so small an effect"
    thermal = sum((each.thermal_error or each.error) ** 2 for each in kappas)
    what = "arrangements" if sum(each.error**2 for each in kappas) > 2 * thermal else "sampling"
    return f"about {factor:.{0 if factor >= 10 else 1}f} times the {what} would settle it"


def spelled_out(mean: float, error: float, sign: str = "") -> str:
    """For a sentence: both to the error's second digit, and never with a power of ten."""
    digits = max(0, 1 - math.floor(math.log10(error))) if 0 < error < math.inf else 3
    return f"{mean:{sign}.{digits}f} ± {error:.{digits}f}".replace("-", "−")
