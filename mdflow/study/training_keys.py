"""The keys of a study's `training:` section."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

MAX_FRAMES = 100_000
MAX_CANDIDATES = 100


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(_listed)]
Positive = Annotated[float, Field(gt=0)]
Frames = Annotated[int, Field(ge=0, le=MAX_FRAMES)]
Atoms = Annotated[int, Field(ge=1, le=2000)]
Kelvin = Annotated[float, Field(gt=0, le=10_000)]
NepKeys = dict[str, JsonValue]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LabellerSettings(_Section):
    calculator: str
    arguments: dict[str, JsonValue] = {}
    python: str | None = None
    frames_per_job: Annotated[int, Field(ge=1)] = 50
    minutes_per_frame: Positive = 1.0
    cores: Annotated[int, Field(ge=1, le=1024)] = 1
    memory_mb: Positive = 4000.0
    gpu: bool = False

    @model_validator(mode="after")
    def _is_dotted(self) -> Self:
        parts = self.calculator.split(".")
        if len(parts) < 2 or not all(part.isidentifier() for part in parts):
            raise ValueError("calculator needs a module and a name in it, such as gpaw.GPAW")
        return self


class HotRounds(_Section):
    rounds: Annotated[int, Field(ge=0, le=50)] = 2
    frames: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = 50
    md_runs: Annotated[int, Field(ge=0, le=10_000)] = 10
    md_ps: Annotated[float, Field(gt=0, le=10_000)] = 20.0
    nep: NepKeys = {}


class ActiveLearning(_Section):
    rounds: Annotated[int, Field(ge=0, le=50)] = 3
    frames: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = 50
    md_runs: Annotated[int, Field(ge=1, le=10_000)] = 50
    md_ps: Annotated[float, Field(gt=0, le=10_000)] = 4.0
    selection: Literal["novelty", "random"] = "novelty"
    until_force_meV_A: Annotated[float, Field(ge=0)] = 50.0
    nep: NepKeys = {}
    hot: HotRounds = HotRounds()


class Melt(_Section):
    """The most that the errors may be on the frames of a stability run that leaves its sites."""

    energy_meV_atom: Positive
    force_meV_A: Positive
    virial_meV_atom: Positive | None = None


class Gate(_Section):
    """The most that each error may be; null reports it without judging it."""

    energy_meV_atom: Positive | None = 10.0
    force_meV_A: Positive | None = 150.0
    virial_meV_atom: Positive | None = None
    lattice_percent: Positive | None = 1.0
    bulk_modulus_percent: Positive | None = 20.0
    elastic_percent: Positive | None = None
    phonon_THz: Positive | None = None
    stable_ps: Annotated[float, Field(ge=0, le=100_000)] = 20.0
    melt: Melt | None = None


class Training(_Section):
    data: Names = []
    test_data: Names = []
    labeller: LabellerSettings | None = None
    start_from: str | None = None
    trainer: Literal["mdflow", "gpumd"] = "mdflow"
    temperatures_K: tuple[Kelvin, Kelvin] | None = None
    atoms: tuple[Atoms, Atoms] = (16, 64)
    mixtures: Annotated[float, Field(ge=0, le=1)] = 0.0
    starting_frames: Frames = 200
    pinched_frames: Frames = 50
    held_out_frames: Frames = 20
    nep: NepKeys = {}
    active_learning: ActiveLearning = ActiveLearning()
    sweep: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = {}
    gate: Gate = Gate()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        needs_labeller = {"active_learning", "mixtures"}
        needs_labeller |= {f"{kind}_frames" for kind in ("starting", "pinched", "held_out")}
        if not self.labeller and (given := needs_labeller & self.model_fields_set):
            raise ValueError(f"{min(given)} needs a labeller")
        if self.start_from and self.trainer == "gpumd":
            raise ValueError("start_from needs trainer: mdflow, as GPUMD's cannot use a nep.txt")
        if self.gate.melt and not self.labeller:
            raise ValueError("gate.melt needs a labeller")
        if not self.data and not (self.labeller and self.starting_frames):
            raise ValueError("there is nothing to train on: give data, or a labeller")
        if not (self.data or self.test_data or self.held_out_frames):
            raise ValueError("there is nothing to test on: give held_out_frames or test_data")
        for name in ("temperatures_K", "atoms"):
            if (ends := getattr(self, name)) and ends[0] > ends[1]:
                raise ValueError(f"{name} is a range: write the lower end first")
        if (candidates := math.prod(map(len, self.sweep.values()))) > MAX_CANDIDATES:
            raise ValueError(f"sweep has {candidates} candidates, over the limit, {MAX_CANDIDATES}")
        return self
