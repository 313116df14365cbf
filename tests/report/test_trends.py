from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import point

from mdflow.analysis import composition
from mdflow.report.comparison.differences import compare

KELVINS = (300, 500, 700, 900)


def test_the_temperature_exponent_and_its_interval():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        truths = [3000 / kelvin for kelvin in KELVINS]
        points = [
            point(truth * (1 + 0.04 * rng.normal()), 0.04 * truth, temperature_K=kelvin)
            for truth, kelvin in zip(truths, KELVINS, strict=True)
        ]
        (trend,) = compare(points).trends
        covered.append(trend.slope.low < -1 < trend.slope.high)
    assert 0.92 < np.mean(covered) < 0.98
    assert trend.resolved and "For A, κ falls with temperature" in trend.sentence
    assert trend.fit.y == pytest.approx(3000 / trend.fit.x, rel=0.1)


def test_a_steep_curve_is_resolved_however_precisely_its_bend_is_known():
    kappas = {300: 10, 600: 5, 900: 4}
    (trend,) = compare([point(k, 0.01 * k, temperature_K=t) for t, k in kappas.items()]).trends
    assert trend.resolved and "falls" in trend.sentence and "stray from the fit" in trend.sentence
    assert trend.slope.low < np.log(0.5) / np.log(2) < trend.slope.high < 0


def test_many_comparisons_of_equal_materials_seldom_resolve_one():
    rng = np.random.default_rng(0)
    studies = [
        compare([point(2.5 + 0.05 * rng.normal(), 0.05, material=name) for name in "ABCDEFG"])
        for _ in range(200)
    ]
    assert len(studies[0].differences) == 21
    # Without allowing for their number, four studies in ten would.
    assert np.mean([any(d.resolved for d in each.differences) for each in studies]) < 0.08


def test_the_sampling_advised_does_settle_it():
    (first,) = compare([point(2.5, 0.1, 2), point(2.8, 0.1, 2, material="B")]).differences
    more = first.more_sampling
    better = [point(k, 0.1 / more**0.5, 2 * more, material=m) for k, m in ((2.5, "A"), (2.8, "B"))]
    assert not first.resolved and compare(better).differences[0].resolved


def test_a_bias_that_is_not_excluded_counts_against_a_difference():
    first, second = point(2.5, 0.03), point(2.7, 0.03, material="B")
    assert compare([first, second]).differences[0].resolved
    second = replace(second, kappa_W_mK=replace(second.kappa_W_mK, bias=0.3))
    assert not compare([first, second]).differences[0].resolved


def test_entropy_and_mass_disorder():
    five = [dict.fromkeys(["Mg", "Co", "Ni", "Cu", "Zn"], 100), {"O": 500}]
    assert composition.entropy_kB(five) == pytest.approx(np.log(5))
    assert composition.fractions(five) == {**dict.fromkeys(five[0], 0.2), "O": 1}
    masses = np.array([24.305, 58.933, 58.693, 63.546, 65.38])
    expected = masses.var() / 2 / ((masses.mean() + 15.999) / 2) ** 2
    assert composition.mass_disorder(five) == pytest.approx(expected, rel=1e-4)
    assert composition.mass_disorder([{"Mg": 4}, {"O": 4}]) == 0
    assert composition.fractions([{"O": 3, "": 1}]) == {"O": 0.75}


def test_trends_with_composition_and_pressure():
    def alloy(x):
        sites = [{"Mg": round(100 * (1 - x)), "Ni": round(100 * x)}, {"O": 100}]
        return point(
            5 - 4 * x,
            0.05,
            material=f"Ni{x}",
            fractions=composition.fractions(sites),
            entropy_kB=composition.entropy_kB(sites),
            mass_disorder=composition.mass_disorder(sites),
        )

    squeezed = replace(alloy(0), target_pressure_GPa=10, kappa_W_mK=point(5.1, 0.05).kappa_W_mK)
    found = compare([alloy(0.2), alloy(0), alloy(0.5), squeezed]).trends
    trends = {each.element or each.variable: each for each in found}
    assert set(trends) == {"Ni", "entropy_kB", "mass_disorder", "pressure_GPa"}
    assert trends["Ni"].points == (1, 0, 2) and trends["Ni"].resolved
    assert (trends["Ni"].slope.mean, trends["pressure_GPa"].slope.mean) == pytest.approx((-4, 0.01))
    assert "not resolved" in trends["pressure_GPa"].sentence
    assert "stray from the fit" in trends["entropy_kB"].sentence


def test_a_force_chosen_for_each_point_does_not_split_a_series():
    points = [point(3, 0.1, temperature_K=t, driving_force_per_A=t * 1e-6) for t in KELVINS]
    assert [trend.points for trend in compare(points).trends] == [(0, 1, 2, 3)]


def test_sentences_tell_series_apart():
    points = [
        point(3, 0.1, temperature_K=kelvin, direction=axis, supercell=cell)
        for kelvin in KELVINS
        for axis in "xy"
        for cell in ("4x4x4", "8x8x8")
    ]
    findings = compare(points)
    sentences = [each.sentence for each in (*findings.trends, *findings.differences)]
    assert len(findings.trends) == 4 and len(set(sentences)) == len(sentences)
