import csv
from dataclasses import replace

from mdflow.report.figures import draw, write_figures
from mdflow.report.table import Row, series_labels, write_csv

ROW = Row("J14", "MgO", "j14", "2x2x2", 300, 0, "hnemd", "y", 4e-4, "native", 2.5, 0.1, -0.02)


def test_text_stays_text_and_no_nan_is_written(tmp_path):
    names = ["=1+1", "@x", 'a,"b"', "é"]
    rows = [replace(ROW, material=name, kappa_W_mK=float("nan")) for name in names]
    write_csv(tmp_path / "kappa.csv", rows)
    read = list(csv.DictReader((tmp_path / "kappa.csv").read_text("utf-8").splitlines()))
    assert [row["material"] for row in read] == ["'=1+1", "'@x", 'a,"b"', "é"]
    assert {(row["kappa_W_mK"], row["pressure_GPa"]) for row in read} == {("", "-0.02")}


def test_labels_name_only_what_varies():
    rows = [ROW, replace(ROW, temperature_K=500), replace(ROW, target_pressure_GPa=None)]
    assert series_labels(rows) == ["J14, 0 GPa", "J14, 0 GPa", "J14, cell kept"]


def test_points_are_drawn_in_order_of_temperature_and_every_name_is_shown():
    figure = draw({"_x": [replace(ROW, temperature_K=900, kappa_W_mK=2), ROW]}, None, False)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[300, 2.5], [900, 2]]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_x"]


def test_figures_take_any_name_and_leave_none_from_before(tmp_path):
    rows = [replace(ROW, material=rf"$\bad{{{index}$ 酸") for index in range(9)]
    write_figures(tmp_path, rows, "$x^$", logarithmic=True)
    assert len(list(tmp_path.iterdir())) == 4
    assert (tmp_path / "kappa_vs_temperature.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "kappa_vs_temperature_2.pdf").read_bytes().startswith(b"%PDF")
    write_figures(tmp_path, [replace(ROW, kappa_W_mK=None)], None, logarithmic=False)
    assert not list(tmp_path.iterdir())
