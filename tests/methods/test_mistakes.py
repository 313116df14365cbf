"""The mistakes of a hand-run study that show in its samples, and every other check."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import (
    CRYSTAL,
    evidence,
    green_kubo_run,
    hnemd_run,
    nemd_run,
    peak,
    point,
    thermo,
    with_spectrum,
    with_vibrations,
)

from mdflow.registry import analyse_point
from mdflow.report.comparison.differences import compare

MIXED = [{"Mg": 1024, "Ni": 1024}, {"O": 2048}]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def only_warning(runs, **fields):
    (warning,) = analyse_point(evidence(runs, **fields)).warnings
    return warning


def with_samples(run, **series):
    return replace(run, samples=replace(run.samples, **series))


def displaced(rng, share):
    moves = 0.15 * rng.normal(size=(len(CRYSTAL), 3)) + [5, 0, 0]
    moves[: int(share * len(moves))] += 5 * rng.normal(size=(int(share * len(moves)), 3))
    return replace(CRYSTAL, positions=CRYSTAL.positions + moves)


def test_sound_runs_raise_no_warning(rng):
    def sound_hnemd():
        runs = [hnemd_run(rng, kelvin=300, arrangement=n, final=final) for n in (1, 2, 3)]
        runs = [with_vibrations(with_spectrum(rng, run, peak(8), blur=0.01)) for run in runs]
        return evidence(runs, sublattices=MIXED)

    def sound_nemd():
        run = with_spectrum(rng, nemd_run(rng, ps=500), peak(8), group=4, blur=0.01)
        return evidence([run], provenance={"cutoff_A": 8.0})

    final = displaced(rng, 0)
    points = [make() for make in (sound_hnemd, sound_nemd) for _ in range(25)]
    points.append(evidence([green_kubo_run(rng) for _ in range(3)]))
    assert [warning for each in points for warning in analyse_point(each).warnings] == []


def test_a_cell_that_was_not_relaxed(rng):
    runs = [hnemd_run(rng, GPa=4.3)]
    assert "4.30 GPa: set pressure_GPa" in only_warning(runs, target_pressure_GPa=None)
    assert "4.30 GPa and not 0: raise relaxation_ps" in only_warning(runs)
    assert not analyse_point(evidence(runs, target_pressure_GPa=4.2)).warnings


def test_a_frozen_wall_excuses_some_tension_but_no_compression(rng):
    run = nemd_run(rng)
    for shift, warnings in ((-1, 0), (-5, 1), (1, 1)):
        GPa = run.samples.pressure_GPa + shift * np.array([1, 1, 1, 0, 0, 0])
        strained = with_samples(run, pressure_GPa=GPa)
        assert len(analyse_point(evidence([strained])).warnings) == warnings


def test_the_force_with_the_smallest_error_bar(rng):
    def runs(force):
        return [hnemd_run(rng, 2.5 * (1 + (force / 1.2e-3) ** 2), force, ps=20_000)]

    weak, strong = runs(4e-4), runs(8e-4)
    assert "is non-linear" in only_warning(strong, other_forces=[weak])
    first, second = compare([analyse_point(evidence(each)) for each in (weak, strong)]).points
    assert second.kappa_W_mK.error < first.kappa_W_mK.error
    assert not first.warnings and "non-linear" in second.warnings[0]


@pytest.mark.parametrize(("kappa", "force"), [(2.5, 2e-3), (50, 4e-4)])
def test_a_strong_force_that_was_never_tested(rng, kappa, force):
    assert "may be non-linear" in only_warning([hnemd_run(rng, kappa, force)])


def test_a_strong_force_does_not_hide_behind_the_wide_interval_of_two_arrangements(rng):
    runs = [hnemd_run(rng, kappa, arrangement=n) for n, kappa in enumerate((46, 54))]
    result = analyse_point(evidence(runs))
    assert result.kappa_W_mK.low < 12 and "may be non-linear" in result.warnings[-1]


def test_noise_called_a_trend():
    findings = compare([point(2.580, 0.045), point(2.655, 0.045, material="B")])
    (difference,) = findings.differences
    assert not difference.resolved
    # (1.96 + 0.84)² × 2 × 0.045²/0.075²
    assert difference.more_sampling == pytest.approx(5.65, rel=0.06)
    assert "is not resolved: about 5." in difference.sentence


def test_one_arrangement_for_all_replicas(rng):
    runs = [hnemd_run(rng, ps=20_000) for _ in range(5)]
    mixed = {"counts": {"Mg": 1024, "Ni": 512, "Co": 512, "O": 2048}}
    assert "share one arrangement" in only_warning(runs, provenance={"source": "old"}, **mixed)
    assert not analyse_point(evidence(runs, provenance={"source": "old"})).warnings


def test_a_box_enlarged_without_its_positions(rng):
    rattled = replace(CRYSTAL, positions=displaced(rng, 0).positions)
    run = hnemd_run(rng)
    assert not analyse_point(evidence([replace(run, start=rattled)])).warnings
    enlarged = replace(CRYSTAL, cell=CRYSTAL.cell * 4.304 / 4.2)
    assert "empty slab of 0.8 Å" in only_warning([replace(run, start=enlarged)])


def test_five_replicas_that_agree_by_luck(rng):
    runs = [hnemd_run(rng) for _ in range(5)]
    common = np.mean([run.samples.heat_current for run in runs], axis=(0, 1))
    lucky = [
        with_samples(run, heat_current=heat - heat.mean(axis=0) + common)
        for run in runs
        for heat in [run.samples.heat_current]
    ]
    result = analyse_point(evidence(lucky))
    assert result.kappa_W_mK.error == pytest.approx(result.predicted_error_W_mK, rel=0.2)


def test_the_volume_is_the_one_sampled_and_not_the_one_started_from(rng):
    run = hnemd_run(rng, loud=0)
    stale = replace(run, start=replace(CRYSTAL, cell=CRYSTAL.cell * 4.304 / 4.403))
    assert analyse_point(evidence([stale])).kappa_W_mK.mean == pytest.approx(2.5)


def test_heat_that_crosses_a_thin_wall(rng):
    run = with_spectrum(rng, nemd_run(rng, wall=1), 0.7 * peak(8), group=4)
    fluxes, wall = analyse_point(evidence([run], provenance={"cutoff_A": 8.0})).warnings
    assert "bypasses the channel" in fluxes and "wall is 2.1 Å thick" in wall
    assert "wall is 4.2 Å thick" in only_warning([nemd_run(rng, wall=2)])


def test_negative_mean_free_paths(rng):
    run = with_spectrum(rng, hnemd_run(rng), peak(6), blur=0.02)
    cold = with_spectrum(rng, nemd_run(rng, 2.0, kelvin=20), peak(6), group=4, blur=0.02)
    spectrum = analyse_point(evidence([run], ballistic=[cold])).spectrum
    assert (spectrum.kappa_W_mK_THz.y / spectrum.conductance_GW_m2K_THz.y).min() < -1
    paths = spectrum.mean_free_path_nm.y
    assert 0.5 < np.nanmin(paths) < np.nanmax(paths) < 3
    assert spectrum.resolution_THz == pytest.approx(1)


@pytest.mark.parametrize("share", [0, 0.6])
def test_a_channel_that_is_not_ballistic(rng, share):
    run = with_spectrum(rng, hnemd_run(rng, ps=100), peak(6))
    cold = with_spectrum(rng, nemd_run(rng, 2.0, ps=100, kelvin=20), peak(6), group=4)
    # The baths are 4 K apart, and the five slabs' centres span four fifths of the channel.
    cold.samples.profile.temperature_K[:, 2:-1] = 20 + 4 * share * np.linspace(0.4, -0.4, 5)
    result = analyse_point(evidence([run], ballistic=[cold]))
    assert result.spectrum.ballistic_drop == pytest.approx(share, abs=1e-9)
    said = " ".join(result.warnings)
    assert ("not ballistic, as 60%" in said) == ("upper bounds" in said) == bool(share)


def test_a_profile_stands_in_for_a_temperature_that_was_not_logged(rng):
    run = nemd_run(rng)
    run = with_samples(replace(run, equilibration=run.samples), temperature_K=np.empty(0))
    assert not analyse_point(evidence([run])).warnings
    slabs = run.samples.profile.temperature_K
    slabs[:, 1:] += np.linspace(-30, 30, len(slabs))[:, None]
    drift = only_warning([run]).removeprefix("The temperature drifted by ").split()[0]
    assert float(drift) == pytest.approx(60, abs=3)


def test_no_temperature_in_production(rng):
    run = hnemd_run(rng)
    silent = thermo(rng, 0, CRYSTAL, 900, heat=run.samples.heat_current[:, 1].sum(axis=1))
    run = replace(run, samples=silent, equilibration=run.samples)
    assert "No temperature was logged" in only_warning([run])


def test_a_temperature_that_is_off_or_drifts(rng):
    run = hnemd_run(rng)
    kelvin = run.samples.temperature_K
    assert "950 K and not 900" in only_warning([with_samples(run, temperature_K=kelvin + 50)])
    warming = with_samples(run, temperature_K=kelvin + np.linspace(-30, 30, len(kelvin)))
    drift = only_warning([warming]).removeprefix("The temperature drifted by ").split()[0]
    assert float(drift) == pytest.approx(60, abs=3)


@pytest.mark.parametrize(("share", "words"), [(0.05, "diffuse"), (0.9, "melted")])
def test_atoms_that_leave_their_sites(rng, share, words):
    assert words in only_warning([hnemd_run(rng, final=displaced(rng, share))])


def test_melting_that_shows_only_in_the_energy(rng):
    run = hnemd_run(rng)
    latent = 0.2 * len(CRYSTAL) * (np.arange(4000) > 3000)
    melted = with_samples(run, potential_eV=run.samples.potential_eV + latent)
    assert "may be melting" in only_warning([melted])


def test_runs_that_are_too_short(rng):
    assert "times the production_ps would give 10%" in only_warning([hnemd_run(rng, ps=500)])
    assert "from zero" in only_warning([hnemd_run(rng, force=1e-5, ps=100)])
    assert "misses target_error" in only_warning([hnemd_run(rng)], target_error=0.01)


def test_a_negative_kappa_is_not_blamed_on_a_short_run(rng):
    run = hnemd_run(rng)
    assert "is negative" in only_warning(
        [with_samples(run, heat_current=-run.samples.heat_current)]
    )


@pytest.mark.parametrize(("loud", "words"), [(2.5, "times what"), (0.3, "of what")])
def test_noise_far_from_the_prediction(rng, loud, words):
    assert words in only_warning([hnemd_run(rng, ps=40_000, loud=loud)])


@pytest.mark.parametrize(
    ("shape", "measured"),
    [(0.9 * peak(8), True), (0.9 * peak(8) + 0.1 * peak(47), True), (0.7 * peak(8), False)],
)
def test_a_broken_sum_rule(rng, shape, measured):
    run = with_spectrum(rng, hnemd_run(rng, ps=20_000), shape, measured=measured)
    assert "breaks its sum rule" in only_warning([run])


def test_classical_statistics_in_the_cold(rng):
    cold = hnemd_run(rng, kelvin=100)
    assert "frozen out" in only_warning([cold])
    assert "quantum heat capacity is" in only_warning([with_vibrations(cold)])
    assert not analyse_point(evidence([with_vibrations(cold, 1, 2)])).warnings


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "green-kubo", "driving_force_per_A": None}, "Green–Kubo gives 3.00"),
        ({"supercell": "4x4x4"}, "size of the cell"),
        ({"engine": "gpumd"}, "gpumd gives"),
    ],
)
def test_settings_that_should_agree(change, words):
    apart = compare([point(2.5, 0.1), point(3.0, 0.1, **change)])
    assert all(words in each.warnings[0] for each in apart.points)
    close = compare([point(2.5, 0.1), point(2.7, 0.1, **change)])
    assert not any(each.warnings for each in close.points)


def test_mixed_potentials_in_one_comparison():
    mixed = compare([point(2.5, 0.1), point(3.0, 0.1, material="B", potential="other")])
    assert all("different potential" in each.warnings[0] for each in mixed.points)
    crossed = [point(2.5, 0.1, material=m, potential=p) for m in "AB" for p in ("one", "other")]
    assert not any(each.warnings for each in compare(crossed).points)
