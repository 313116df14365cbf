"""The checks of the cell and the state, on folders that GPUMD left."""

from dataclasses import replace

import numpy as np
import pytest
from finished_folders import HNEMD, HOLD, RELAX, structure, thermo, write_folder

from mdflow.core.formats.extxyz import write_system
from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.registry import analyse_point

DUMPING = HNEMD.replace("run", "dump_restart 1000\nrun")


def said(folder):
    points, _ = collect_evidence([folder])
    return " ".join(text for point in points for text in analyse_point(point).warnings)


def test_a_small_cell(tmp_path):
    warnings = said(write_folder(tmp_path / "run"))
    assert "of 64 atoms and 8.4 Å across, is too small for HNEMD" in warnings
    assert "supercell" not in warnings and "asked for" not in warnings


def test_a_cell_that_collapsed_as_it_relaxed(tmp_path):
    folder = write_folder(tmp_path / "run", RELAX + HNEMD, thermo=thermo(edge_A=6.2))
    assert "3.7 Å³ an atom is absurd" in said(folder)


@pytest.mark.parametrize(
    ("script", "is_seen"),
    [
        (HOLD + DUMPING, True),
        (HOLD + HNEMD, False),
        (HOLD.replace("{T}", "4000", 1) + DUMPING, False),
    ],
    ids=["written by the run", "left by another", "melted on purpose"],
)
def test_melting_shows_in_restart_xyz(tmp_path, script, is_seen):
    folder, crystal = write_folder(tmp_path / "run", script), structure()
    places = np.random.default_rng(0).random((len(crystal), 3)) @ crystal.cell
    write_system(folder / "restart.xyz", replace(crystal, positions=places))
    warnings = said(folder)
    assert "too small" in warnings and ("melted" in warnings) == is_seen
    write_system(folder / "restart.xyz", crystal)
    assert "melted" not in said(folder)
    (folder / "restart.xyz").write_text("64\n")
    assert "too small" in said(folder)
