"""A transport method in one module. Its κ is its thermostat's time constant over 100 fs."""

from dataclasses import replace
from typing import ClassVar

from mdflow.analysis.conduction import Conduction
from mdflow.analysis.runs import length_ps
from mdflow.fields import Number, Schema
from mdflow.methods.method import Method
from mdflow.render.content import Panel, markers_of
from mdflow.stats.estimate import Curve, with_interval


class ToyKeys(Schema):
    toy_coupling_fs: Number = 100.0


def _made_up(case):
    yield f"This κ rests on {len(case.runs)} toy runs: do not publish it."


class ToyMethod(Method):
    name, label, keys, checks = "toy", "Toy MD", ToyKeys, (_made_up,)
    columns: ClassVar = {"toy_steps": "details"}

    def points(self, request):
        options = {"coupling_fs": request.keys.toy_coupling_fs}
        for kelvin in request.keys.temperatures_K:
            yield request.point(request.repeats, temperature_K=kelvin, options=options)

    def predicted_error(self, point, ps):
        return 0.123

    def stages(self, conditions, nvt, spectrum):
        thermostat = replace(nvt.thermostat, coupling_fs=conditions.option("coupling_fs"))
        return nvt, replace(nvt, thermostat=thermostat)

    def has_samples(self, run, direction):
        return len(run.samples.temperature_K) > 0

    def measure(self, runs, evidence):
        stage = runs[0].stage
        kappa = with_interval(stage.thermostat.coupling_fs / 100, 0.1, 10)
        curve = Curve.through([1.0], [kappa])
        durations = [length_ps(run) for run in runs]
        return Conduction(kappa, durations, curve, [curve] * len(runs), details=stage.steps)

    def panels(self, point):
        series = [markers_of("", [0], [point.kappa_W_mK])]
        yield Panel("Toy panel", "x", "κ", series), "The toy's only point."

    def describe(self, points, cite):
        yield f"A toy gave κ {cite('A. Toy, J. Toys 1, 1 (2000).')}."
