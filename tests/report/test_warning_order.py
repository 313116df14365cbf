import copy
import math
from pathlib import Path

import numpy as np
from synthetic_runs import evidence, hnemd_run, point

from mdflow.core.doubt import Doubt, ranked
from mdflow.registry import analyse_point
from mdflow.report.answer import answer_section, terminal_summary
from mdflow.report.comparison.differences import compare
from mdflow.report.naming import Names


def strained(name, GPa, **fields):
    run = hnemd_run(np.random.default_rng(0), ps=4000, GPa=GPa)
    return analyse_point(evidence([run], material=name, **fields))


def box(points):
    findings = compare(points)
    blocks = answer_section(findings, Names(findings.points), []).blocks
    return next(block for block in blocks if getattr(block, "title", "") == "Warnings").sentences


def test_the_box_shows_a_high_pressure_before_common_low_ones():
    slight = [strained(f"M{n}", 0.52 + n // 2 / 50) for n in range(18)]
    lines = box([*slight, strained("Worst", 4.31), strained("Stretched", -2)])
    assert lines[0].startswith("Worst: The pressure is 4.31 GPa")
    assert lines[1].startswith("Stretched: The pressure is -2.00 GPa")
    assert lines[2].startswith("M16 and M17") and lines[-1].startswith("4 more")


def test_a_warning_of_no_known_size_stands_between_a_slight_and_a_grave_one():
    for GPa, place in ((0.52, 0), (4.31, 1)):
        warnings = strained("A", GPa, warnings=["Plain text."]).warnings
        assert len(warnings) == 2 and warnings.index("Plain text.") == place


def test_a_disagreement_is_ranked_by_its_size():
    for kappa, place in ((2.6, 1), (5, 0)):
        pair = [point(2.5, 0.01, warnings=("Plain text.",)), point(kappa, 0.01, engine="gpumd")]
        assert "disagree" in compare(pair).points[0].warnings[place]


def test_a_sentence_counts_at_its_largest_shift_and_keeps_it_when_copied():
    warnings = [Doubt("a", 0.01), "b", Doubt("a", -0.5), Doubt("c", math.nan), "d"]
    assert ranked(copy.deepcopy(warnings)) == ("c", "a", "b", "d")


def test_the_terminal_names_a_grave_warning_beyond_its_last_row():
    points = [point(2.5, 0.1, material=f"M{n}", warnings=(f"Note {n}.",)) for n in range(60)]
    findings = compare([*points, strained("Worst", 4.31)])
    said = terminal_summary(Path("r"), findings, Names(findings.points), [])
    assert "more rows\n    Worst: The pressure is 4.31 GPa" in said
