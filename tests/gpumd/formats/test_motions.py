"""Reading the lines that move atoms and the box, repeated lines, and names that mdflow lacks."""

import math
from dataclasses import replace

import numpy as np
import pytest
from caps import capped
from damage import RESAVED, mutations
from models import rock_salt

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Baths, MomentumCorrection, MovedGroup, Thermostat
from mdflow.gpumd.formats.commands import USAGE
from mdflow.gpumd.formats.finished_run_in import read_finished_run_in
from mdflow.gpumd.formats.motions import Minimize
from mdflow.gpumd.formats.run_in import read_run_in
from mdflow.gpumd.formats.vocabulary import GPUMD_NAMES

SYSTEM = replace(rock_salt(1), groups=np.array([[0, 1, 1, 2, 2, 3, 3, 4]]).T)
TEXT = """replicate 1 2 1
potential nep.txt
minimize fire 1e-4 50 1 1
change_box 0.1 0.2 0.3 0 0 0.01
ensemble npt_mttk pperiod 500 aniso 1 2 temp 300 400 tperiod 50
deform 1e-3 0 1 0
correct_velocity 10 0
run 20
ensemble heat_bdp 300 100 10 1 3
fix 0
move 4 0.01 0 0
run 20
"""
FREE, HELD = 2000, math.inf


@pytest.fixture
def read(tmp_path):
    (tmp_path / "nep.txt").touch()

    def read(content, system=SYSTEM):
        (tmp_path / "run.in").unlink(missing_ok=True)
        (tmp_path / "run.in").write_bytes(content.encode() if type(content) is str else content)
        if system is None:
            return read_finished_run_in(tmp_path / "run.in")
        return read_run_in(tmp_path / "run.in", system)

    return read


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_each_line_is_read_however_it_was_saved(read, resave):
    script = read(resave(TEXT))
    first, second = script.protocol.stages
    minimize, change = script.runs[0].before
    assert script.repeats == (1, 2, 1) and minimize == Minimize(1e-4, 50, True, True)
    assert (change.lengthening_A, change.shears) == ((0.1, 0.2, 0.3), (0, 0, 0.01))
    assert first.thermostat == Thermostat("nose-hoover", 300, 50, 400)
    assert first.barostat.final_pressures_GPa == (2, 2, 2, 0, 0, 0)
    assert first.lengthening_A == (0, 1e-3, 0) and not second.lengthening_A
    assert first.momentum_correction == MomentumCorrection(10, 0) and not second.momentum_correction
    assert second.baths == Baths(0, 1, 3, 300, 10, 100, "bussi")
    assert second.moved_group == MovedGroup((0, 4), (0.01, 0, 0))


@pytest.mark.parametrize(
    ("options", "pressures", "moduli"),
    [
        ("iso 3 3", (3,), (FREE,)),
        ("aniso 3 3", (3, 3, 3, 0, 0, 0), (FREE,) * 3 + (HELD,) * 3),
        ("tri 3 3 xz 1 1", (3, 3, 3, 0, 1, 0), (FREE,) * 6),
        ("z 2 2 xy -1 -1", (0, 0, 2, 0, 0, -1), (HELD, HELD, FREE, HELD, HELD, FREE)),
    ],
)
def test_each_direction_of_mttk(read, options, pressures, moduli):
    text = f"potential nep.txt\ntime_step 2\nensemble nph_mttk {options}\nrun 1"
    (stage,) = read(text).protocol.stages
    assert (stage.thermostat, stage.barostat) == (None, Barostat("mttk", pressures, moduli, 2000))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 2 1", "1 0 1", "1: the repeat count cannot be 0"),
        ("1 2 1", "9999 9999 9999", "1: replicate passes the limit"),
        ("fix 0", "replicate 2 2 2", "10: replicate comes too late"),
        ("fire", "cg", "3: there is no method 'cg'"),
        ("fire", "sd", "3: minimize cannot take 5 values"),
        ("0.1 0.2", "-4.2 0.2", "4: this would flatten the box"),
        ("1e-3 0 1 0", "-0.5 0 1 0", "6: this would flatten the box"),
        ("aniso 1 2", "iso 1 2", "6: one axis cannot be deformed"),
        ("aniso 1 2", "iso 1 2 x 0 0", "5: .* only by iso"),
        ("aniso 1 2", "", "5: these are not the options that npt_mttk needs"),
        ("aniso 1 2", "x 1 2 x 3 4", "5: x is given twice"),
        ("tperiod 50", "tperiod", "5: tperiod needs a value. Write: ensemble npt_mttk temp"),
        ("temp 300 400", "temp 300", "5: temp needs two values"),
        ("tperiod", "tau", "5: there is no option 'tau'"),
        ("10 0\n", "10 1\n", "7: model.xyz has no grouping method 1"),
        ("move 4", "move 0", "11: some atoms of this group are fixed"),
        ("move 4", "move 3", "11: this group is a heat bath"),
        ("fix 0", "compute_hnemd 5 1e-4 0 0", "10: HNEMD between heat baths"),
    ],
)
def test_mistakes_are_told_by_line(read, old, new, message):
    with pytest.raises(InputError, match=f"run.in, line {message}"):
        read(TEXT.replace(old, new))


