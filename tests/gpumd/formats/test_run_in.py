import math
from dataclasses import replace

import numpy as np
import pytest
from caps import capped
from damage import RESAVED, mutations

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.gpumd.formats.requests import Compute, Dump, Hac, SpectrumRequest
from mdflow.gpumd.formats.run_in import read_run_in

SYSTEM = System(
    np.array([12, 8]), np.eye(3)[:2] * 2, np.eye(3) * 9, groups=np.array([[0, 0, 2], [1, 0, 3]])
)
TEXT = """potential nep.txt
velocity 900 seed 7
ensemble npt_scr 900 600 100 1 2 3 50 60 3000 1000
time_step 2
fix 2 3
dump_thermo 10
dump_restart 50
run 100

ensemble nvt_nhc 600 600 50  # production
compute_hnemd 20 0 4e-04 0
run 200
time_step 0.5
run 30
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "nep.txt").touch()

    def read(content, system=SYSTEM, **options):
        (tmp_path / "run.in").unlink(missing_ok=True)  # Far quicker than overwriting.
        (tmp_path / "run.in").write_bytes(content.encode() if type(content) is str else content)
        return read_run_in(tmp_path / "run.in", system, **options)

    return read


def test_the_ensemble_and_time_step_last_and_the_rest_is_for_one_run(read, tmp_path):
    script = read(TEXT)
    relax = Stage(
        100,
        2,
        Thermostat("bussi", 900, 200, final_temperature_K=600),
        Barostat("stochastic", (1, 2, 3), (50, 60, math.inf), 2000),
        new_velocities_K=900,
        fixed_group=(2, 3),
        thermo_every=10,
    )
    drive = Stage(
        200,
        2,
        Thermostat("nose-hoover", 600, 100),
        driving_force_per_A=(0, 4e-4, 0),
        heat_every=20,
        transverse_heat=True,
    )
    last = Stage(30, 0.5, Thermostat("nose-hoover", 600, 25))
    assert script.protocol == Protocol((relax, drive, last), count_drift=True)
    assert [(run.line, run.restart_every) for run in script.runs] == [(8, 50), (12, 0), (14, 0)]
    assert (script.potential, script.seeds, script.notes) == (tmp_path / "nep.txt", (7,), ())


@pytest.mark.parametrize(
    ("ensemble", "thermostat", "barostat"),
    [
        ("nve", None, None),
        ("nvt_ber 300 300 10", "berendsen", None),
        ("nvt_bdp 300 300 10", "bussi", None),
        ("nvt_lan 300 300 10", "langevin", None),
        ("npt_ber 300 300 10 -1 50 99", "berendsen", Barostat("berendsen", (-1,), (50,), 99)),
        (
            "npt_scr 300 300 10 1 2 3 4 5 6 7 8 9 10 11 12 99",
            "bussi",
            Barostat("stochastic", (1, 2, 3, 4, 5, 6), (7, 8, 9, 10, 11, 12), 99),
        ),
    ],
)
def test_each_ensemble_with_the_defaults(read, ensemble, thermostat, barostat):
    (stage,) = read(f"potential ./nep.txt x\nensemble {ensemble}\nrun 5").protocol.stages
    thermostat = thermostat and Thermostat(thermostat, 300, 10)
    assert stage == Stage(5, 1, thermostat, barostat, new_velocities_K=300)


def test_velocities_of_the_structure_override_the_keyword(read):
    moving = replace(SYSTEM, velocities=np.ones((2, 3)))
    script = read(TEXT, moving, velocities_override=True)
    assert [stage.new_velocities_K for stage in script.protocol.stages] == [None] * 3
    assert "line 2: the velocities in model.xyz override" in script.notes[0]


def test_a_run_of_no_steps_keeps_its_velocities_for_the_next(read):
    (stage,) = read("potential nep.txt\nvelocity 5\nensemble nve\nfix 0\nrun 0\nrun 3").runs
    assert stage.stage == Stage(3, 1, new_velocities_K=5)


def test_lines_that_may_not_be_meant_are_noted(read):
    script = read(TEXT + "ensemble nve\ncompute_hnemd 9 1e-3 0 0\nrun 5\ndump_thermo 1\n")
    assert script.runs[-1].kappa_temperature_K == 600
    assert script.notes == (
        "run.in, line 16: the temperature is not held constant, yet κ is divided by 600 K, "
        "as in GPUMD",
        "run.in, line 16: the run ends before this writes anything",
        "run.in, line 18: no run follows, so this has no effect",
    )


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_protocol(read, form):
    assert read(RESAVED[form](TEXT)).protocol == read(TEXT).protocol


def test_letter_case_matters_only_in_the_path(read):
    assert read(TEXT.upper().replace("NEP.TXT", ".\\nep.txt")) == read(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("run 30", "run 30\ncompute_adf 1 2", "15: .* keyword 'compute_adf'.*run GPUMD itself"),
        ("run 30", "compute_hac 1 2 3", "14: the number of lags in a row cannot be 3"),
        ("run 200", "compute_hac 1 2 1\nrun 200", "12: Green–Kubo needs equilibrium"),
        ("run 30", "compute_shc 2 100 3 10 400", "14: the axis cannot be 3"),
        ("run 30", "compute_shc 2 1e9 1 10 400", "14: the lag count cannot be 1000000000"),
        ("run 30", "compute_shc 1 1e6 1 1e5 400\nrun 1", "14: lags times frequencies pass"),
        ("run 30", "compute_dos 50 10 400\nrun 1", "14: .* resolve only 125.664 rad/ps"),
        ("run 30", "compute_dos 1 10 400 group 1 -1\nrun 1", "14: .* one whole element"),
        ("run 30", "compute 0 10 10", "14: the quantity is missing"),
        ("run 30", "compute 0 10 10 heat", "14: compute has no quantity 'heat'"),
        ("run 30", "compute 2 10 10 temperature", "14: .* past the atom count"),
        ("run 30", "dump_xyz 10 ../a.xyz", "14: cannot dump to '../a.xyz'"),
        ("run 30", "dump_xyz 10 model.xyz\nrun 1", "14: model.xyz is in use already"),
        ("run 30", "dump_position 10 velocity", "14: dump_position has no option 'velocity'"),
        ("nvt_nhc 600 600 50", "heat_lan 600 50 600 0 1", "10: the temperature difference"),
        ("nvt_nhc 600 600 50", "heat_lan 600 50 10 1 1", "10: the source and the sink are one"),
        ("nvt_nhc 600 600 50", "heat_lan 600 50 10 1 2", "10: no atom .* in group 2"),
        ("nvt_nhc 600 600 50", "heat_lan 600 50 10 0 1", "11: HNEMD under heat_lan"),
        ("dump_thermo", "dump_termo", "6: .*Correct it to dump_thermo"),
        ("nep.txt", "other.txt", "1: cannot find the potential other.txt"),
        ("potential nep.txt", "", "8: no potential is set"),
        ("run 30", "potential run.in", "14: this is a second potential"),
        ("ensemble npt", "# npt", "8: no ensemble is set"),
        ("nvt_nhc", "msst", "10: .* ensemble 'msst'"),
        ("nvt_nhc", "nvt_lan", "11: HNEMD under nvt_lan"),
        ("nvt_nhc", "nve", "10: nve cannot take 3 values"),
        ("600 600 50", "600 600 0.01", "10: the temperature coupling in steps cannot be 0.01"),
        ("600 600 50", "600 0 50", "10: the temperature in K cannot be 0"),
        (" 3000 1000", " 1000", "3: npt_scr cannot take 9 values"),
        ("50 60", "50 -60", "3: the modulus in GPa cannot be -60"),
        ("seed 7", "7", "2: velocity cannot take 2 values"),
        ("seed 7", "sead 7", "2: expected 'seed'"),
        ("time_step 2", "time_step 2 0.1", "4: .* limit the distance"),
        ("time_step 2", "time_step 0,5", "4: .*decimal point"),
        ("time_step 2", "time_step 0", "8: a thermostat needs a time step"),
        ("fix 2 3", "fix 3 0", "5: model.xyz has no grouping method 3"),
        ("fix 2 3", "fix 2", "5: no atom of model.xyz is in group 2 of grouping method 0"),
        ("fix 2 3", "fix 1 0", "5: every atom"),
        ("dump_restart", "dump_thermo", "7: dump_thermo is already set for this run, on line 6"),
        ("dump_thermo 10", "dump_thermo 0", "6: the interval cannot be 0"),
        ("4e-04", "0", "11: the driving force is zero"),
        ("run 100", "run 1.5", "8: .*not a whole number"),
        ("run 100", "run -1", "8: the number of steps cannot be -1"),
        ("run 100", "run 2000000000", "8: the outputs would pass the limit"),
    ],
)
def test_mistakes_are_told_by_line(read, old, new, message):
    with pytest.raises(InputError, match=f"run.in, line {message}"):
        read(TEXT.replace(old, new))


def test_scripts_that_give_no_result_are_refused(read):
    with pytest.raises(InputError, match="no steps to run"):
        read("potential nep.txt\nensemble nve\n")
    with pytest.raises(InputError, match="line 3: κ needs a temperature"):
        read("potential nep.txt\nensemble nve\ncompute_hnemd 1 0 0 1e-3\nrun 1")


def test_barostats_must_suit_the_cell(read):
    slab = replace(SYSTEM, periodic=(True, True, False))
    assert read(TEXT, slab).protocol == read(TEXT).protocol
    with pytest.raises(InputError, match=r"line 3: .* not periodic in every direction"):
        read(TEXT.replace("1 2 3 50 60 3000", "0 50"), slab)
    with pytest.raises(InputError, match=r"line 3: .* triclinic"):
        read(TEXT, replace(SYSTEM, cell=SYSTEM.cell + 0.1))


def test_published_scripts(read, reference_data):
    def published(name):
        return (reference_data / "j14" / name / "run.in").read_text()

    (stage,) = read(published("npt-900K")).protocol.stages
    assert stage.barostat == Barostat("berendsen", (0, 0, 0), (53.4059,) * 3, 2000)
    slabs = System(np.full(10, 8), np.zeros((10, 3)), np.eye(3), groups=np.arange(10)[:, None])
    _, hnemd = read(published("hnemd-900K/run1"), slabs).protocol.stages
    _, nemd = read(published("nemd-900K"), slabs).protocol.stages
    assert hnemd.spectrum == nemd.spectrum == Correlation(2, 250, 1, (0, 5))
    assert (nemd.baths, nemd.profile) == (Baths(0, 1, 9, 900, 10, 100), Profile(0, 10, 100))


MEASURING = """potential nep.txt
ensemble nvt_ber 300 300 100
compute_hac 2 10 5
compute_dos 2 10 400 group 0 -1 num_dos_points 7
dump_xyz 5 a.xyz group 0 1 precision double velocity
dump_xyz -1 0 5 b* force group
run 100
ensemble heat_lan 300 100 10 0 1
compute 0 2 5 jp temperature
compute_shc 2 10 1 20 400 group 0 1
dump_exyz 10 1 0 1
dump_position 10 group 0 1
run 100
"""


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_measuring_lines_are_read_however_they_were_saved(read, resave):
    first, second = read(resave(MEASURING.replace("compute", "COMPUTE").replace("jp", "JP"))).runs
    assert first.hac == Hac(2, 10, 5) and first.stage.heat_is_instantaneous
    assert first.dos == SpectrumRequest(Correlation(2, 10, group=(0, -1)), 7, 400)
    assert first.dumps == (
        Dump(5, "a.xyz", ("velocity",), (0, 1)),
        Dump(5, "b*", ("force", "group_labels")),
    )
    assert second.compute == Compute(0, 2, 5, ("temperature", "jp")) and not second.hac
    assert second.dumps[0] == Dump(10, "dump.xyz", ("velocity", "potential"))


@capped()
def test_damaged_files_are_refused_or_give_sound_stages(read):
    accepted = 0
    for data in (*mutations(TEXT, 750), *mutations(MEASURING, 750)):
        try:
            stages = read(data).protocol.stages
        except InputError as error:
            assert "run.in" in str(error) and "\n" not in str(error)
            continue
        accepted += 1
        assert all(stage.steps > 0 and 0 <= stage.time_step_fs <= 1000 for stage in stages)
    assert 10 < accepted < 750
