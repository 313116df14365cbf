import pytest
from engine_checks import CASES, check_reference_case

from mdflow.engine.cpu.backend import CpuBackend


@pytest.mark.parametrize("family", CpuBackend.families)
@pytest.mark.parametrize("case", CASES)
def test_every_frame_matches_the_reference(reference_data, case, family, cpu, monkeypatch):
    monkeypatch.setattr(cpu, "families", (family,))
    check_reference_case(reference_data, case, cpu)


def test_no_case_is_left_out(reference_data):
    assert sorted(path.name for path in (reference_data / "nep-cases").iterdir()) == CASES
