import pytest
from engine_checks import CASES, check_reference_case


@pytest.mark.parametrize("case", CASES)
def test_every_frame_matches_the_reference(reference_data, case, cpu):
    check_reference_case(reference_data, case, cpu)


def test_no_case_is_left_out(reference_data):
    assert sorted(path.name for path in (reference_data / "nep-cases").iterdir()) == CASES
