"""Which runs share a job: one alone on CPUs, and on a GPU as many as fill it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from mdflow.store.points import Point, Run, digest
from mdflow.workflow.scheduler.site import Machine

# What finding a minimum at 0 K and a sweep of annealing cost, in MD steps.
_STATIC_STEPS = 1000
_STEPS_PER_SWEEP = 40


class PendingRun(NamedTuple):
    """A run that is still to do, and the step of its last checkpoint."""

    point: Point
    run: Run
    saved_step: int

    @property
    def atom_steps(self) -> int:
        """Those still to do."""
        run = self.run
        steps = max(0, run.steps - self.saved_step) if run.steps else _STATIC_STEPS
        if not self.saved_step:
            steps += _STEPS_PER_SWEEP * (run.conditions.recipe.annealing_sweeps or 0)
        return steps * run.atoms


def group_runs(pending: Sequence[PendingRun], machine: Machine) -> list[list[PendingRun]]:
    """The runs of each job. A point's runs stay side by side."""
    alike: dict[Hashable, list[PendingRun]] = defaultdict(list)
    for each in pending:
        is_batched = machine.gpu and each.run.conditions.engine == "native"
        alike[_batch_key(each) if is_batched else each.run.name].append(each)
    groups = [sorted(group, key=lambda each: each.run.steps) for group in alike.values()]
    fits = [max(1, machine.site.atoms_per_gpu_job // group[0].run.atoms) for group in groups]
    counts = [-(-len(group) // fit) for group, fit in zip(groups, fits, strict=True)]
    _occupy_every_gpu(groups, counts, machine.gpu_jobs_at_once)
    return [
        group[start:end]
        for group, count in zip(groups, counts, strict=True)
        for start, end in pairwise(-(-len(group) * k // count) for k in range(count + 1))
    ]


def _batch_key(each: PendingRun) -> Hashable:
    """Equal for runs that are likely to step together. Their job checks that they can."""
    conditions = each.run.conditions
    return (
        each.run.atoms,
        each.saved_step,
        # A round of sizing must not wait for runs that decide nothing.
        each.point.sizes_itself,
        conditions.potential_sha256,
        conditions.method,
        conditions.direction,
        conditions.time_step_fs,
        conditions.relaxation_steps,
        conditions.equilibration_steps,
        conditions.noise_coupling_fs,
        digest([conditions.layers, conditions.options]),
    )


def _occupy_every_gpu(groups: list[list[PendingRun]], counts: list[int], gpus: int) -> None:
    """Split the groups with the longest jobs, until the count of jobs is a multiple of `gpus`."""
    while sum(counts) % gpus:
        lengths = {
            index: sum(each.atom_steps for each in group) / counts[index]
            for index, group in enumerate(groups)
            if counts[index] < len(group)
        }
        if not lengths:
            return
        counts[max(lengths, key=lengths.__getitem__)] += 1
