import lzma
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

# Test processes share the cores, and libraries whose idle threads spin would waste most of them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
LONGEST_FILES = (
    "workflow_slurm",
    "cuda",
    "workflow_commands",
    "training_runs",
    "manual",
    "trainer",
)

# The GPU tests also run on nodes that have only NumPy, Numba, CuPy, chardet and pytest.
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=50
    )
    settings.load_profile("seeded")

REFERENCE_DATA = Path(
    os.environ.get("MDFLOW_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data")
).resolve()


def pytest_collection_modifyitems(items):
    """The longest files go first, so that parallel workers end together."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def reference_data():
    """Published potentials and runs, which the project may not redistribute."""
    if not REFERENCE_DATA.is_dir():
        reason = f"no reference data in {REFERENCE_DATA}; set MDFLOW_REFERENCE_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return REFERENCE_DATA


@pytest.fixture(scope="session")
def _models(reference_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(reference_data / "nequix" / "nequix-oam-1-pft.nqx", folder)
    packed = (reference_data / "nep89" / "nep.txt.xz").read_bytes()
    (folder / "nep89_20250409.txt").write_bytes(lzma.decompress(packed))
    return folder


@pytest.fixture
def named_models(_models, monkeypatch):
    """Nequix and NEP89, in a folder as on a node with no network. No test downloads them."""
    monkeypatch.setenv("MDFLOW_MODELS_DIR", str(_models))
    return _models
