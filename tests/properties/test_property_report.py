"""The report's sections, from short real runs, whatever is missing."""

import csv
from dataclasses import replace
from functools import cache

import pytest
from models import toy_model
from property_points import arrays_of, crystal_of, point_of, protocol_of

from mdflow.analysis.point_result import PointResult
from mdflow.engine import Simulation, select_backend
from mdflow.properties.crystal import Crystal
from mdflow.registry import experiments
from mdflow.render.content import Caution, Chart, Table, walk
from mdflow.render.spreadsheet import chart_csv, table_csv
from mdflow.report.comparison.findings import Findings
from mdflow.report.properties import property_sections
from mdflow.stats.estimate import Estimate
from mdflow.study.keys import Properties

QUICK = {"measure": "all", "sampling_ps": 0.2, "strain_rate_per_s": 1e12}
FILES = (
    *("lattice", "expansion", "displacement", "bonds", "rdf", "order", "mixing_enthalpy"),
    *("elastic", "tensile", "stress_strain"),
)


@cache
def points_of(formula, from_file=False, pressure_GPa=0.0):
    crystal, backend, points = crystal_of(formula), select_backend("cpu", 1), []
    lattice, built = None if from_file else crystal.lattice, crystal.built
    keys = Properties.model_validate(QUICK)
    for experiment in experiments():
        method, options, result = experiment.name, experiment.options(keys), None
        kelvin = 300 * experiment.at_temperature
        if kelvin:
            protocol = protocol_of(method, options, kelvin, pressure_GPa, built)
            simulation = Simulation([built], toy_model(), protocol, [1], backend)
            while not simulation.finished:
                simulation.advance(10**6)
            result = simulation.results()[0]
        given = Crystal(built, lattice, crystal.repeats), built, result, toy_model(), backend
        arrays = arrays_of(method, options, *given, pressure_GPa)
        changes = {"material": formula, "options": options, "pressure_GPa": pressure_GPa}
        points.append(point_of(method, [arrays], kelvin, **changes, unit_cells=lattice and 8))
    return points


def contents(points, findings=None):
    """Each CSV's rows, each chart, and all warnings."""
    blocks = list(walk(property_sections(points, findings)))
    tables = {
        block.file: list(csv.DictReader(table_csv(block).splitlines()))
        for block in blocks
        if isinstance(block, Table)
    }
    charts = {b.stem: chart_csv(b) for b in blocks if isinstance(b, Chart) and b.panels}
    said = " ".join(s for block in blocks if isinstance(block, Caution) for s in block.sentences)
    return tables, charts, said


def test_every_property_has_a_csv_with_rows_and_named_units():
    tables, charts, _ = contents(points_of("(Mg,Ni)O"))
    assert set(tables) == {f"properties/{name}.csv" for name in FILES} and all(tables.values())
    assert {"cell", "lattice", "displacement", "bonds", "elastic", "tensile"} <= set(charts)
    (expansion,) = tables["properties/expansion.csv"]
    assert (expansion["temperature_K"], expansion["upper_temperature_K"]) == ("0", "300")
    assert float(expansion["linear_expansion_err_ppm_K"]) > 0


def test_an_expansion_has_the_warnings_of_both_its_ends():
    static, _, warm, *_ = points_of("(Mg,Ni)O")
    tables, _, _ = contents(
        [replace(static, runs=static.runs * 2), replace(warm, warnings=["Molten."])]
    )
    (row,) = tables["properties/expansion.csv"]
    assert "Molten." in row["warnings"] and row["runs"] == "1"


def test_a_lattice_that_is_not_cubic_has_a_volume_and_no_constant():
    static = points_of("MgO")[0]
    run = replace(static.runs[0], arrays=static.runs[0].arrays | {"is_cubic": [False]})
    (row,) = contents([replace(static, runs=[run])])[0]["properties/lattice.csv"]
    assert row["volume_A3_atom"] and not row["lattice_constant_A"]


def test_a_pure_crystal_has_no_disorder_and_no_warning():
    tables, _, said = contents(points_of("MgO")[:1])
    assert not said
    assert tables["properties/mixing_enthalpy.csv"][0]["mixing_enthalpy_meV_atom"] == "0"
    assert not tables["properties/order.csv"]
    assert all(float(row["distortion_A"]) < 1e-4 for row in tables["properties/displacement.csv"])


def test_a_file_in_a_fixed_cell_says_what_it_cannot_give():
    tables, _, said = contents(points_of("(Mg,Ni)O", from_file=True, pressure_GPa=None))
    assert not tables["properties/expansion.csv"] and tables["properties/order.csv"]
    assert tables["properties/mixing_enthalpy.csv"][0]["mixing_enthalpy_meV_atom"] == ""
    elastic = tables["properties/elastic.csv"][0]
    assert elastic["C11_GPa"] and not elastic["cubic_C11_GPa"]
    assert all(words in said for words in ("did not expand", "at one pressure", "held still"))


@pytest.mark.parametrize("finished", [(), ("static", "elastic"), ("structure", "tensile")])
def test_a_point_with_no_runs_keeps_its_row_and_its_warning(finished):
    points = [
        point if point.method in finished else replace(point, runs=[], warnings=["Missing."])
        for point in points_of("(Mg,Ni)O")
    ]
    tables, _, said = contents(points)
    assert "Missing." in said
    assert {row["temperature_K"] for row in tables["properties/elastic.csv"]} == {"0", "300"}


def test_kappa_is_set_against_each_materials_own_disorder():
    def result(material, kappa, entropy):
        names = material, material, "toy", "2x2x2", 300, 0.0, "hnemd", "y", 1e-4, "native", 64
        estimate = Estimate(kappa, 0.1, 9, kappa - 0.2, kappa + 0.2)
        return PointResult(*names, entropy_kB=entropy, kappa_W_mK=estimate)

    findings = Findings((result("(Mg,Ni)O", 5, 0.69), result("MgO", 40, 0)))
    tables, charts, _ = contents([*points_of("MgO"), *points_of("(Mg,Ni)O")], findings)
    own = {
        row["material"]: row["displacement_A"]
        for row in tables["properties/displacement.csv"]
        if (row["element"], row["temperature_K"]) == ("all", "300")
    }
    rows = tables["properties/disorder.csv"]
    assert {row["material"]: row["displacement_A"] for row in rows} == own
    assert f"{own['MgO']},40,0.1" in charts["kappa_disorder"]
