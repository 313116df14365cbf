import os
from importlib.util import find_spec
from pathlib import Path

import pytest

# The GPU tests also run on nodes that have only NumPy, Numba, CuPy and pytest.
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=50
    )
    settings.load_profile("seeded")

REFERENCE_DATA = Path(
    os.environ.get("MDFLOW_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data")
).resolve()


@pytest.fixture(scope="session")
def reference_data():
    """Published potentials and runs, which the project may not redistribute."""
    if not REFERENCE_DATA.is_dir():
        reason = f"no reference data in {REFERENCE_DATA}; set MDFLOW_REFERENCE_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return REFERENCE_DATA
