"""What a study says of its cells and keys before any MD, and what its rows say after it."""

from dataclasses import replace

import pytest
from ase.build import bulk
from models import rock_salt
from studies import CPU, ROOT, plan, rows, run_here, write_study

from mdflow.core.errors import MdflowError
from mdflow.core.formats.extxyz import write_system
from mdflow.study.cells import build_cell, built_sites
from mdflow.study.plan import make_plan
from mdflow.study.study_file import read_study
from mdflow.workflow.results.table import analyse_folder
from mdflow.workflow.scheduler.controller import Controller

METHODS = ["hnemd", "green-kubo", "nemd"]
SOUND = {"supercell": [3, 3, 3], "materials": {"A": "MgO"}}
FILE = {"structure": "cell.xyz"}


@pytest.fixture
def doubts(tmp_path):
    (bulk("MgO", "rocksalt", a=4.0, cubic=True) * 3).write(tmp_path / "cell.xyz")

    def said(**changes):
        study = read_study(write_study(tmp_path, **SOUND | changes))
        return "\n".join(make_plan(*study).doubts(with_remarks=True))

    return said


def test_unit_cells_give_no_conductivity_and_resolve_no_comparison(tmp_path, capsys):
    bulk("MgO", "rocksalt", a=4.0, cubic=True).write(tmp_path / "cubic.cif")
    bulk("NiO", "rocksalt", a=4.0).write(tmp_path / "primitive.cif")
    materials = {name: {"structure": f"{name}.cif"} for name in ("cubic", "primitive")}
    study = {"materials": materials, "supercell": [6, 6, 6], "method": "green-kubo"}
    plan(tmp_path, **study)
    before = capsys.readouterr().out
    findings = analyse_folder(run_here(tmp_path, production_ps=4, **study))
    (difference,) = findings.differences
    assert not difference.resolved and "a cell is too small" in difference.sentence
    for row, atoms in zip(findings.points, (8, 2), strict=True):
        small = row.warnings[0]
        (ignored,) = (text for text in row.warnings if "supercell was not applied" in text)
        assert row.kappa_W_mK.error > 0
        assert f"of {atoms} atoms" in small and "cannot give a conductivity" in small
        assert ignored in before and small in before


@pytest.mark.parametrize("method", METHODS)
def test_a_small_or_thin_cell_by_every_method(doubts, method):
    assert not doubts(method=method, supercell=[3, 10, 3])
    assert "[10, 12, 10]`, of 9,600 atoms" in doubts(method=method, supercell=[2, 12, 2])
    assert "cannot give a conductivity" in doubts(method=method, supercell=[1, 12, 12])


def test_properties_need_no_large_cell(doubts):
    assert "too small" not in doubts(method=[], properties="lattice", supercell=[1, 1, 1])


@pytest.mark.parametrize(
    "keys",
    [
        {"supercell": [10, 10, 10]},
        {"arrangements": 3},
        {"arrangement": "sqs"},
        {"lattice_constant_A": 4.3},
        {"compensation": "vacancies"},
        {"oxidation_states": {"Co": 3}},
    ],
)
def test_a_key_that_a_structure_file_does_not_take(doubts, keys):
    said = doubts(**{"materials": {"F": FILE}, "supercell": [1, 1, 1]} | keys)
    assert said.startswith(f"Warning for F: The study's {next(iter(keys))} was not applied")
    assert "\n" not in said


def test_a_file_with_keys_of_its_own_is_in_order(doubts):
    own = FILE | {"supercell": [1, 1, 1], "arrangements": 1}
    assert not doubts(materials={"F": own, "A": "MgO"}, arrangements=3)


def test_a_doubt_about_a_structure_file_stands_in_its_row(tmp_path):
    path = tmp_path / "cell.cif"
    bulk("MgO", "rocksalt", a=4.0, cubic=True).write(path)
    path.write_text(path.read_text().replace('"Mg4 O4"', '"Mg4 O4 H2"'))
    materials = {"A": {"structure": "cell.cif", "supercell": [3, 3, 3]}}
    (row,) = rows(plan(tmp_path, materials=materials).out)
    assert "the file's formula is Mg4 O4 H2" in " ".join(row.warnings)


