"""What a step costs on a card beside its forces, and what its fused kernels must not break."""

from dataclasses import replace

import numpy as np
import pytest
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model

from mdflow.core.protocol import Correlation, Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp
from mdflow.engine import Simulation
from mdflow.engine.neighbour_list import MAX_SKIN_A

pytest.importorskip("numba_cuda")
from emulator import emulated_backend
from gpus import emulated_only, gpu_backend

from mdflow.engine.cuda.variants import DEFAULTS

MODEL, CRYSTAL = toy_model(), rock_salt(2)


def hnemd(steps, kelvin=300, force_per_A=1e-3, **changes):
    thermostat = Thermostat("nose-hoover", kelvin, 200)
    stage = Stage(steps, 2.0, thermostat, None, kelvin, None, (0, 0, force_per_A), 4, 4)
    return Protocol((replace(stage, **changes),))


def started(systems, protocol, backend):
    simulation = Simulation(systems, MODEL, protocol, range(len(systems)), backend)
    simulation.advance(0)
    return simulation


@emulated_only
def test_a_step_has_fewer_than_ten_launches_and_few_atomics_for_its_totals():
    """With a sample of both correlations at every step, which no study exceeds."""
    backend, every_step = emulated_backend(), Correlation(1, 2, 2)
    simulation = started(
        [CRYSTAL], hnemd(18, 10, spectrum=every_step, vibrations=every_step), backend
    )
    simulation.advance(2)
    (counts := backend.gpu.counts).clear()
    simulation.advance(16)
    assert counts["correlate"].launches == 4
    assert sum(each.launches for each in counts.values()) / 16 == 9.5
    atomics = counts["collect_and_sum_drive"].global_atomics + counts["second_half"].global_atomics
    assert 0 < atomics / 16 / len(CRYSTAL) < 2


@emulated_only
def test_the_host_reads_only_the_alarm_after_a_block_with_no_sample():
    backend = emulated_backend()
    simulation = started([CRYSTAL], hnemd(16, 10, thermo_every=16, heat_every=16), backend)
    for reads in (1, 2):
        backend.gpu.events.clear()
        simulation.advance(8)
        assert backend.gpu.events.count("read") == reads


@emulated_only
@pytest.mark.parametrize("reverse", [False, True])
def test_a_stale_list_costs_no_atom_its_kick_and_needs_no_new_binding(reverse, monkeypatch):
    protocol, systems = hnemd(32, 1000), [CRYSTAL, CRYSTAL]
    roomy = Simulation(systems, MODEL, protocol, [0, 1], emulated_backend())
    roomy._field.neighbours.skin = MAX_SKIN_A
    roomy.advance(0)
    monkeypatch.setattr(roomy._field, "rebuild", lambda: pytest.fail("this list was to last"))
    expected = finish(roomy)

    # Arrays that were made for the thickest skin have room for every list with the thinnest.
    backend = emulated_backend(reverse)
    simulation = Simulation(systems, MODEL, protocol, [0, 1], backend)
    field, driver, outcomes = simulation._field, backend.gpu.driver, []
    field.neighbours.skin = MAX_SKIN_A
    simulation.advance(0)
    field.neighbours.skin, field.neighbours.change_skin = 0.25, lambda steps: None
    assert not field.rebuild()
    rebuild = field.rebuild
    monkeypatch.setattr(field, "rebuild", lambda: outcomes.append(rebuild()) or outcomes[-1])
    monkeypatch.setattr(backend.gpu, "bind", lambda *_: pytest.fail("a kernel was bound anew"))
    captures, capture = [], backend.gpu.capture
    monkeypatch.setattr(backend.gpu, "capture", lambda it: captures.append(len(it)) or capture(it))
    driver.counts.clear()
    found = finish(simulation)
    assert len(outcomes) > 2 and not any(outcomes)
    assert captures and len(captures) == len(set(captures))
    # A short-lived list keeps the blocks short, so that few steps are launched in vain.
    assert 0 < driver.counts["first_half_and_place"].launches - 32 < 8 * len(outcomes)
    assert np.array_equal([*map(numbers_of, found)], [*map(numbers_of, expected)])


@pytest.mark.parametrize("variant", DEFAULTS, ids=lambda variant: variant.family)
def test_replicas_of_their_own_elements_temperatures_and_forces_give_their_own_numbers(variant):
    pure = replace(CRYSTAL, numbers=np.where(CRYSTAL.numbers > 8, 28, 8))
    systems, protocols = [CRYSTAL, pure], [hnemd(8), hnemd(8, 1500, 1e-2)]
    together = run(systems, MODEL, protocols, gpu_backend(variant=variant))
    (alone,) = run(systems[1:], MODEL, protocols[1], gpu_backend(variant=variant), [1])
    assert np.array_equal(numbers_of(together[1]), numbers_of(alone))


def test_more_replicas_than_a_warp_has_lanes_are_closed_with_the_cpu_s_totals(cpu):
    """Their eight atoms fill no warp, either."""
    cluster = replace(rock_salt(1, 0.05), cell=15 * np.eye(3))
    systems, protocol = [cluster] * 34, hnemd(1, thermo_every=1, heat_every=1)
    on_gpu, on_cpu = (run(systems, MODEL, protocol, each) for each in (gpu_backend(), cpu))
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        for name in ("kinetic_eV", "potential_eV", "pressure_GPa", "heat_current"):
            found, expected = (getattr(each.stages[0], name) for each in (ours, theirs))
            assert abs(found - expected).max() < 1e-4 * abs(expected).max(), name


@pytest.mark.parametrize("reverse", [False, True])
def test_no_replica_closes_the_step_in_which_another_blows_up(reverse):
    simulation = started([CRYSTAL] * 3, Protocol((Stage(8, 2.0),)), gpu_backend(reverse))
    simulation._stepper.control.energy_limit[1] = 0
    with pytest.raises(BlowUp, match="at step 1 of") as caught:
        simulation.advance(8)
    steps = simulation._backend.to_host(simulation._stepper.control.step)
    assert caught.value.replica == 1 and not steps.any()
