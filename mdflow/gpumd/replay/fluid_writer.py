"""Write one run's diffusion, viscosity and radial distribution function."""

import math
from pathlib import Path

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.core.protocol import Correlation
from mdflow.core.result import StageResult
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.gpumd.formats import writers
from mdflow.gpumd.formats.run_block import RunBlock
from mdflow.gpumd.replay.radial_distribution import RadialDistribution

_STRESSES = {"xx": 0, "yy": 1, "zz": 2, "xy": 5, "xz": 4, "yz": 3, "yx": 5, "zx": 4, "zy": 3}
"""The columns of viscosity.out, with their Voigt indices."""
_PA_S_PER_GPA_FS = 1e-6


class FluidWriter:
    def __init__(self, run: RunBlock, model: NepModel, folder: Path) -> None:
        self._run, self._asked, self._model, self._folder = run, run.fluid, model, folder
        msd, rdf = run.fluid.msd, run.fluid.rdf
        self.rdf_every = rdf.sample_every if rdf else 0
        self.save_every = math.lcm(msd.sample_every, run.fluid.msd_save_every) if msd else 0
        self._rdf: RadialDistribution | None = None

    def sample_rdf(self, system: System) -> None:
        assert self._asked.rdf
        self._rdf = self._rdf or RadialDistribution(self._asked.rdf, self._model, system)
        self._rdf.sample(system)

    def save_msd(self, samples: StageResult, system: System, done: int) -> None:
        if msd := _if_sampled(self._asked.msd, done):
            path = self._folder / writers.SAVED_MSD.replace("*", str(done))
            writers.append(path, self._msd_text(msd, samples, system))

    def finish(self, samples: StageResult, system: System) -> None:
        for name, asked, text in (
            (writers.MSD, self._asked.msd, self._msd_text),
            (writers.SDC, self._asked.sdc, self._sdc_text),
            (writers.VISCOSITY, self._asked.viscosity, self._viscosity_text),
        ):
            if sampled := _if_sampled(asked, self._run.stage.steps):
                writers.append(self._folder / name, text(sampled, samples, system))
        if self._rdf:
            writers.append(self._folder / writers.RDF, self._rdf.text())

    def _lag_ps(self, asked: Correlation) -> float:
        return asked.sample_every * self._run.stage.time_step_fs / 1000

    def _msd_text(self, asked: Correlation, samples: StageResult, system: System) -> str:
        """For each group, the mean squared displacement in Å², and half its slope in Å²/ps."""
        squares, atoms = samples.squared_displacement, _group_sizes(asked, system)
        assert squares is not None
        slopes = np.diff(squares, axis=1, prepend=0) / (2 * self._lag_ps(asked))
        names = [kind + axis for kind in ("msd", "sdc") for axis in "xyz"]
        options = writers.group_option(asked)
        if asked.group and asked.group[1] < 0:
            names = [f"{name}_{label}" for label in range(len(atoms)) for name in names]
            options = f" all_groups {asked.group[0]}"
        if self._asked.msd_save_every:
            options += f" save_every {self._asked.msd_save_every}"
        counts = {
            "num_atoms": sum(atoms),
            "num_groups": len(atoms),
            "num_atoms_per_group": " ".join(map(str, atoms)),
        }
        table = np.hstack([*np.concatenate([squares, slopes], axis=2)])
        return self._text("compute_msd", asked, options, counts, system, names, table)

    def _sdc_text(self, asked: Correlation, samples: StageResult, system: System) -> str:
        """The velocity autocorrelation in Å²/ps², and its running integral in Å²/ps."""
        assert samples.velocity_correlation is not None
        correlation = 1e6 * samples.velocity_correlation[0]
        table = np.hstack([correlation, writers.running_sum(correlation) * self._lag_ps(asked)])
        names = [kind + axis for kind in ("vac", "sdc") for axis in "xyz"]
        counts = {"num_atoms": sum(_group_sizes(asked, system))}
        options = writers.group_option(asked)
        return self._text("compute_sdc", asked, options, counts, system, names, table)

    def _viscosity_text(self, asked: Correlation, samples: StageResult, system: System) -> str:
        """⟨S(0)S(t)⟩ in eV² of S = PV less its mean, and η = ∫⟨S(0)S(t)⟩dt/(k_B T V) in Pa·s."""
        stride = asked.sample_every // self._run.stage.thermo_every
        due = slice(stride - 1, None, stride)
        volumes = abs(np.linalg.det(samples.cell_A[due]))
        stresses = samples.pressure_GPa[due] * volumes[:, None] / GPA_PER_EV_A3
        stresses -= stresses.mean(axis=0)
        correlation = writers.correlate(stresses, stresses, asked.lags)[:, [*_STRESSES.values()]]
        temperature = self._run.kappa_temperature_K or samples.temperature_K[due].mean()
        integral = writers.running_sum(correlation) * 1000 * self._lag_ps(asked)
        viscosity = integral / (BOLTZMANN * temperature * system.volume) * GPA_PER_EV_A3
        table = np.hstack([correlation, viscosity * _PA_S_PER_GPA_FS])
        names = [f"{kind}_{axes}" for kind in ("sacf", "visc") for axes in _STRESSES]
        counts = {"num_atoms": len(system)}
        return self._text("compute_viscosity", asked, "", counts, system, names, table)

    def _text(
        self,
        keyword: str,
        asked: Correlation,
        options: str,
        counts: dict,
        system: System,
        names: list[str],
        table: np.ndarray,
    ) -> str:
        line, lag_ps = f"{keyword} {asked.sample_every} {asked.lags}{options}", self._lag_ps(asked)
        header = writers.correlation_header(line, counts, system, lag_ps)
        rows = writers.table_text(np.column_stack([np.arange(asked.lags) * lag_ps, table]), " %.8g")
        return f"{header}# columns time_ps {' '.join(names)}\n{rows}"


def _if_sampled(asked: Correlation | None, steps: int) -> Correlation | None:
    """The correlation, if this many steps reach its longest lag."""
    return asked if asked and asked.sample_every * asked.lags <= steps else None


def _group_sizes(asked: Correlation, system: System) -> list[int]:
    if not asked.group or system.groups is None:
        return [len(system)]
    labels, label = system.groups[:, asked.group[0]], asked.group[1]
    return np.bincount(labels).tolist() if label < 0 else [int((labels == label).sum())]
