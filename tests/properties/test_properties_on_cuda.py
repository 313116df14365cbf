"""The experiments on the CUDA backend, emulated, against the CPU."""

import numpy as np
import pytest
from emulator import emulated_backend
from models import toy_model
from property_points import arrays_of, crystal_of, protocol_of

from mdflow.engine import Simulation, select_backend

CRYSTAL = crystal_of("(Mg,Ni)O")
STRETCH = {"direction": "x", "strain_rate_per_s": 1e12, "max_strain": 0.05}


def reduced(method, options, backend):
    built, result = CRYSTAL.built, None
    protocol = protocol_of(method, options, 100.0, 0.0, built)
    if protocol.stages:
        simulation = Simulation([built], toy_model(), protocol, [1], backend)
        while not simulation.finished:
            simulation.advance(10**6)
        (result,) = simulation.results()
    return arrays_of(method, options, CRYSTAL, built, result, toy_model(), backend)


@pytest.mark.parametrize(
    ("method", "options"),
    [("static", {}), ("elastic", {"sampling_ps": 0.05, "strain": 0.01}), ("tensile", STRETCH)],
)
def test_both_backends_give_the_same_arrays(method, options):
    on_cpu = reduced(method, options, select_backend("cpu", 1))
    emulated = reduced(method, options, emulated_backend())
    assert emulated.keys() == on_cpu.keys()
    # What is left of the forces at a minimum is rounding, which differs.
    assert all(arrays.pop("force_left_eV_A", 0) < 1e-4 for arrays in (on_cpu, emulated))
    numeric = [name for name, array in on_cpu.items() if array.dtype.kind == "f" and array.size]
    assert numeric
    for name in numeric:
        scale = float(np.nanmax(abs(on_cpu[name])))
        found, expected = emulated[name], on_cpu[name]
        if name == "rdf":
            # Rounding may put a pair on the other side of a bin's edge.
            gaps = np.cumsum(found - expected, axis=-1)
            assert np.count_nonzero(abs(gaps) > 1e-3 * scale) <= 2
        else:
            assert found == pytest.approx(expected, abs=1e-3 * scale, nan_ok=True), name
