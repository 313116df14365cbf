"""The published J14 runs, through the readers for GPUMD's folders."""

import numpy as np
import pytest

from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.registry import analyse_point


def analyse(reference_data, folder):
    j14 = reference_data / "j14"
    (evidence,), _ = collect_evidence([j14 / folder], structure=j14 / "model.xyz")
    return analyse_point(evidence)


@pytest.fixture(scope="module")
def hnemd(reference_data):
    return analyse(reference_data, "hnemd-900K")


def test_kappa_and_its_error(hnemd):
    # The five replicas' scatter alone would give 0.011.
    assert f"{hnemd.kappa_W_mK.mean:.3f} ± {hnemd.kappa_W_mK.error:.3f}" == "2.376 ± 0.033"
    assert hnemd.predicted_error_W_mK == pytest.approx(0.032, abs=0.001)


def test_the_warnings(hnemd):
    pressure, temperature, arrangement = hnemd.warnings
    assert "pressure of 4.31 GPa" in pressure and "pressure_GPa" not in pressure
    assert "No temperature was logged" in temperature
    assert "share one arrangement" in arrangement


def test_the_spectrum(hnemd, reference_data):
    spectrum = hnemd.spectrum
    bands = [band[2] for band in spectrum.bands[:3]]
    assert bands == pytest.approx([1.21, 0.59, 0.56], abs=0.01)
    files = sorted((reference_data / "j14" / "hnemd-900K").glob("run*/shc.out"))
    rows = np.mean([np.loadtxt(file)[499:] for file in files], axis=0)
    THz, curve = rows[:, 0] / (2 * np.pi), spectrum.kappa_W_mK_THz
    theirs = rows[:, 1:].sum(axis=1) * 1602.177 / (42.73558**3 / 10 * 900 * 4e-4)
    assert curve.y[1:] == pytest.approx(np.interp(curve.x[1:], THz, theirs), abs=3e-4)
    # GPUMD's rows begin at 0.064 THz. The total here also counts what lies below that.
    below = np.interp(THz[0], spectrum.cumulative_W_mK.x, spectrum.cumulative_W_mK.y)
    assert spectrum.total_W_mK.mean - below == pytest.approx(2.38, abs=0.005)
    assert below < 0.015


def test_the_conductance_from_the_baths(reference_data):
    result = analyse(reference_data, "nemd-900K")
    found = result.details
    # Its 1008 fixed atoms are an eighth of a cell of 42.7 Å.
    assert "wall is 5." in result.warnings[-1]
    assert not any("temperature" in warning.partition(":")[0] for warning in result.warnings)
    assert found.conductance_GW_m2K.mean == pytest.approx(0.44, abs=0.005)
    assert found.spectral_flux_GW_m2.mean == pytest.approx(found.flux_GW_m2.mean, rel=0.02)


def test_a_relaxation_gives_a_lattice_constant_and_no_kappa(reference_data):
    result = analyse(reference_data, "npt-900K")
    assert result.lattice_constant_A == pytest.approx(4.3236, abs=1e-4)
    assert result.kappa_W_mK is None and not result.warnings
