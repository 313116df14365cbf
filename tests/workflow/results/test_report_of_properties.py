"""What the report is told of a study that measures no κ."""

import hashlib

from studies import run_here

from mdflow import __version__
from mdflow.study.plan import read_plan
from mdflow.workflow.jobs import outcome
from mdflow.workflow.results.gather import Runs
from mdflow.workflow.results.table import write_outputs


def test_the_methods_name_the_potential_and_the_engine(tmp_path):
    out = run_here(tmp_path, method=[], properties={"measure": "order", "sampling_ps": 0.2})
    write_outputs(out)
    methods = (out / "report.html").read_text("utf-8").split("<h2>Methods")[1]
    sha256 = hashlib.sha256((tmp_path / "nep.txt").read_bytes()).hexdigest()
    assert f"“nep.txt” (SHA-256 {sha256[:12]}) in mdflow {__version__}" in methods


def test_an_end_member_that_extrapolates_warns_its_mixture(tmp_path, monkeypatch):
    def only_the_mixture_is_known(folder, model, frame):
        return [] if {"Mg", "Ni"} <= set(frame.symbols) else ["Outside."]

    monkeypatch.setattr(outcome, "_extrapolation", only_the_mixture_is_known)
    out = run_here(tmp_path, method=[], properties=["mixing-enthalpy"])
    (point,) = read_plan(out).points
    assert Runs(out, point).property_point().warnings[-2:] == ["MgO: Outside.", "NiO: Outside."]
