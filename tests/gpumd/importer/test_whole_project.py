"""A project with several kinds of run: pairs, exclusions, names, and the list of pooled runs."""

import csv
import sys
from dataclasses import replace

import numpy as np
import pytest
from finished_folders import HNEMD, NEMD, compute, kappa, structure, table, write_folder

import mdflow
from mdflow.cli import main
from mdflow.core.errors import InputError
from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.methods.hnemd.pairing import pair_with_ballistic
from mdflow.workflow.results import importing

SPECTRUM = "compute_shc 2 100 1 50 200 group 0 2\n"
W_MK = 1.602176634e3
"""In 1 eV/ps/Å/K."""


def shc(current):
    """Of one broad peak at 8 THz, whose area is this current in eV·Å/ps."""
    times, omega = np.arange(-99, 100) * 0.002, np.arange(1, 51) * 4.0
    correlation = current * np.cos(2 * np.pi * 8 * times) * np.exp(-((times / 0.08) ** 2))
    windowed = correlation * np.cos(np.pi * times / 0.4) ** 2
    spectrum = 2 * 0.002 * np.cos(omega[:, None] * times) @ windowed
    values = np.r_[correlation, spectrum]
    return table(np.column_stack([np.r_[times, omega], values / 2, values / 2]), " %.8g")


def driven(folder, seed=0, value=3.0, **options):
    current = value / W_MK * 8.4**3 / 4 * 300 * 4e-4
    files = {"kappa": kappa(value=value, seed=seed), "shc": shc(current), "thermo": None}
    return write_folder(folder, SPECTRUM + HNEMD, **(files | options))


def between_baths(folder, GW_m2K=1.5, kelvin=300, seed=0, script=SPECTRUM + NEMD, **options):
    eV_ps = GW_m2K / (10 * W_MK) * 8.4**2 * 20
    rows = np.loadtxt(compute(eV_per_row=eV_ps, seed=seed).splitlines())
    rows[:, 1:4] += kelvin - 300
    files = {"compute": table(rows, " %.8g"), "shc": shc(eV_ps * 2.1), "thermo": None}
    return write_folder(folder, script, kelvin, **(files | options))


def cobalt_nickel():
    numbers = structure().numbers.copy()
    numbers[numbers != 8] = np.repeat([27, 28], [8, 24])
    return replace(structure(), numbers=numbers)


def read(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_command_on_a_project(tmp_path, monkeypatch, capsys):
    runs, out = tmp_path / "runs", tmp_path / "out"
    driven(runs / "mix/hnemd/1", 1, 2.9)
    driven(runs / "mix/hnemd/2", 2, 3.1)
    driven(runs / "mix/hnemd/trial-3", 3, 50)
    between_baths(runs / "mix/short", kelvin=50)
    driven(runs / "other/hnemd", 4, 6.0, system=cobalt_nickel())
    between_baths(runs / "other/short", 2.0, seed=1, system=cobalt_nickel())
    options = ["--out", str(out), "--exclude", "trial*", "--name", "(Ni,Mg)O=<Mine>"]
    monkeypatch.setattr(sys, "argv", ["mdflow", "import", str(runs), *options])
    with pytest.raises(SystemExit) as end:
        main()
    said = capsys.readouterr().out
    assert end.value.code == 0 and "Pooled from runs/mix/hnemd: 1 and 2" in said
    assert "'trial*' left out runs/mix/hnemd/trial-3" in said

    results = mdflow.load_results(out)
    names = [(row["material"], row["formula"]) for row in results.kappa]
    assert names == [("<Mine>", "MgNiO2")] * 2 + [("Co0.25Ni0.75O", "CoNi3O4")] * 2
    for curves, bulk, path_nm in zip(results.curves[::2], (3, 6), (2, 3), strict=True):
        paths = curves["mean_free_path"]["mean_free_path_nm"]
        assert paths[np.isfinite(paths)] == pytest.approx(path_nm, rel=1e-3)
        lengths, kappas, _ = curves["kappa_of_length"].values()
        assert kappas == pytest.approx(bulk / (1 + path_nm / lengths), rel=1e-3)
    drawn = read(out / "figures/kappa_vs_temperature.csv")
    assert [float(row["y"]) for row in drawn] == pytest.approx([3, 6])
    assert [row["rows"] for row in results.comparisons] == ["1 3"]
    first, second, *_ = pooled = read(out / "runs.csv")
    assert [row["row"] for row in pooled] == list("11234")
    assert (second["replica"], second["folder"]) == ("2", str(runs / "mix/hnemd/2"))
    assert (float(first["kappa_W_mK"]), float(first["length_ps"])) == pytest.approx((2.9, 200))
    page = (out / "report.html").read_text("utf-8")
    assert "a short channel at 50 K" in page and "CoNi3O4" not in page and "<Mine>" not in page


def paired(folder):
    return pair_with_ballistic(collect_evidence([folder])[0])


def test_the_channel_nearest_in_temperature_serves(tmp_path):
    driven(tmp_path / "a")
    for seed, kelvin in enumerate((100, 350, 600)):
        between_baths(tmp_path / f"b{kelvin}", kelvin=kelvin, seed=seed)
    (hnemd, *channels), _ = paired(tmp_path)
    assert [run.name[-4:] for run in hnemd.ballistic] == ["b350"]
    assert all(each.is_ballistic for each in channels) and not hnemd.is_ballistic


def stretched(*factors):
    system = structure()
    return replace(system, cell=system.cell * factors, positions=system.positions * factors)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"script": NEMD}, "no shc.out"),
        ({"script": "dftd3 pbe 12 6\n" + SPECTRUM + NEMD}, "potentials differ"),
        ({"system": stretched(1, 1, 1.3)}, "densities differ"),
        ({"system": cobalt_nickel()}, ""),
    ],
    ids=range(4),
)
def test_a_channel_that_does_not_fit_stays_a_point_of_its_own(tmp_path, options, words):
    driven(tmp_path / "a")
    between_baths(tmp_path / "b", **options)
    (hnemd, nemd), notes = paired(tmp_path)
    assert not (hnemd.ballistic or nemd.is_ballistic)
    assert words in " ".join(notes) and bool(notes) == bool(words)


