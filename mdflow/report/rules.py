"""The rules that every method's analysis shares, as a paper's methods would state them."""

TRANSIENT = (
    "The start of each run was dropped until the drive had acted for a settling time ({}), and for "
    "as long as its leading tenths differed from its second half at the 0.1% level, up to half a "
    "run."
)
BLOCKS = (
    "Thermal noise was estimated from 5 to 20 block averages of each run, or from the replicas "
    "where they disagreed beyond it. The variance that theory predicts was used instead of a "
    "smaller one from blocks that were too short, or that fell below it at the 1% level."
)
NO_BLOCKS = (
    "Where only the autocorrelation had been kept, thermal noise was taken as that of a Gaussian "
    "current, σ² = 2.8 κ² times the cut-off over the time sampled, or from the replicas where they "
    "disagreed beyond it."
)
INTERVALS = "Each ± is one standard error, and 95% intervals are from Student's t."
ARRANGEMENTS = (
    "Arrangements were weighted equally, and the standard error is the larger of the thermal error "
    "and that from their scatter. The interval is that of their means unless these agreed closely. "
    "Where they did, it is the thermal one at a level of 82 to 94%, which makes the two cases "
    "together cover 95%; it can then be narrower than two standard errors."
)
TARGET = "Runs were lengthened in steps, within a budget, towards a relative standard error of {}."
LENGTHS = "Several lengths were extrapolated to the bulk linearly in 1/κ against 1/L."
SPECTRUM = (
    "Spectra are Hann-windowed cosine transforms of the virial–velocity correlation over both "
    "signs of time. The quantum correction weights κ(ω) by x²eˣ/(eˣ − 1)², with x = ħω/(kB T)."
)
MEAN_FREE_PATHS = (
    "Mean free paths are κ(ω) over the G(ω) of a cold, short NEMD channel, taken as ballistic, and "
    "are given only where each exceeds three standard errors."
)
COMPARISONS = (
    "Differences and slopes were judged by Welch's t test, at 5% over all comparisons of one kind "
    "together (Holm's method)."
)
