import csv
import shutil
import sys

import numpy as np
import pytest

from mdflow.cli import main
from mdflow.core.errors import InputError
from mdflow.workflow.results import table
from mdflow.workflow.results.importing import import_runs


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports folders, and gives the analysis of each row without the cost of a report."""
    monkeypatch.setattr(table, "write_outputs", str)

    def imported(*folders, structure=None, out=tmp_path / "out"):
        import_runs(folders, out, structure)
        return table.analyse_folder(out).points

    return imported


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_published_hnemd_resaved_from_windows_is_one_row(
    reference_data, tmp_path, monkeypatch, capsys
):
    source, out = tmp_path / "my old runs", tmp_path / "new results"
    published = reference_data / "j14"
    for path in (published / "model.xyz", *published.glob("hnemd-900K/*/*")):
        copy = source / path.relative_to(published)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    shutil.copytree(source / "hnemd-900K/run1", source / "hnemd-900K/run1 - Copy")
    before = contents(source)
    options = ["--out", str(out), "--structure", str(source / "model.xyz")]
    monkeypatch.setattr(sys, "argv", ["mdflow", "import", str(source / "hnemd-900K"), *options])
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 0 and "2.376 ± 0.033" in capsys.readouterr().out
    assert contents(source) == before

    (row,) = csv.DictReader((out / "kappa.csv").read_text("utf-8").splitlines())
    assert float(row["kappa_W_mK"]) == pytest.approx(2.376, abs=5e-4)
    assert float(row["kappa_err_W_mK"]) == pytest.approx(0.033, abs=5e-4)
    assert "pressure of 4.31 GPa" in row["warnings"]
    assert (row["formula"], row["supercell"], row["atoms"]) == ("CoCuMgNiZnO5", "10x10x10", "8000")
    assert "run1 - Copy: it duplicates" in (out / "report.html").read_text("utf-8")
    shutil.rmtree(source)
    (point,) = table.analyse_folder(out).points
    assert point.kappa_W_mK.mean == pytest.approx(float(row["kappa_W_mK"]))


def test_the_other_published_folders(reference_data, imported, tmp_path):
    j14 = reference_data / "j14"
    (nemd,) = imported(j14 / "nemd-900K", structure=j14 / "model.xyz")
    assert nemd.details.conductance_GW_m2K.mean == pytest.approx(0.44, abs=0.005)
    assert "stale" not in " ".join(nemd.warnings)
    (npt,) = imported(j14 / "npt-900K", tmp_path / "out", structure=j14 / "model.xyz")
    assert npt.lattice_constant_A == pytest.approx(4.324, abs=5e-4) and npt.kappa_W_mK is None
    (crashed,) = imported(j14 / "nemd-900K-crashed", structure=j14 / "model.xyz")
    assert crashed.kappa_W_mK is None and "stale" in crashed.warnings[0]
    assert len(list((tmp_path / "out/imported").iterdir())) == 1

    *emd, hnemd = imported(reference_data / "graphene-emd", reference_data / "graphene-hnemd")
    assert hnemd.kappa_W_mK.mean == pytest.approx(170.679372 - 99.452645)
    assert len(emd) == 3 and 140 < emd[0].kappa_W_mK.mean < 300
    with pytest.raises(InputError, match=r"(?s)no run to import.*NEMD needs the structure"):
        imported(j14 / "nemd-900K")


@pytest.mark.parametrize(
    ("out", "existing", "words"),
    [
        ("runs", None, "which is only read"),
        ("runs/new", None, "which is only read"),
        ("link/new", None, "which is only read"),
        ("study", "plan.json", "holds the results of a study"),
        ("other", "kappa.csv", "has a kappa.csv that no import made"),
        ("new", None, "found no run to import"),
    ],
)
def test_nothing_is_written_where_it_could_do_harm(tmp_path, imported, out, existing, words):
    (tmp_path / "runs").mkdir()
    (tmp_path / "link").symlink_to("runs")
    if existing:
        (tmp_path / out).mkdir()
        (tmp_path / out / existing).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=words):
        imported(tmp_path / "runs", out=tmp_path / out)
    assert contents(tmp_path) == before


def test_the_published_runs_give_mean_free_paths(reference_data, imported):
    j14 = reference_data / "j14"
    hnemd, nemd = imported(j14 / "hnemd-900K", j14 / "nemd-900K", structure=j14 / "model.xyz")
    assert hnemd.material == "Co0.2Cu0.2Mg0.2Ni0.2Zn0.2O" and nemd.is_ballistic
    assert hnemd.lattice_constant_A == pytest.approx(4.27356)

    def spectrum(folder):
        """From the rows that GPUMD itself transformed, which mdflow does not use."""
        rows = np.loadtxt(folder / "shc.out")[499:]
        return rows[:, 0] / (2 * np.pi), rows[:, 1:].sum(axis=1)

    nu, ballistic = spectrum(j14 / "nemd-900K")
    diffusive = np.mean([spectrum(run)[1] for run in j14.glob("hnemd-900K/run*")], axis=0)
    expected_nm = diffusive / (900 * 4e-4) / (ballistic / 20) / 10
    paths, band = hnemd.spectrum.mean_free_path_nm, (nu > 2) & (nu < 12)
    assert np.interp(nu, paths.x, paths.y)[band] == pytest.approx(expected_nm[band], rel=0.02)
    assert hnemd.spectrum.kappa_of_length_W_mK.y[-1] == pytest.approx(2.376, rel=0.01)