def test_a_long_channel_with_a_gradient_is_not_taken_for_ballistic(tmp_path):
    system = structure().repeated((1, 16, 1))
    plane = np.rint(system.positions[:, 1] / 2.1).astype(int)
    labels = np.repeat([0, 1, 2, 4, 3], [4, 2, 28, 28, 2])[plane]
    driven(tmp_path / "a")
    for name, step_K in (("flat", 1), ("sloping", 4.5)):
        rows = np.insert(np.loadtxt(compute().splitlines()), 4, 300 - step_K, axis=1)
        rows[:, 2] += step_K
        long = replace(system, groups=labels[:, None])
        folder = between_baths(tmp_path / name, system=long, compute=table(rows, " %g"))
        (hnemd, _), (note,) = pair_with_ballistic(collect_evidence([tmp_path / "a", folder])[0])
        assert bool(hnemd.ballistic) == (name == "flat") == ("12 nm is far from" not in note)


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        ("old", "ac"),
        ("old/", "ac"),
        ("*old*", "ac"),
        ("new/a", "bc"),
        ("*/[ab]", "c"),
        ("c[1]", "ab"),
        ("{root}/new", "b"),
        ("typo", "abc"),
    ],
)
def test_folders_are_excluded_by_name_or_path(tmp_path, pattern, kept):
    root = tmp_path / "golden runs"
    for seed, name in enumerate(("new/a", "new/c[1]", "old/b")):
        write_folder(root / name, seed=seed)
    (point,), (note,) = collect_evidence([root], exclude=[pattern.format(root=root)])
    assert "".join(sorted(run.name.split("/")[-1][0] for run in point.runs)) == kept
    assert ("matches no folder" in note) == (kept == "abc")


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["Mg0.5Ni0.5O=A", "Fe=2=B"], ["B", "A"]),
        (["MgNiO2 = A"], ["Fe=2", "A"]),
        (["MgO=A"], "give Fe=2 or Mg0.5Ni0.5O"),
        (["MgNiO2=A", "NiMgO2=B"], "two names"),
        (["MgNiO2="], "cannot read --name"),
        (["MgNiO2"], "cannot read --name"),
    ],
    ids=range(6),
)
def test_materials_are_renamed(tmp_path, monkeypatch, names, outcome):
    write_folder(tmp_path / "runs/Fe=2", system=False)
    write_folder(tmp_path / "runs/known", seed=1)
    monkeypatch.setattr(importing.table, "write_outputs", str)
    arguments = [tmp_path / "runs"], tmp_path / "out"
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            importing.import_runs(*arguments, names=names)
        assert not (tmp_path / "out").exists()
    else:
        importing.import_runs(*arguments, names=names)
        assert [row["material"] for row in mdflow.load_results(tmp_path / "out").kappa] == outcome
