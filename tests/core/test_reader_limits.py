import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    script = Path(__file__).with_name("capped_readers.py")
    command = [sys.executable, script, tmp_path_factory.mktemp("capped")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("nested lists", "nests over 30 deep"),
        ("endless nesting", "nest"),
        ("nested aliases", "over the limit"),
        ("aliases of long text", "over the limit"),
        ("many values", "over the limit"),
        ("claimed parameters", "line 6: 20,633,101 parameters are over the limit"),
        ("claimed elements", "expected the number of elements"),
        ("one long line", "expected the number of elements"),
        ("claimed atoms", "from 1 to 20,000,000"),
        ("absent atoms", "truncated"),
        ("claimed columns", "more than 1000 columns"),
        ("claimed neurons", "from 0 to 300"),
        ("a huge model", "limit of 256 MiB"),
        ("a huge study", "limit of 1 MiB"),
        ("a huge data set", "limit of 2048 MiB"),
        ("zeros within the limit", "not a text file"),
    ],
)
def test_what_is_past_a_limit_is_refused_within_the_caps(answers, case, words):
    assert words in answers[case]


@pytest.mark.parametrize("reader", ["read_yaml", "read_nep", "read_settings", "read_dataset"])
def test_damage_gives_one_short_line_within_the_caps(answers, reader):
    errors = list(filter(None, answers[reader]))
    assert 50 < len(errors) < len(answers[reader])
    assert all("input.xyz" in error and "\n" not in error and len(error) < 500 for error in errors)
