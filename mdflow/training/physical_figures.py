"""A potential beside its labeller, with a panel for each material."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdflow.training.physical_checks import StaticProperties

Pairs = Mapping[str, tuple[StaticProperties, StaticProperties]]
"""By material: the potential's and the labeller's."""
_STYLES: tuple[dict, dict] = (
    {"label": "potential", "color": "#0072B2"},
    {"label": "labeller", "color": "#D55E00", "linestyle": "", "marker": "o", "markersize": 3},
)


def _curves(
    figure: Figure, pairs: Pairs
) -> Iterator[tuple[Axes, StaticProperties, StaticProperties, dict]]:
    columns = min(3, len(pairs))
    rows = -(-len(pairs) // columns)
    figure.set_size_inches(1 + 2.6 * columns, 0.4 + 2.4 * rows)
    for index, (material, pair) in enumerate(pairs.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(material, parse_math=False)
        for found, style in zip(pair, _STYLES, strict=True):
            yield axes, found, pair[1], style
    figure.axes[0].legend()


def equation_of_state_figure(pairs: Pairs) -> Figure:
    figure = Figure(layout="constrained")
    for axes, found, labeller, style in _curves(figure, pairs):
        energies = 1000 * (found.energies_eV_atom - labeller.energies_eV_atom.min())
        axes.plot(found.volumes_A3_atom, energies, **style)
    figure.supxlabel("Volume (Å³/atom)", size="medium")
    figure.supylabel("Energy (meV/atom)", size="medium")
    return figure


def phonon_figure(pairs: Pairs) -> Figure:
    figure = Figure(layout="constrained")
    for axes, found, _, style in _curves(figure, pairs):
        assert found.phonons_THz is not None
        axes.plot(1 + np.arange(len(found.phonons_THz)), found.phonons_THz, **style)
    figure.supxlabel("Mode, in order of frequency", size="medium")
    figure.supylabel("Frequency (THz)", size="medium")
    return figure
