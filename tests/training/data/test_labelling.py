import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.training.data.labellers import Labeller
from mdflow.training.data.labelling import LabelFailure, Labelling

MOODY = """
import os
from ase.calculators.emt import EMT

class Moody(EMT):
    def calculate(self, atoms, *arguments):
        print("chatter")
        if "Ag" in atoms.symbols:
            raise RuntimeError("the SCF did not converge")
        if "Au" in atoms.symbols:
            os._exit(7)
        super().calculate(atoms, *arguments)
        if "Pt" in atoms.symbols:
            self.results["forces"][0, 0] = float("nan")
        if "Pd" in atoms.symbols:
            del self.results["stress"]
"""


def metal(symbol):
    atoms = bulk(symbol, cubic=True)
    atoms.rattle(0.05, seed=1)
    return atoms


def system_of(atoms):
    return System(atoms.numbers, atoms.positions, atoms.cell.array)


def labelling(folder, *labeller, **options):
    return Labelling(Labeller(*labeller, folder=folder, **options), folder / "labels", folder / "s")


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def test_labels_are_the_calculators_and_are_paid_for_once(tmp_path):
    atoms = metal("Cu")
    atoms.calc = EMT()
    with labelling(tmp_path, "ase.calculators.emt.EMT") as label:
        label(system_of(atoms))
    with labelling(tmp_path, "ase.calculators.emt.EMT", python="no-such-python") as label:
        stored = label(system_of(atoms))
    assert stored.energy == atoms.get_potential_energy()
    assert (stored.forces == atoms.get_forces()).all()
    assert stored.virial == pytest.approx(-atoms.get_stress(voigt=False) * atoms.get_volume())


def test_a_damaged_label_is_made_again(tmp_path):
    with labelling(tmp_path, "ase.calculators.emt.EMT") as label:
        energy = label(system_of(metal("Cu"))).energy
        (stored,) = (tmp_path / "labels").glob("*/*")
        stored.write_text(stored.read_text()[:50])
        assert label(system_of(metal("Cu"))).energy == energy
        assert label.computed == 2


def test_an_error_a_crash_or_a_nan_costs_one_frame(tmp_path):
    (tmp_path / "moody.py").write_text(MOODY)
    with labelling(tmp_path, "moody.Moody") as label:
        for symbol, reason in {"Ag": "not converge", "Au": "status 7", "Pt": "not finite"}.items():
            with pytest.raises(LabelFailure, match=reason):
                label(system_of(metal(symbol)))
        assert label(system_of(metal("Cu"))).virial is not None
        assert label(system_of(metal("Pd"))).virial is None
    assert len(list((tmp_path / "labels").glob("*/*"))) == 2


@pytest.mark.parametrize(
    ("calculator", "python", "reason"),
    [
        ("no_such_module.Calculator", None, "No module named 'no_such_module'"),
        ("collections.OrderedDict", None, "not an ASE calculator"),
        ("ase.calculators.emt.EMT", "no-such-python", "No such file"),
    ],
)
def test_a_labeller_that_cannot_start_is_the_users_mistake(tmp_path, calculator, python, reason):
    with labelling(tmp_path, calculator, python=python) as label:
        with pytest.raises(InputError, match=reason):
            label(system_of(metal("Cu")))
        assert not label.computed


def test_the_key_follows_arguments_and_file_contents_but_not_places(tmp_path):
    def key(folder, module="a", weights="a", **arguments):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "mine.py").write_text(module)
        (tmp_path / folder / "weights").write_text(weights)
        return Labeller("mine.make", {"file": "weights", **arguments}, folder=tmp_path / folder).key

    assert key("here") == key("there")
    changed = [key("here", module="b"), key("here", weights="b"), key("here", note="x" * 999)]
    assert len({key("here"), *changed}) == 4


def magnesia(shift=0.1, scale=1.0):
    positions = np.array([[0, 0, 0], [2.1 + shift, 0, 0]])
    return System(np.array([12, 8]), scale * positions, scale * 2.1 * (1 - np.eye(3)))


def assert_derivatives_of_energy(label, rel):
    force = (label(magnesia(0.08)).energy - label(magnesia(0.12)).energy) / 0.04
    assert force < -0.2
    assert label(magnesia()).forces[1, 0] == pytest.approx(force, rel=rel)
    virial = (label(magnesia(scale=0.93)).energy - label(magnesia(scale=0.95)).energy) / 0.02
    assert virial > 5
    assert np.trace(label(magnesia(scale=0.94)).virial) == pytest.approx(0.94 * virial, rel=rel)


def test_sevennet_gives_consistent_energies_forces_and_virials(tmp_path):
    if not find_spec("sevenn"):
        missing("SevenNet is not installed")
    with labelling(tmp_path, "sevenn.calculator.SevenNetCalculator", {"model": "7net-0"}) as label:
        assert_derivatives_of_energy(label, rel=0.02)
        # The Materials Project's PBE energy of MgO, on which it was trained.
        assert label(magnesia(0, 1.013)).energy / 2 == pytest.approx(-5.98, abs=0.03)


def test_gpaw_gives_consistent_energies_forces_and_virials(tmp_path):
    def has_gpaw(python):
        probe = [python, "-c", "import gpaw"]
        return os.access(python, os.X_OK) and not subprocess.run(probe, check=False).returncode

    python = next(filter(has_gpaw, [sys.executable, "/usr/bin/python3"]), None)
    if not python:
        missing("GPAW is not installed")
    settings = {"mode": {"name": "pw", "ecut": 700}, "kpts": [2, 2, 2], "symmetry": "off"}
    with labelling(tmp_path, "gpaw.GPAW", settings | {"txt": None}, python=python) as label:
        assert_derivatives_of_energy(label, rel=0.05)
        with pytest.raises(LabelFailure, match="Could not find required PAW dataset"):
            label(replace(magnesia(), numbers=np.array([99, 8])))
