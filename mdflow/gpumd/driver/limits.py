"""Refuse beforehand what GPUMD would refuse, or would run wrongly."""

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_convert import beyond_gpumd
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol, Stage
from mdflow.core.system import System, cell_widths
from mdflow.gpumd.driver.binary import Binary

MIN_SPECTRUM_LAGS, MAX_SPECTRUM_LAGS, MAX_SPECTRUM_INTERVAL = 100, 1000, 50
_USE_NATIVE = "Use engine: native"


def check_box(box: System | np.ndarray, model: NepModel) -> None:
    """Refuse a box too thin one way and too long another for GPUMD. A bare cell is periodic."""
    cell, periodic = (box.cell, box.periodic) if isinstance(box, System) else (box, (True,) * 3)
    if abs(np.linalg.det(cell)) < 1e-6:
        raise InputError("GPUMD needs three lattice vectors", "Give them along open directions too")
    cutoff, widths = float(model.radial_cutoffs.max()), cell_widths(np.asarray(cell))
    least, most = 2.5 * (cutoff + 1), 10 * cutoff
    thinnest = min(widths[list(periodic)], default=np.inf)
    if thinnest <= least and widths.max() > most:
        raise InputError(
            f"GPUMD refuses a box that is {thinnest:.1f} Å thick one way "
            f"and {widths.max():.1f} Å another",
            f"Make the supercell thicker than {least:.1f} Å every way, or nowhere longer than "
            f"{most:.1f} Å, or use engine: native",
        )


def check_model(model: NepModel, binary: Binary) -> None:
    """Refuse a potential that the installed version of GPUMD cannot run."""
    # What these two versions take, all do, so the program need not be started to ask.
    if not (beyond_gpumd(model, (3, 9)) or beyond_gpumd(model, (5, 3))):
        return
    version = binary.version()
    if version and (features := beyond_gpumd(model, tuple(map(int, version.split("."))))):
        raise InputError(
            f"GPUMD {version} cannot run this potential, as it has {' and '.join(features)}",
            "Use another version of GPUMD, or engine: native",
        )


def check_protocol(protocol: Protocol) -> None:
    for stage in protocol.stages:
        if feature := _unsupported_feature(stage):
            raise InputError(f"engine: gpumd cannot {feature}", _USE_NATIVE)
        if (spectrum := stage.spectrum) and (
            spectrum.sample_every > MAX_SPECTRUM_INTERVAL or spectrum.lags > MAX_SPECTRUM_LAGS
        ):
            raise InputError(
                f"GPUMD takes spectra of at most {MAX_SPECTRUM_LAGS} lags, at most "
                f"{MAX_SPECTRUM_INTERVAL} steps apart",
                "Use a longer time step, or engine: native",
            )


def _unsupported_feature(stage: Stage) -> str | None:
    is_driven = bool(stage.driving_force_per_A)
    needs = {
        "strain a cell": stage.strain or stage.stretch_per_fs or stage.lengthening_A,
        "move a group, or correct momentum": stage.moved_group or stage.momentum_correction,
        "run the MTTK barostat": stage.barostat and stage.barostat.method == "mttk",
        "run any baths but Langevin's": stage.baths and stage.baths.method != "langevin",
        "store frames": stage.frames_every,
        "measure diffusion": stage.velocity_correlation or stage.squared_displacement,
        "hold a wall or baths of any grouping but the first": (
            (stage.fixed_group and stage.fixed_group[0]) or (stage.baths and stage.baths.grouping)
        ),
        "run a barostat without a thermostat": stage.barostat and not stage.thermostat,
        "run baths beside a thermostat": stage.baths and stage.thermostat,
        "drive heat without a thermostat": is_driven and not stage.thermostat,
        "drive heat in a changing cell": is_driven and stage.barostat,
        "sample the instantaneous heat current under a driving force, or beside a profile": (
            stage.heat_every and stage.heat_is_instantaneous and (is_driven or stage.profile)
        ),
        "average the heat current without a driving force": (
            stage.heat_every and not (is_driven or stage.heat_is_instantaneous)
        ),
    }
    return next((what for what, is_needed in needs.items() if is_needed), None)
