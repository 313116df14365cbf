"""import-linter checks the layers and the circles. This checks the size of the folders."""

from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "mdflow"
MAX_MODULES = 16


def test_no_folder_has_over_sixteen_modules():
    counts = Counter(str(path.parent.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.py"))
    assert not {folder: count for folder, count in counts.items() if count > MAX_MODULES}
