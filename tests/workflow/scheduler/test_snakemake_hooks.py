from pkgutil import resolve_name

import pytest

from mdflow.core.errors import MdflowError
from mdflow.workflow.scheduler.snakemake_hooks import check_internals


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        ("snakemake.jobs:Job", "restart_times"),
        ("snakemake.scheduling.job_scheduler:JobScheduler", "_handle_error"),
        ("snakemake.scheduling.job_scheduler:JobScheduler", "__init__"),
        ("snakemake_executor_plugin_slurm:Executor", "check_active_jobs"),
        ("snakemake_executor_plugin_slurm.submit_string", "get_submit_command"),
    ],
)
def test_a_changed_internal_is_named(owner, name, monkeypatch):
    assert "as expected" in check_internals()
    monkeypatch.setattr(resolve_name(owner), name, lambda other: None)
    with pytest.raises(MdflowError, match=rf"cannot work with snakemake.* \d.*{name} has changed"):
        check_internals()
