import numpy as np
import pytest

from mdflow.core.errors import MdflowError
from mdflow.core.protocol import Stage
from mdflow.core.result import StageResult
from mdflow.gpumd.formats.writers import kappa_text, set_aside, thermo_header, thermo_text


def test_thermo_is_laid_out_byte_for_byte_as_gpumd_does(reference_data):
    path = reference_data / "graphene-hnemd" / "thermo.out"
    table = np.loadtxt(path)
    cells = table[:, 9:].reshape(-1, 3, 3)
    result = StageResult(*table.T[:3], table[:, 3:9], cells, np.zeros((0, 3, 3)))
    header = thermo_header(Stage(1000, 1.0, thermo_every=100), atoms=40400)
    assert header + thermo_text(result, 0) == path.read_text()


def test_kappa_by_hand():
    # 1 eV·Å/fs = 1.602e-14 W·m, over 400 K × 1e-24 m³ × 5e6/m.
    unit = 1.602176634e-14 / (400 * 1e-24 * 5e6)
    row = kappa_text(np.arange(1.0, 10).reshape(1, 3, 3), 400, 1e6, (3e-4, 0, -4e-4))
    assert [float(word) / unit for word in row.split()] == pytest.approx([3, 3, 9, 6, 24])
    assert len(row) == 5 * 25 + 1


def test_huge_values_stay_apart_and_nan_is_never_written():
    assert len(kappa_text(np.full((1, 3, 3), -1e20), 1, 1, (1, 0, 0)).split()) == 5
    with pytest.raises(MdflowError, match="not a finite number"):
        kappa_text(np.full((1, 3, 3), np.nan), 1, 1, (1, 0, 0))


def test_an_output_that_is_a_link_still_leads_to_its_data(tmp_path):
    (tmp_path / "data").write_text("rows")
    (tmp_path / "thermo.out").symlink_to("data")
    assert (set_aside(tmp_path) / "thermo.out").read_text() == "rows"
    assert set_aside(tmp_path) is None
