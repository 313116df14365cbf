"""What a site file asks of SLURM, and which key a refusal is laid at."""

import re

import pytest
from studies import ROOT

from mdflow.core.errors import InputError
from mdflow.workflow.scheduler.machine_choice import slurm_machine
from mdflow.workflow.scheduler.site import Site


@pytest.fixture
def machine_of(tmp_path):
    def read(text):
        (tmp_path / "site.yaml").write_text(text)
        return slurm_machine("cuda", tmp_path / "site.yaml", dry_run=True)[0]

    return read


def test_the_shipped_file_shows_every_key_and_each_reaches_its_jobs(machine_of):
    text = (ROOT / "cluster/slurm/site.yaml").read_text()
    machine = machine_of(re.sub(r"(?m)^# (?=\w+: )", "", text))
    assert machine.site.model_fields_set == set(Site.model_fields)
    assert Site(**machine.site.model_dump()) == machine.site
    both = {
        "sbatch",
        "--ntasks=1",
        "--time=5",
        "--mem=9",
        "--reservation=course",
        "--exclude=node7",
    }
    assert set(machine.sbatch(False, 5, 9)) == both | {
        *("--account=my-allocation", "--qos=normal", "--partition=standard"),
        *("--constraint=milan", "--hint=nomultithread"),
    }
    assert set(machine.sbatch(True, 5, 9)) == both | {
        *("--account=my-allocation-gpu", "--qos=gpu", "--partition=gpu", "--gres=shard:4"),
        *("--constraint=a100|h100", "--gres-flags=enforce-binding"),
    }


@pytest.mark.parametrize(
    "written",
    [
        "[--exclusive, '--mail-user=\"a $b\"']",
        "--exclusive --mail-user 'a $b'",
        "\n  - --exclusive\n  - '#SBATCH --mail-user \"a $b\"'",
    ],
)
def test_options_are_read_however_they_are_written(machine_of, written):
    command = machine_of(f"sbatch_options: {written}").sbatch(False, 1, 1)
    assert command[-2:] == ["--exclusive", "--mail-user=a $b"]


@pytest.mark.parametrize(
    "written", ["-p gpu", "--job-name=x", "--clusters other", "--gres=gpu:1", "--a='b", "[3]"]
)
def test_options_that_would_break_a_job_are_refused(machine_of, written):
    with pytest.raises(InputError, match="line 2: gpu_sbatch_options"):
        machine_of(f"qos: normal\ngpu_sbatch_options: {written}")


@pytest.mark.parametrize(
    ("message", "wants_gpu", "line", "keys"),
    [
        ("Invalid account or account/partition combination specified", False, 1, "account"),
        ("Invalid account or account/partition combination specified", True, 2, "gpu_account"),
        ("Requested node configuration is not available", True, 3, "gpu_type or sbatch_options"),
        ("Invalid generic resource (gres) specification", True, 3, "gpu_type"),
        ("Requested reservation is invalid", False, 4, "sbatch_options"),
        ("Invalid qos specification", True, None, "qos"),
        ("Invalid feature specification", False, None, "cpu_constraint"),
        ("QOSMaxCpuPerJobLimit", False, None, "cores_per_job"),
        ("QOSMinGRES", False, None, "cpu_partition"),
        ("Job's account not permitted to use this partition (a allows b)", True, 2, "gpu_account"),
        ("Job's QOS not permitted to use this partition", False, None, "qos or cpu_partition"),
        ("MaxMemPerLimit", False, 4, "sbatch_options"),
        ("You have two accounts. Please name one", False, 1, "account"),
    ],
)
def test_a_refusal_names_its_key(machine_of, message, wants_gpu, line, keys):
    machine = machine_of("account: a\ngpu_account: b\ngpu_type: c\nsbatch_options: --reservation=d")
    error = machine.refused(message, wants_gpu)
    assert (error.line, error.remedy.partition(",")[0]) == (line, f"Correct {keys}")
