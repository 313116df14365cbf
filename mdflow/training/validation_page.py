"""One self-contained page that says how good a potential is, and on what evidence."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mdflow.core.nep import NepModel
from mdflow.core.textfile import atomic_path, write_text
from mdflow.render.content import Caution, Column, Drawing, Section, Table
from mdflow.render.page import page_html
from mdflow.training.parity import draw_parity
from mdflow.training.validation import QUANTITIES, Comparison, Paired

PAGE = "validation.html"
_WORST_FRAMES = 5


def write_page(
    folder: Path,
    model: NepModel,
    comparisons: Mapping[str, Comparison],
    *,
    name: str,
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
) -> Path:
    """Writes the page, parity.png and parity.pdf. `sections` follow the errors."""
    folder.mkdir(parents=True, exist_ok=True)
    parity = draw_parity(comparisons)
    for suffix in ("png", "pdf"):
        with (
            atomic_path(folder / f"parity.{suffix}") as temporary,
            matplotlib.rc_context({"pdf.fonttype": 42}),
        ):
            parity.savefig(temporary, dpi=200)
    every = [Section("Notes", [Caution(notes)])] if notes else []
    every += [
        _errors(comparisons, parity),
        _by_element(comparisons),
        _worst_frames(comparisons),
        *sections,
        _data(comparisons),
        _architecture(model),
    ]
    write_text(folder / PAGE, page_html(f"Validation of {name}", "", every, {}))
    return folder / PAGE


def table_section(
    title: str,
    text: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    figure: Figure | None = None,
) -> Section:
    """A paragraph, a table and perhaps a figure."""
    table = Table("", [*map(Column, header)], [[*map(_cell_text, row)] for row in rows])
    return Section(title, [text, table, Drawing(f"Plot: {title}", figure) if figure else ""])


def _cell_text(value: Any) -> str:
    """Floats have three significant figures, and None is a dash."""
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}".removesuffix(".")
    return "–" if value is None else str(value)


def _statistics(paired: Paired) -> list[Any]:
    errors = 1000 * abs(paired.errors)
    spread = 1000 * float(paired.labels.std())
    return [paired.rmse_meV(), float(errors.mean()), float(errors.max()), spread]


_STATISTICS = ("RMSE", "Mean absolute error", "Largest error", "Spread of the reference")


def _errors(comparisons: Mapping[str, Comparison], parity: Figure) -> Section:
    rows = [
        [f"{name.capitalize()} (m{unit})", label, paired.labels.size, *_statistics(paired)]
        for field, name, unit in QUANTITIES
        for label, each in comparisons.items()
        if (paired := getattr(each, field)).labels.size
    ]
    text = (
        "Errors are the potential's values less the reference's, with no shift and no weights. "
        "Forces count by Cartesian component, and virials by their six independent components, "
        "in the frames that have one. The spread is the reference's standard deviation: the RMSE "
        "of guessing its mean. Only frames that training never saw show how well the potential "
        "predicts. A large set is thinned in the plots, but its worst points are all drawn."
    )
    return table_section("Errors", text, ("Quantity", "Set", "Values", *_STATISTICS), rows, parity)


def _by_element(comparisons: Mapping[str, Comparison]) -> Section:
    rows = [
        [symbol, label, len(paired.labels), *_statistics(paired)]
        for label, each in comparisons.items()
        for symbol, paired in each.forces_by_element().items()
    ]
    text = "In meV/Å. A reference gives energies and virials only for whole frames."
    return table_section("Forces by element", text, ("Element", "Set", "Atoms", *_STATISTICS), rows)


def _worst_frames(comparisons: Mapping[str, Comparison]) -> Section:
    rows = []
    for label, each in comparisons.items():
        forces, energies = 1000 * each.force_rmse_by_frame(), 1000 * each.energies.errors
        for index in np.argsort(-forces)[:_WORST_FRAMES]:
            symbols, counts = np.unique(each.frames[index].system.symbols, return_counts=True)
            formula = "".join(f"{symbol}{n}" for symbol, n in zip(symbols, counts, strict=True))
            rows.append([label, index + 1, formula, forces[index], energies[index]])
    header = ("Set", "Frame", "Atoms", "Force RMSE (meV/Å)", "Energy error (meV/atom)")
    return table_section("Worst frames", "By force error. Frames count from 1.", header, rows)


def _data(comparisons: Mapping[str, Comparison]) -> Section:
    def span(values: Sequence[float], form: str) -> str | None:
        ends = dict.fromkeys(format(end(values), form) for end in (min, max)) if values else ()
        return " to ".join(ends) or None

    rows = []
    for label, each in comparisons.items():
        systems = [frame.system for frame in each.frames]
        volumes = [system.volume / len(system) for system in systems if all(system.periodic)]
        sizes = span([len(system) for system in systems], "d")
        strongest = float(np.linalg.norm(each.forces.labels, axis=1).max())
        counts = (len(systems), len(each.virials.labels))
        rows.append([label, *counts, sizes, span(volumes, ".2f"), strongest])
    header = ("Set", "Frames", "With a virial", "Atoms a frame", "Volume (Å³/atom)")
    text = "The errors above say nothing of structures outside these ranges."
    return table_section("Data", text, (*header, "Largest force (eV/Å)"), rows)


def _architecture(model: NepModel) -> Section:
    def radii(cutoffs: np.ndarray) -> str:
        if model.has_cutoffs_by_pair:
            return f"{cutoffs.min():.3g} to {cutoffs.max():.3g} by pair"
        return ", ".join(f"{radius:g}" for radius in (cutoffs if np.ptp(cutoffs) else cutoffs[:1]))

    radial, angular = radii(model.radial_cutoffs), radii(model.angular_cutoffs)
    n_max, basis_size = np.subtract([model.c_radial.shape[:2], model.c_angular.shape[:2]], 1).T
    invariants = ["".join(map(str, degrees)) for degrees in model.invariants]
    zbl = model.zbl and (f"to {model.zbl.outer:g} Å" if model.zbl.outer else "flexible")
    rows = [
        ("Elements", ", ".join(model.elements)),
        ("Radial; angular cutoff (Å)", f"{radial}; {angular}"),
        ("Radial; angular n_max", "; ".join(map(str, n_max))),
        ("Radial; angular basis_size", "; ".join(map(str, basis_size))),
        ("l_max; further invariants", f"{model.l_max}; {', '.join(invariants) or 'none'}"),
        ("Descriptors; hidden neurons", f"{model.w0.shape[2]}; {model.w0.shape[1]}"),
        ("ZBL repulsion", zbl or "none"),
    ]
    text = f"NEP{model.version}, after Fan et al., J. Chem. Phys. 157, 114801 (2022)."
    return table_section("Potential", text, ("Setting", "Value"), rows)
