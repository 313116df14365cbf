"""Properties through the workflow, for the materials and outcomes that ready studies lack."""

import pytest
from ase.build import bulk
from property_tables import tables_of
from studies import run_here, write_study

from mdflow.core.errors import InputError
from mdflow.engine.md import simulation
from mdflow.study.study_file import read_study

QUICK = {"measure": "all", "sampling_ps": 0.2, "strain_rate_per_s": 1e12}


def test_vacancies_and_a_sheared_file_give_what_they_can(tmp_path):
    bulk("MgO", "rocksalt", 3.95).write(tmp_path / "primitive.xyz")
    materials = {
        "Holed": "(Mg0.5Ni0.4375Va0.0625)(O0.9375Va0.0625)",
        "File": {"structure": "primitive.xyz", "supercell": [3, 3, 3]},
        "Pure": "MgO",
    }
    tables = tables_of(run_here(tmp_path, materials=materials, method=[], properties=QUICK))
    cold = {
        name: {row["material"]: row for row in rows if row["temperature_K"] == "0"}
        for name, rows in tables.items()
    }
    assert "Va" in {row["first"] for row in tables["order"]}
    assert 5 < float(cold["bonds"]["Holed"]["coordination"]) < 6
    mixing = [row["mixing_enthalpy_meV_atom"] for row in cold["mixing_enthalpy"].values()]
    assert mixing == ["", "", "0"]
    for name, column in (("lattice", "lattice_constant_A"), ("elastic", "shear_modulus_GPa")):
        ours, theirs = (float(cold[name][material][column]) for material in ("File", "Pure"))
        assert ours == pytest.approx(theirs, rel=2e-3)
    assert all(float(row["strength_GPa"]) > 5 for row in tables["tensile"])


def test_a_cold_mixing_enthalpy_is_that_at_0_K(tmp_path):
    settings = {"measure": "mixing-enthalpy", "sampling_ps": 4, "mixing_at_temperature": True}
    changes = {"temperatures_K": [5], "relaxation_ps": 3, "lattice_constant_A": 3.95}
    out = run_here(tmp_path, method=[], properties=settings, **changes)
    static, cold = (
        float(row["mixing_enthalpy_meV_atom"]) for row in tables_of(out)["mixing_enthalpy"]
    )
    assert abs(static) > 0.5 and cold == pytest.approx(static, abs=0.1)


def test_a_stretch_that_blows_up_keeps_its_curve(tmp_path, monkeypatch):
    # The toy potential is sound even in pieces, so the engine is told to fear a mere 0.3 eV.
    monkeypatch.setattr(simulation, "_SOUND_ENERGY_EV", 0.3)
    monkeypatch.setattr(simulation, "_SOUND_ENERGY_KT", 0.0)
    settings = {"measure": "tensile", "strain_rate_per_s": 1e12, "max_strain": 1}
    changes = {"temperatures_K": [50], "lattice_constant_A": 3.95}
    out = run_here(tmp_path, method=[], properties=settings, **changes)
    assert list(out.glob("runs/*/*/last_good_frame.xyz"))
    tables = tables_of(out)
    assert 0.1 < float(tables["stress_strain"][-1]["strain"]) < 0.97
    assert float(tables["tensile"][0]["strength_GPa"]) > 5


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (["elastics"], "elastic"),
        ({"sampling_ps": 5}, "measure"),
        ({"measure": "all", "max_strain": 30}, "max_strain"),
        (True, "properties"),
    ],
)
def test_a_mistake_in_properties_names_its_line(tmp_path, value, words):
    with pytest.raises(InputError, match=words) as caught:
        read_study(write_study(tmp_path, properties=value))
    assert caught.value.line == 8
