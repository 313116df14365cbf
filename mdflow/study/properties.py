"""The study's `properties:` key, and the experiments that it asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.fields import Duration, Number, Schema
from mdflow.properties import protocols
from mdflow.properties.point import Arrays

if TYPE_CHECKING:
    from mdflow.crystals.lattice import Lattice
    from mdflow.engine import Backend


Name = Literal["lattice", "displacement", "bonds", "order", "mixing-enthalpy", "elastic", "tensile"]


class Properties(Schema):
    measure: list[Name]
    sampling_ps: Duration = 60.0
    elastic_strain: Annotated[Number, Field(ge=1e-4, le=0.05)] = 0.01
    tensile_direction: Literal["x", "y", "z"] = "x"
    strain_rate_per_s: Annotated[Number, Field(ge=1e6, le=1e13)] = 1e9
    max_strain: Annotated[Number, Field(ge=0.01, le=1)] = 0.3
    mixing_at_temperature: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        if isinstance(value, cls):
            return value
        value = value if isinstance(value, dict) else {"measure": value}
        if isinstance(names := value.get("measure"), str):
            return value | {"measure": list(get_args(Name)) if names == "all" else [names]}
        return value


@dataclass(frozen=True)
class Experiment:
    method: str
    options: dict[str, Any]
    """All that decides its numbers, besides the cell, the potential and the state point."""
    properties: list[str]
    """Those that the study wants from it. They change no number."""
    at_temperature: bool
    """It runs at each temperature, or else once, at 0 K and with no MD."""
    needs_end_members: bool = False


def experiments(settings: Properties | None) -> list[Experiment]:
    if settings is None:
        return []
    sampling = {"sampling_ps": settings.sampling_ps}
    stretch = {
        "direction": settings.tensile_direction,
        "strain_rate_per_s": settings.strain_rate_per_s,
        "max_strain": settings.max_strain,
    }
    structural = ["lattice", "displacement", "bonds"]
    mixing = ["mixing-enthalpy"]
    offers: list[tuple[str, dict[str, Any], list[str], bool]] = [
        ("static", {}, [*structural, "order", *mixing], False),
        ("static-elastic", {}, ["elastic"], False),
        ("structure", sampling, structural + mixing * settings.mixing_at_temperature, True),
        ("elastic", sampling | {"strain": settings.elastic_strain}, ["elastic"], True),
        ("tensile", stretch, ["tensile"], True),
    ]
    return [
        Experiment(method, options, list(wanted), at_temperature, "mixing-enthalpy" in wanted)
        for method, options, offered, at_temperature in offers
        if (wanted := [name for name in offered if name in settings.measure])
    ]


def protocol(
    method: str,
    options: dict[str, Any],
    temperature_K: float,
    pressure_GPa: float | None,
    time_step_fs: float,
    start: System | None = None,
    freedoms: int = 1,
) -> Protocol:
    """`start` changes no step count. The barostat has 1, 3 or 6 `freedoms`."""
    atoms = 1 if start is None else len(start)
    if method == "structure":
        return protocols.structure_protocol(
            options["sampling_ps"], temperature_K, pressure_GPa, time_step_fs, freedoms, atoms
        )
    if method == "elastic":
        return protocols.elastic_protocol(
            options["sampling_ps"], options["strain"], temperature_K, time_step_fs
        )
    if method == "tensile":
        return protocols.tensile_protocol(
            "xyz".index(options["direction"]),
            options["strain_rate_per_s"],
            options["max_strain"],
            temperature_K,
            pressure_GPa,
            time_step_fs,
            atoms,
        )
    return Protocol(())


def may_break(method: str) -> bool:
    """Whether a blow-up in the last stage is a result, to be reduced like any other."""
    return method == "tensile"


def judged_frame(method: str, options: dict[str, Any], result: RunResult) -> System:
    """The frame to compare with the training data: a tensile run's is the one at its strength."""
    if method != "tensile":
        return result.final
    from mdflow.properties.tensile import frame_at_strength

    return frame_at_strength(result, "xyz".index(options["direction"]), options["max_strain"])


def reduce(
    method: str,
    options: dict[str, Any],
    built: System,
    start: System,
    result: RunResult | None,
    model: NepModel,
    backend: "Backend",
    pressure_GPa: float | None = 0.0,
    lattice: "Lattice | None" = None,
    repeats: Sequence[int] = (1, 1, 1),
) -> Arrays:
    """The small arrays that a run is stored as.

    At 0 K there is no `result`. A structure from a file has no `lattice`.
    """
    from mdflow.properties import reduction

    crystal = reduction.Crystal(built, lattice, repeats)
    if method == "static":
        return reduction.of_ground_state(crystal, model, backend, pressure_GPa)
    if method == "static-elastic":
        return reduction.of_static_strains(crystal, model, backend, pressure_GPa)
    assert result is not None
    if method == "structure":
        return reduction.of_trajectory(crystal, result)
    if method == "elastic":
        return reduction.of_strains(crystal, result, options["strain"])
    axis = "xyz".index(options["direction"])
    return reduction.of_stretch(crystal, start, result, axis, options["max_strain"], pressure_GPa)
