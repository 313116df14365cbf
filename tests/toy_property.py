"""A property and its experiment in one module: the mean temperature of a short run."""

from dataclasses import replace

from mdflow.core.protocol import Protocol
from mdflow.fields import Duration, Schema
from mdflow.properties.crystal import overview
from mdflow.properties.estimates import pooled
from mdflow.properties.experiment import Experiment, Property
from mdflow.properties.sampled_stages import sampled_stage
from mdflow.properties.topic import with_errors
from mdflow.render.content import Section


def _section(topic):
    rows = [(point, [pooled(point, lambda arrays: arrays["warmth_K"])]) for point in topic.points]
    table = topic.table("", "warmth", [with_errors("Warmth (K)", "warmth", "K")], rows)
    return Section("Toy warmth", [*topic.caution(), table], methods="A toy took the temperature.")


class WarmthKeys(Schema):
    warmth_ps: Duration = 1.0


class Warmth(Experiment):
    name, keys = "warming", WarmthKeys
    properties = (Property("warmth", _section, lambda _: ["It is a toy: do not publish it."]),)

    def options(self, keys):
        return {"sampling_ps": keys.warmth_ps}

    def protocol(self, conditions, start=None):
        stage = sampled_stage(conditions.option("sampling_ps"), conditions)
        return Protocol((replace(stage, new_velocities_K=conditions.temperature_K),))

    def reduce(self, run):
        warmth = run.result.stages[-1].temperature_K
        return overview(run.crystal, run.result.final) | {"warmth_K": warmth}
