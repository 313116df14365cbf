"""Time whole MD steps, the building of neighbour lists included."""

from time import perf_counter

from mdflow.engine import Backend, Simulation
from mdflow.engine.cpu.backend import CpuBackend

STRIDE = 8
"""The steps that the engine chains."""
_WARMING_SHARE, _ROUNDS = 0.4, 10


def short(number: float) -> str:
    mantissa, exponent = f"{number:.2e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def md_speed(simulation: Simulation, seconds: float) -> float:
    """Atom-steps a second, from about this long a run once its kernels are compiled.

    The first part is not timed: in it the crystal warms up, and the list's skin adapts.
    """
    simulation.advance(STRIDE)
    _steps_per_s(simulation, _WARMING_SHARE * seconds)
    atoms = sum(map(len, simulation.systems()))
    return atoms * _steps_per_s(simulation, (1 - _WARMING_SHARE) * seconds)


def _steps_per_s(simulation: Simulation, seconds: float) -> float:
    began, first, strides = perf_counter(), simulation.steps_done, 1
    while True:
        simulation.advance(strides * STRIDE)
        elapsed = perf_counter() - began
        rate = (simulation.steps_done - first) / elapsed
        if elapsed >= seconds:
            return rate
        strides = max(1, int(rate * seconds / _ROUNDS / STRIDE))


def backends_by_family(device: Backend) -> dict[str, Backend]:
    """The best family first. On a GPU each is held to its default variant, with no tuning."""
    if isinstance(device, CpuBackend):
        return dict.fromkeys(device.families, device)
    from mdflow.engine.cuda.backend import CudaBackend
    from mdflow.engine.cuda.variants import DEFAULTS

    assert isinstance(device, CudaBackend)
    return {each.family: CudaBackend(device.gpu, variant=each) for each in DEFAULTS}
