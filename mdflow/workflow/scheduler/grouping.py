"""Which runs share a job: one alone on CPUs, and on a GPU as many as fill the card."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from mdflow.store.points import Point, Run, digest
from mdflow.workflow.scheduler.site import Machine

# What finding a minimum at 0 K and a sweep of annealing cost, in MD steps.
_STATIC_STEPS = 1000
_STEPS_PER_SWEEP = 40


class Share(NamedTuple):
    """One run's part of a job."""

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


def deal(shares: Sequence[Share], machine: Machine) -> list[list[Share]]:
    """The runs of each job. A point's runs stay side by side."""
    alike: dict[Hashable, list[Share]] = defaultdict(list)
    for share in shares:
        is_batched = machine.gpu and share.run.conditions.engine == "native"
        alike[_likeness(share) if is_batched else share.run.name].append(share)
    groups = [sorted(group, key=lambda share: share.run.steps) for group in alike.values()]
    fits = [max(1, machine.site.atoms_per_gpu_job // group[0].run.atoms) for group in groups]
    counts = [-(-len(group) // fit) for group, fit in zip(groups, fits, strict=True)]
    _occupy_every_card(groups, counts, machine.gpu_jobs_at_once)
    return [
        group[start:end]
        for group, count in zip(groups, counts, strict=True)
        for start, end in pairwise(-(-len(group) * k // count) for k in range(count + 1))
    ]


def _likeness(share: Share) -> Hashable:
    """Equal for runs that are likely to step together. Their job checks that they can."""
    conditions = share.run.conditions
    return (
        share.run.atoms,
        share.saved_step,
        # A round of sizing must not wait for runs that decide nothing.
        share.point.sizes_itself,
        conditions.potential_sha256,
        conditions.method,
        conditions.direction,
        conditions.time_step_fs,
        conditions.relaxation_steps,
        conditions.equilibration_steps,
        conditions.noise_coupling_fs,
        digest([conditions.layers, conditions.options]),
    )


def _occupy_every_card(groups: list[list[Share]], counts: list[int], cards: int) -> None:
    """Give the groups with the longest jobs more jobs, until the last turn too has every card."""
    while sum(counts) % cards:
        lengths = {
            index: sum(share.atom_steps for share in group) / counts[index]
            for index, group in enumerate(groups)
            if counts[index] < len(group)
        }
        if not lengths:
            return
        counts[max(lengths, key=lengths.__getitem__)] += 1