def test_lines_must_suit_the_structure(read):
    with pytest.raises(InputError, match="line 6: an open direction"):
        read(TEXT.replace("1 2 1", "1 1 1"), replace(SYSTEM, periodic=(True, False, True)))
    with pytest.raises(InputError, match=r"line 4: .* do not point along"):
        read(TEXT, replace(SYSTEM, cell=2.1 * (1 - np.eye(3))))
    with pytest.raises(InputError, match=r"line 2: .* group 4 has fewer than two"):
        read("potential nep.txt\nensemble heat_nhc 300 100 10 1 4\nrun 1")


@pytest.mark.parametrize(
    "lines",
    [
        "fix 0\nfix 1",
        "move 0 0.1 0 0\nmove 1 0.1 0 0",
        "deform 1e-3 1 0 0\ndeform 1e-3 0 1 0",
        "correct_velocity 10\ncorrect_velocity 10 0",
        "ensemble nvt_ber 300 300 100\nensemble nve",
        "velocity 300\nvelocity 600",
        "time_step 1\ntime_step 2",
    ],
)
def test_a_line_that_cancels_an_earlier_one_is_noted(read, lines):
    first, second = lines.split("\n")
    start, keyword = "potential nep.txt\nensemble nve\nrun 1\n", first.split()[0]
    twice = read(f"{start}{lines}\nrun 1")
    assert f"run.in, line 5: this cancels the {keyword} on line 4, as in GPUMD" in twice.notes
    assert twice.protocol == read(f"{start}{second}\nrun 1").protocol
    for harmless in (f"{first}\n{first}", f"{first}\nrun 1\n{second}"):
        assert "cancels" not in str(read(f"{start}{harmless}\nrun 1").notes)


SLAB = replace(SYSTEM, periodic=(True, True, False))
MOVING = replace(SYSTEM, velocities=np.full((8, 3), 1e-3))
BERENDSEN = "ensemble npt_ber 300 300 100"


@pytest.mark.parametrize(
    ("system", "noted", "plain", "words"),
    [
        (SLAB, "ensemble nph_mttk z 0 0 xz 0 0", "ensemble nph_mttk iso 0 0", "barostat has no"),
        (SYSTEM, f"{BERENDSEN} 0 2001 999", f"{BERENDSEN} 0 2000 999", "barostat has no"),
        (SLAB, f"{BERENDSEN} 0 0 0 1e4 1e4 9 99", f"{BERENDSEN} 0 0 0 1e4 9 9 99", "barostat has"),
        (
            SYSTEM,
            f"deform 1e-3 1 0 0\n{BERENDSEN} 0 0 0 0 0 0 9 9 9 9 9 9 99",
            f"deform 1e-3 1 0 0\n{BERENDSEN} 0 0 0 9 9 9 99",
            "the box is deformed",
        ),
        (MOVING, "replicate 2 1 1", "replicate 2 1 1\nvelocity 300", "every copy"),
        (MOVING, "replicate 1 1 2", "replicate 1 1 1", "every copy"),
    ],
    ids=range(6),
)
def test_a_line_that_may_surprise_is_noted(read, system, noted, plain, words):
    def notes(lines):
        script = read(f"potential nep.txt\nensemble nve\n{lines}\nrun 1", system)
        return [note.partition(":")[0] for note in script.notes if words in note]

    assert notes(noted) == ["run.in, line 3"] and not notes(plain)