def test_a_key_that_nothing_uses(doubts):
    force = {"driving_force_per_A": 1e-3, "method": "green-kubo"}
    assert "driving_force_per_A was not applied, as it needs `method: hnemd`" in doubts(**force)
    assert not doubts(**force, materials={"A": "MgO", "B": {"formula": "NiO", "method": "hnemd"}})
    assert "annealing_sweeps was not" in doubts(annealing_sweeps=5)
    assert "relaxation_ps was not" in doubts(relaxation_ps=5, pressure_GPa=None)


def test_a_long_time_step_is_foreseen(doubts):
    assert "lower time_step_fs to 2.5" in doubts(time_step_fs=8)
    assert not doubts(time_step_fs=4)


def test_an_outsized_cell_is_offered_a_smaller_one_that_holds_its_composition(doubts):
    large = {"supercell": [10, 10, 10], "lattice": "pyrochlore", "potential": "j14"}
    large["lattice_constant_A"] = 10.5
    said = doubts(**large, materials={"P": "Mg2Ni2O7"})
    assert "88,000 atoms" in said and "[4, 4, 4]`, of 5,632 atoms" in said
    assert "[4, 4, 6]`" in doubts(**large, materials={"P": "(Mg,Co,Zn)2Ni2O7"})
    assert "[4, 10, 4]`" in doubts(**large, materials={"P": "Mg2Ni2O7"}, method="nemd")
    assert not doubts(supercell=[10, 80, 10], method="nemd")
    assert not doubts(supercell=[[10, 10, 10], [20, 20, 20]])


def test_only_a_dry_run_remarks_on_cost(tmp_path, capsys):
    for dry_run in (True, False):
        plan(tmp_path, dry_run=dry_run, **SOUND | {"supercell": [20, 20, 20]})
        assert ("64,000 atoms" in capsys.readouterr().out) == dry_run


@pytest.mark.parametrize("path", sorted(ROOT.glob("workflows/**/*-*.yaml")), ids=lambda p: p.stem)
def test_the_ready_studies_raise_no_doubt(path):
    assert not list(make_plan(*read_study(path)).doubts(with_remarks=True))


def test_the_demo_raises_no_doubt(tmp_path, capsys):
    Controller(tmp_path, CPU, *read_study(ROOT / "workflows" / "quickstart.yaml"), True).start()
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.parametrize("formula", ["(Mg,Ni)O", "(Mg,Ni,Va)O"])
def test_the_built_sites_are_found_without_arranging_the_atoms_again(tmp_path, formula):
    controller = plan(tmp_path, materials={"A": formula}, arrangement="sqs")
    (run,) = controller.plan.points[0].runs
    assert (built_sites(controller.out, run) is None) == ("Va" in formula)
    assert not (controller.out / "cells").exists()
    built = build_cell(controller.out, run)
    assert (built_sites(controller.out, run).positions == built.positions).all()


def test_a_strained_file_whose_cell_is_kept(tmp_path):
    crystal, stretch = rock_salt((3, 3, 3)), [0.98, 0.91, 0.945]
    strained = replace(crystal, positions=crystal.positions * stretch, cell=crystal.cell * stretch)
    write_system(tmp_path / "cell.xyz", strained)
    materials = {"Kept": FILE | {"pressure_GPa": None}, "Relaxed": FILE | {"relaxation_ps": 2}}
    kept, relaxed = rows(run_here(tmp_path, materials=materials, production_ps=2))
    assert "far from hydrostatic" in " ".join(kept.warnings)
    assert not any(word in " ".join(relaxed.warnings) for word in ("hydrostatic", "asked for"))


def test_cells_that_start_far_from_their_size(tmp_path):
    materials = {
        "Wide": {"formula": "NiO", "lattice_constant_A": 5.8},
        "Tight": {"formula": "NiO", "lattice_constant_A": 3.3, "pressure_GPa": None},
        "Near": {"formula": "NiO", "lattice_constant_A": 4.3},
    }
    wide, tight, near = rows(run_here(tmp_path, materials=materials, equilibration_ps=3))
    (changed,) = (text for text in wide.warnings if "not the one that was built" in text)
    assert "correct lattice_constant_A" in changed
    assert "kept cell is at a pressure" in " ".join(tight.warnings)
    assert "asked for" not in " ".join(near.warnings)


def test_a_blow_up_at_a_huge_force_blames_the_force(tmp_path):
    with pytest.raises(
        MdflowError, match=r"blew up .* Lower driving_force_per_A from 1/Å"
    ) as caught:
        run_here(tmp_path, driving_force_per_A=1, equilibration_ps=4)
    assert "step" not in str(caught.value).partition("Lower")[2]
