"""Install the committed project from a wheel and from a git URL, and run a study with each.

By default each install is a fresh environment with its own dependencies.
"""

import argparse
import os
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "workflow")]

from studies import call, table, write_study  # noqa: E402


def try_install(source: str, folder: Path, share_dependencies: bool) -> str:
    """Returns the κ of a miniature study, made by `mdflow init` and run outside the checkout."""
    venv.create(folder / "venv")
    programs = folder / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet"]
    call([*pip, *(["--no-deps"] if share_dependencies else []), source], folder)
    if share_dependencies:
        (packages,) = folder.glob("venv/lib/*/site-packages")
        (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    clean = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    where = call([programs / "python", "-c", "import mdflow; print(mdflow)"], folder, **clean)
    if str(folder) not in where:
        sys.exit(f"The installed copy is not the one in use: {where}")
    study = folder / "study"
    call([programs / "mdflow", "init", study], folder, **clean)
    call([programs / "mdflow", "run", "study.yaml", "--dry-run"], study, **clean)
    write_study(study)
    call([programs / "mdflow", "run", "study.yaml"], study, **clean)
    snakemake = [programs / "python", "-m", "snakemake", "--profile", "cluster/local"]
    if "MD jobs: 0" not in call(snakemake, study, **clean):
        sys.exit("Snakemake did not find the finished run.")
    return table(study / "results")[0]["kappa_W_mK"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share-dependencies", action="store_true", help="use this Python's")
    parser.add_argument("--only", choices=["wheel", "git"])
    options, url = parser.parse_args(), f"git+{ROOT.as_uri()}"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        for kind in [options.only] if options.only else ["wheel", "git"]:
            source = url
            if kind == "wheel":
                call([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", url], scratch)
                source = str(next(scratch.glob("*.whl")))
            kappa = try_install(source, scratch / kind, options.share_dependencies)
            print(f"From the {kind}: mdflow init, mdflow run and snakemake gave κ = {kappa}")


if __name__ == "__main__":
    main()
