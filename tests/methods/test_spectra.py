from dataclasses import replace

import numpy as np
import pytest
from scipy import constants, stats
from synthetic_runs import evidence, hnemd_run, nemd_run, peak, with_spectrum, with_vibrations

from mdflow.registry import analyse_point

rng = np.random.default_rng(0)
RUN = hnemd_run(rng, kelvin=300, loud=0)


def spectrum_of(shape, **fields):
    return analyse_point(evidence([with_spectrum(rng, RUN, shape)], **fields)).spectrum


def test_the_spectrum_has_the_shape_and_area_put_in():
    spectrum = spectrum_of(peak(12.5, 3))
    curve = spectrum.kappa_W_mK_THz
    assert curve.y == pytest.approx(2.5 * stats.norm.pdf(curve.x, 12.5, 3), abs=0.005)
    assert spectrum.total_W_mK.mean == pytest.approx(2.5, rel=1e-4)
    assert spectrum.sum_rule == pytest.approx(1, rel=1e-4)
    assert spectrum.resolution_THz == pytest.approx(1)
    assert spectrum.bands[2] == pytest.approx((10, 15, 2.5 * 0.5953), rel=0.01)


def test_the_quantum_correction_is_einsteins_heat_capacity():
    def energy(kelvin):
        return constants.h * 12e12 / np.expm1(constants.h * 12e12 / (constants.k * kelvin))

    capacity = (energy(300.5) - energy(299.5)) / constants.k
    found = spectrum_of(peak(12, 0.5)).quantum_total_W_mK.mean
    assert found == pytest.approx(2.5 * capacity, rel=0.002)


def louder(run, factor):
    """As when the atoms summed, or the transient, carried more heat than the whole run did."""
    spectrum = run.samples.spectrum
    scaled = replace(
        spectrum, correlation=factor * spectrum.correlation, direct=factor * spectrum.direct
    )
    return replace(run, samples=replace(run.samples, spectrum=scaled))


def einstein(THz, kelvin):
    x = constants.h * THz * 1e12 / (constants.k * kelvin)
    return x**2 * np.exp(x) / np.expm1(x) ** 2


@pytest.mark.parametrize(("make", "group"), [(hnemd_run, None), (nemd_run, 4)])
def test_the_quantum_kappa_is_a_share_of_kappa_whatever_the_spectrum_adds_up_to(make, group):
    own = np.random.default_rng(1)
    run = with_spectrum(own, make(own, kelvin=900), peak(12, 0.5), group)
    result = analyse_point(evidence([louder(run, 1.3)]))
    kappa, spectrum = result.kappa_W_mK, result.spectrum
    assert spectrum.total_W_mK.mean == pytest.approx(1.3 * kappa.mean, rel=0.01)
    assert spectrum.quantum_total_W_mK.mean == pytest.approx(kappa.mean * einstein(12, 900), 1e-3)


def test_noise_cannot_lift_the_quantum_kappa_above_kappa_or_make_one_of_nothing():
    own = np.random.default_rng(1)
    dipping = with_spectrum(own, RUN, 1.3 * peak(2, 0.5) - 0.3 * peak(20))
    assert analyse_point(evidence([dipping])).spectrum.quantum_total_W_mK.mean == pytest.approx(2.5)
    backwards = louder(with_spectrum(own, RUN, peak(10)), -1)
    assert np.isnan(analyse_point(evidence([backwards])).spectrum.quantum_total_W_mK.mean)


def test_the_quantum_kappa_has_the_error_that_it_shows_over_many_studies():
    own = np.random.default_rng(2)
    found = [
        analyse_point(
            evidence([with_spectrum(own, hnemd_run(own, kelvin=300), peak(10), blur=0.03)])
        ).spectrum.quantum_total_W_mK
        for _ in range(100)
    ]
    errors = np.sqrt(np.mean([each.error**2 for each in found]))
    assert np.std([each.mean for each in found]) == pytest.approx(errors, rel=0.2)


def test_kappa_of_length_tends_to_kappa_whatever_the_spectrum_adds_up_to():
    own = np.random.default_rng(1)
    cold = with_spectrum(own, nemd_run(own, 2.0, kelvin=20), peak(10), group=4)
    run = louder(with_spectrum(own, RUN, peak(10)), 1.3)
    curve = analyse_point(evidence([run], ballistic=[cold])).spectrum.kappa_of_length_W_mK
    assert curve.y[-1] == pytest.approx(2.5, rel=0.015)


def test_one_mean_free_path_gives_the_grey_length_dependence():
    cold = with_spectrum(rng, nemd_run(rng, 2.0, kelvin=20), peak(10), group=4)
    spectrum = spectrum_of(peak(10), ballistic=[cold])
    paths = spectrum.mean_free_path_nm
    known = np.isfinite(paths.y)
    assert paths.y[known] == pytest.approx(1.25, rel=0.02)
    assert known[abs(paths.x - 10) < 4].all() and not known[abs(paths.x - 10) > 6].any()
    curve = spectrum.kappa_of_length_W_mK
    assert curve.y == pytest.approx(2.5 / (1 + 1.25 / curve.x), rel=0.02)


def test_no_length_dependence_is_given_from_mostly_masked_paths():
    cold = with_spectrum(rng, nemd_run(rng, 2.0, kelvin=20), peak(4, 1), group=4)
    spectrum = spectrum_of(peak(10, 3), ballistic=[cold])
    assert np.isfinite(spectrum.mean_free_path_nm.y).any()
    assert spectrum.kappa_of_length_W_mK is None


def test_nemd_finds_the_same_flux_in_its_spectrum():
    result = analyse_point(evidence([with_spectrum(rng, nemd_run(rng), peak(10), group=4)]))
    assert result.details.spectral_flux_GW_m2.mean == pytest.approx(
        result.details.flux_GW_m2.mean, 1e-3
    )
    assert result.spectrum.total_W_mK.mean == pytest.approx(result.kappa_W_mK.mean, rel=1e-3)


def test_a_spectrum_taken_in_a_bath_is_not_used():
    run = with_spectrum(rng, nemd_run(rng), peak(10), group=1)
    assert analyse_point(evidence([run])).spectrum is None


def test_each_element_has_its_density_of_states():
    densities = analyse_point(evidence([with_vibrations(RUN)])).vdos_per_THz
    for element, centre in (("Mg", 8), ("O", 14)):
        curve = densities[element]
        assert curve.y == pytest.approx(0.5 * stats.norm.pdf(curve.x, centre, 2), abs=0.003)
