import subprocess
import sys
from collections import Counter

import ase.io
import pytest
from crystal_cases import J14, MANGANITE_CIF
from models import toy_model

from mdflow.cli import main
from mdflow.core.formats.nep_file import write_nep


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["mdflow", "build", *arguments.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", ["a.xyz", "POSCAR", "a.cif", "a.traj", "a.xyz.gz"])
def test_any_format(build, tmp_path, name):
    status, said = build(f"{J14} --lattice rocksalt --supercell 5 1 1 --seed 3 -o {name}")
    assert status == 0
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert ase.io.read(name).get_chemical_formula() == "Co4Cu4Mg4Ni4O20Zn4"
    for fact in ("Mg4 Co4 Ni4 Cu4 Zn4 O20", "1.609 R = 13.38 J/K", "shell 2 at 4.25 Å"):
        assert fact in said


def test_a_cif_in_the_formulas_place(build, tmp_path):
    (tmp_path / "mine.cif").write_text(MANGANITE_CIF)
    assert build("mine.cif --supercell 2 1 2 --arrangement sqs -o a.xyz")[0] == 0
    assert Counter(ase.io.read("a.xyz").symbols) == {"La": 12, "Sr": 4, "Mn": 16, "O": 48}
    assert build("mine.cif --supercell 2 1 2 -o mine.cif")[0] == 2
    assert (tmp_path / "mine.cif").read_text() == MANGANITE_CIF


def test_replacing_a_file_is_said(build):
    said = [build("MgO --supercell 1 1 1 -o a.xyz")[1] for _ in range(2)]
    assert ["replaced the earlier a.xyz" in each for each in said] == [False, True]


def test_annealing(build, tmp_path):
    write_nep(tmp_path / "nep.txt", toy_model())
    status, said = build(
        "(Mg,Ni)O --supercell 2 2 2 --arrangement monte-carlo --potential nep.txt "
        "--temperature 20 --sweeps 8 -o a.xyz"
    )
    assert status == 0
    assert "after 0, 2, 4, 6, 8 sweeps: 0.00, -" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("TiBaO3 --lattice perovskite -o old.xyz", "(Ba)(Ti)O3"),
        ("MgO --lattice wurtzite -o old.xyz", "Choose from fluorite"),
        ("MgO --lattice-constant nan -o old.xyz", "in Å"),
        ("MgO --oxidation-state Mg -o old.xyz", "Co=3"),
        ("MgO --temperature 900 -o old.xyz", "monte-carlo"),
        ("MgO --arrangement monte-carlo -o old.xyz", "--potential"),
        ("MgO --format espresso-in -o old.xyz", "cannot write"),
        ("MgO -o a.unknown", "--format"),
        ("MgO -o nowhere/a.xyz", "folder"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(build, tmp_path, arguments, message):
    (tmp_path / "old.xyz").write_text("kept")
    status, said = build(f"{arguments} --supercell 1 1 1")
    assert (status, said.count("\n")) == (2, 1)
    assert message in said
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_job_builds_its_cell_without_the_slow_imports():
    script = (
        "import sys; from mdflow.crystals import lattice_source, occupancy, supercell\n"
        "rock_salt = lattice_source.load_lattice('rocksalt')\n"
        "supercell.build_supercell({'Mg': 4, 'O': 4}, rock_salt, [1, 1, 1], 1)\n"
        "print({'pymatgen', 'ase', 'scipy', 'numba'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_each_entropy_is_given_with_its_basis(build):
    _, said = build("(La,Ce,Nd,Sm,Eu)2Zr2O7 --lattice pyrochlore --supercell 5 1 1 -o a.xyz")
    assert "3.219 R = 26.76 J/K for a mole of 11-site formula units" in said
    assert "1.609 kB on one site of each kind, which is the report's entropy_kB" in said
