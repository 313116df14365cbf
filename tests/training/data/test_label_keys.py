import numpy as np
import pytest

from mdflow.core.errors import InputError
from mdflow.training.data.data_checks import label_doubts
from mdflow.training.data.dataset import read_dataset

VIRIAL, STRESS = '"10 2 0 2 20 3 0 3 -30"', '"-.1 -.2 .3 -.03 0 -.02"'
MATRIX = [[10, 2, 0], [2, 20, 3], [0, 3, -30]]


@pytest.fixture
def read(tmp_path):
    def read(keys, forces="forces"):
        header = f'Lattice="4 0 0 0 5 0 0 0 5" Properties=species:S:1:pos:R:3:{forces}:R:3 {keys}'
        (tmp_path / "a.xyz").write_text(f"2\n{header}\nMg 0 0 0 0.5 0 0\nO 2 0 0 -0.5 0 0\n")
        (frame,) = read_dataset(tmp_path / "a.xyz")
        return frame, " ".join(label_doubts([frame]))

    return read


@pytest.mark.parametrize(
    ("keys", "forces", "said"),
    [
        (f"REF_energy=-7 REF_stress={STRESS}", "REF_forces", "ref_stress is read as stress"),
        (f"REF_energy=-7 MACE_energy=-6 REF_virials={VIRIAL}", "REF_forces", "ref_energy is read"),
        (f"energy=-7 virials={VIRIAL}", "forces", "virials is read as virial (1 of 1 frames)"),
        (f"energy_DFT=-7 dft_virial={VIRIAL}", "dft_force", "dft_force is read as forces"),
        (f"TotEnergy=-7 stresses={STRESS} energy_weight=1", "force", "totenergy is read"),
        (f'energy=-7 stress={STRESS} virials="{"1 " * 9}"', "force", "virials is ignored"),
        (f"free_energy=-7 virial={VIRIAL}", "force", "free_energy is read"),
        (f"energy=-7 REF_energy=-8 virial={VIRIAL}", "force", "ref_energy is ignored"),
    ],
)
def test_labels_are_found_under_other_names_and_that_is_said(read, keys, forces, said):
    frame, doubts = read(keys, forces)
    assert (frame.energy, frame.forces[0, 0]) == (-7, 0.5) and said in doubts
    np.testing.assert_allclose(frame.virial, MATRIX)


def test_standard_names_need_no_remark(read):
    assert not read(f"energy=-7 free_energy=-7.1 stress={STRESS} config_virial_weight=1")[1]


@pytest.mark.parametrize("key", [f"stress_GPa={STRESS}", f"mace_virial={VIRIAL}", 'virials="1 2"'])
def test_a_virial_that_is_not_taken_is_named(read, key):
    frame, doubts = read(f"energy=-7 {key}")
    assert frame.virial is None and f"{key.partition('=')[0].lower()} is ignored" in doubts


@pytest.mark.parametrize(
    ("keys", "forces", "named"),
    [
        ("MACE_energy=-7", "forces", "mace_energy"),
        ("energy_per_atom=-7", "forces", "energy_per_atom"),
        ("pbe_energy=-7 scan_energy=-8", "forces", "pbe_energy, scan_energy"),
        ("energy=-7", "nep_forces", "nep_forces"),
    ],
)
def test_what_may_be_no_label_is_refused_by_name(read, keys, forces, named):
    with pytest.raises(InputError, match=f"line 2: .* only {named}.*rename it"):
        read(keys, forces)


def test_gpumds_dump_has_a_pressure_for_its_stress(read):
    frame, doubts = read(
        f'Time=5.0 energy=-7 virial={VIRIAL} stress=".11 .02 0 .02 .21 .03 0 .03 -.29"'
    )
    assert frame.virial.tolist() == MATRIX and not doubts
