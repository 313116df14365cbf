"""What training.smk asks: each step's inputs and resources, and where the potential is."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdflow.core.errors import MdflowError
from mdflow.gpumd.driver.binary import find_binary
from mdflow.workflow.scheduler.controller import Controller, JobView, say
from mdflow.workflow.scheduler.site import Machine
from mdflow.workflow.training import steps
from mdflow.workflow.training.steps import Cost


class TrainingRules:
    def __init__(self, controller: JobView) -> None:
        self.machine = controller.machine
        self.plan = None
        if isinstance(controller, Controller) and (training := controller.study.training):
            from mdflow.workflow.training.plan import plan_training

            try:
                plan = plan_training(
                    controller.study, training, controller.document, controller.out
                )
                site = self.machine.site
                # Before any labelling. A module may put it on the path only once a job starts.
                if plan.needs_gpumd() and not (site.modules or controller.dry_run):
                    find_binary(site.nep, program="nep")
            except MdflowError as error:
                print(f"mdflow: {error}", file=sys.stderr)
                sys.exit(error.exit_status)
            if not controller.dry_run:
                plan.freeze()
                if plan.gate in plan.unfinished():
                    controller.retire_results()
            say(plan.summary())
            self.plan = plan

    def gate_marker(self) -> list[str]:
        return [str(self.plan.steps[self.plan.gate].marker)] if self.plan else []

    def potential(self, checkpoint: Any) -> Path:
        """Raises, for Snakemake to ask again, until the gate has passed."""
        assert self.plan
        checkpoint.get(step=self.plan.gate)
        return self.plan.potential

    def inputs(self, wildcards: Any) -> list[str]:
        return self.plan.inputs(wildcards.step) if self.plan else []

    def _needs(self, wildcards: Any) -> tuple[Cost, Machine]:
        step = self.plan.steps[wildcards.step] if self.plan else steps.thaw(wildcards.step)
        if step.spec.get("trainer") == "gpumd":  # It needs a GPU even where mdflow would use none.
            return step.cost, replace(self.machine, gpu=step.spec["device"] != "cpu")
        return step.cost, self.machine

    def threads(self, wildcards: Any) -> int:
        cost, machine = self._needs(wildcards)
        return cost.cores or (1 if machine.gpu else machine.cores)

    @property
    def resources(self) -> dict[str, Callable[[Any], Any]]:
        def asking_for(name: str) -> Callable[[Any], Any]:
            def amount(wildcards: Any) -> Any:
                cost, machine = self._needs(wildcards)
                return machine.resources(cost.gpu, cost.minutes, cost.memory_mb).get(name)

            return amount

        with_gpu = replace(self.machine, gpu=True)
        names = with_gpu.resources(True, 1, 1) | with_gpu.resources(False, 1, 1)
        return {name: asking_for(name) for name in names}
