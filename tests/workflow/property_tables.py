"""A results folder's properties, as its CSV files would give them."""

import csv

from mdflow.render.content import Table, walk
from mdflow.render.spreadsheet import table_csv
from mdflow.report.properties import property_sections
from mdflow.study.plan import read_plan
from mdflow.workflow.results.gather import Runs
from mdflow.workflow.results.table import analyse_folder


def tables_of(out):
    """The rows of each property's CSV, without the cost of drawing."""
    planned = [point for point in read_plan(out).points if point.properties]
    points = [Runs(out, point).property_point() for point in planned]
    tables = {}
    for block in walk(property_sections(points, analyse_folder(out))):
        if isinstance(block, Table):
            (path := out / block.file).parent.mkdir(exist_ok=True)
            path.write_text(text := table_csv(block), encoding="utf-8")
            tables[path.stem] = list(csv.DictReader(text.splitlines()))
    return tables
