import pytest

from mdflow.engine import select_backend


@pytest.fixture(scope="session")
def cpu():
    return select_backend("cpu", threads=1)
