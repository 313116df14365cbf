"""A new study folder, in which both `mdflow run` and `snakemake` work."""

from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.shipped import shipped_folder
from mdflow.core.textfile import read_text, write_text

STUDY_NAMES = ("study.yaml", "study.yml")
# It includes the installed workflow, and is not a copy, so that it follows upgrades.
_SNAKEFILE = '''"""mdflow's workflow, as installed. Rules of your own can follow it."""

from mdflow.core.shipped import shipped_folder


include: shipped_folder("workflows") / "Snakefile"


workflow.default_target = "tabulate"
'''


def study_in(folder: Path) -> Path | None:
    """The study file that is taken when none is named."""
    return next((folder / name for name in STUDY_NAMES if (folder / name).exists()), None)


def _ready_study(name: str) -> Path:
    workflows = shipped_folder("workflows")
    paths = [workflows / "quickstart.yaml", *sorted(workflows.glob("studies/*.yaml"))]
    for path in paths:
        if path.stem == name.lower().removesuffix(".yaml"):
            return path
    names = ", ".join(path.stem for path in paths)
    raise InputError(f"there is no ready study {name!r}", f"Choose from {names}")


def create_study_folder(folder: Path, study: str = "quickstart") -> str:
    """Write the files that the folder lacks, and return what to do next."""
    cluster = shipped_folder("cluster")
    # A new study.yaml would be read in place of the user's study.yml.
    study_name = (study_in(folder) or Path(STUDY_NAMES[0])).name
    files = {
        Path(study_name): read_text(_ready_study(study)),
        Path("workflows", "Snakefile"): _SNAKEFILE,
    } | {path.relative_to(cluster.parent): read_text(path) for path in cluster.glob("*/*.yaml")}
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file", "Name a folder", path=folder)
    lines = []
    for name, text in sorted(files.items()):
        path = folder / name
        lines.append(f"{'Kept' if path.exists() else 'Wrote'} {path}")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, text)
    return "\n".join(
        [
            *lines,
            f"Edit {study_name}, then in that folder:",
            f"  mdflow run {study_name}                   # on this machine",
            f"  mdflow run {study_name} --profile slurm   # as set in cluster/slurm/site.yaml",
        ]
    )
