"""A method or a property is one module and one entry in the table, and has no silent default."""

import ast
import csv
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from studies import ROOT, call, table
from synthetic_runs import evidence, hnemd_run

from mdflow import load_results
from mdflow.core.errors import InputError
from mdflow.registry import analyse_point, experiment_named, method_named, methods

# The study's keys are gathered on import, so the entries are made in a fresh process.
TOY_STUDY = """
from pathlib import Path
from mdflow.registry import TABLE
from toy_method import ToyMethod
from toy_property import Warmth

TABLE.update({"toy": ToyMethod(), "warming": Warmth()})

from studies import plan, run_here
from mdflow.workflow.results.table import write_outputs

keys = {
    "method": "toy",
    "toy_coupling_fs": 250,
    "properties": {"measure": "warmth", "warmth_ps": 0.6},
}
plan(Path.cwd(), dry_run=True, **keys)
write_outputs(run_here(Path.cwd(), **keys))
"""


def python(script, folder):
    paths = [str(ROOT / "tests"), str(ROOT / "tests" / "workflow"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return call([sys.executable, "-c", script], folder, env=environment)


def test_a_toy_method_and_a_toy_property_reach_the_tables_and_the_report(tmp_path):
    said, out = python(TOY_STUDY, tmp_path), tmp_path / "results"
    assert "toy: ±12.3%" in said
    (row,) = table(out)
    assert (row["method"], row["kappa_W_mK"], row["toy_steps"]) == ("toy", "2.5", "200")
    assert "This κ rests on 1 toy runs" in row["warnings"]
    (warmth,) = csv.DictReader((out / "properties/warmth.csv").read_text("utf-8").splitlines())
    assert float(warmth["warmth_K"]) == pytest.approx(300, rel=0.25)
    assert "It is a toy" in warmth["warnings"]
    page = (out / "report.html").read_text("utf-8")
    for words in ("by Toy MD", "Toy panel", "A toy gave κ", "J. Toys", "Toy warmth", "A toy took"):
        assert words in page


@pytest.mark.parametrize(
    ("find", "name"), [(method_named, "tensile"), (method_named, "npt"), (experiment_named, "nemd")]
)
def test_a_name_of_another_kind_is_an_error(find, name):
    with pytest.raises(InputError, match=f"called '{name}', only "):
        find(name)


def test_runs_of_an_unknown_method_are_not_analysed_as_hnemd():
    with pytest.raises(InputError, match="no method called 'later'"):
        analyse_point(evidence([hnemd_run(np.random.default_rng(0), ps=10)], method="later"))


@pytest.mark.parametrize("options", [None, {}])
def test_a_stored_plan_with_an_unknown_name_is_refused(tmp_path, options):
    out = shutil.copytree(ROOT / "tests/workflow/stored_format_1/results", tmp_path / "results")
    plan = json.loads((out / "plan.json").read_text("utf-8"))
    plan["points"][0]["conditions"] |= {"method": "later", "options": options}
    (out / "plan.json").write_text(json.dumps(plan), "utf-8")
    with pytest.raises(InputError, match="no method or experiment called 'later'"):
        load_results(out)


def test_few_files_outside_methods_and_gpumd_spell_a_methods_name():
    names, package = {method.name for method in methods()}, ROOT / "mdflow"
    spelling = {
        path.relative_to(package)
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and node.value in names
    }
    assert Path("methods/hnemd/method.py") in spelling
    outside = [path for path in spelling if path.parts[0] not in ("methods", "gpumd")]
    assert len(outside) <= 3, outside


def test_the_table_imports_nothing_heavy(tmp_path):
    loaded = python("import sys, mdflow.registry; print(*sys.modules)", tmp_path).split()
    heavy = {"numba", "matplotlib", "jinja2", "scipy.special", "scipy.spatial", "scipy.sparse"}
    assert "mdflow.properties.tensile" in loaded and not heavy.intersection(loaded)