def test_a_fix_that_minimize_obeys_needs_no_run(read):
    assert not read("potential nep.txt\nfix 0\nminimize sd 1e-3 5").notes
    assert "line 3: no run" in read("potential nep.txt\nminimize sd 1e-3 5\nfix 0").notes[0]


def test_a_change_of_the_box_that_crushes_the_atoms_is_refused(read):
    with pytest.raises(InputError, match=r"line 2: after this, atoms .* overlap"):
        read("potential nep.txt\nchange_box -3\nensemble nve\nrun 1")


def test_the_same_potential_may_be_named_again(read, tmp_path):
    (tmp_path / "copy.txt").touch()
    block = "potential {}\nensemble nve\nrun 2\n"
    script = read(block.format("nep.txt 0") + block.format("./nep.txt") + block.format("copy.txt"))
    assert script.potential == tmp_path / "nep.txt" and len(script.runs) == 3
    finished = read(block.format("nep.txt") + block.format("./nep.txt"), None)
    assert finished.potential == tmp_path / "nep.txt"


@pytest.mark.parametrize("kind", GPUMD_NAMES)
def test_a_name_of_gpumd_is_never_called_a_typo(read, kind):
    lacking = 0
    for name in set(GPUMD_NAMES[kind].split()) - set(USAGE):
        try:
            read(f"potential nep.txt\n{'ensemble ' * (kind == 'ensemble')}{name}\nrun 1")
        except InputError as error:
            assert "Correct it" not in str(error) and "does not know" not in str(error)
            lacking += f"does not have GPUMD's {kind} '{name}'" in str(error)
    assert lacking > 20 and set(USAGE) < set(GPUMD_NAMES["keyword"].split())


def test_a_typo_is_matched_against_all_of_gpumd_s_names(read):
    with pytest.raises(InputError, match="Correct it to npt_mttk"):
        read("ensemble npt_mtk")
    with pytest.raises(InputError, match="If you meant compute_hnemdec, which mdflow md lacks"):
        read("compute_hnemdecc")


def test_a_finished_run_is_disturbed_by_what_its_analysis_does_not_allow_for(read):
    first, second = read(TEXT, None).runs
    assert (first.disturbed_by, first.moves_cell) == ("deform", True)
    assert (second.disturbed_by, second.moves_cell) == ("move", False)
    calm = TEXT.replace("deform", "#").replace("move", "#")
    first, second = (script := read(calm, None)).runs
    assert first.moves_cell and not (first.disturbed_by or second.disturbed_by)
    assert script.repeats == (1, 2, 1) and first.stage.barostat.pressures_GPa[:3] == (2, 2, 2)
    (run,) = read("potential a\nchange_box 1\nensemble nve\nrun 0\nrun 1", None).runs
    assert run.moves_cell
    (run,) = read("potential a\nensemble nph_mttk iso 0 0\nrun 1", None).runs
    assert run.disturbed_by == "the ensemble nph_mttk"


@capped()
def test_damaged_files_are_read_or_refused_in_one_line(read):
    accepted = 0
    for data in mutations(TEXT.replace("replicate 1 2 1\n", ""), 400):
        try:
            accepted += bool(read(data).runs)
        except InputError as error:
            assert "run.in" in str(error) and "\n" not in str(error)
    assert 10 < accepted < 400
