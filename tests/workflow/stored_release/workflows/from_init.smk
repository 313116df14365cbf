"""mdflow's workflow, as installed. Rules of your own can follow it."""

from mdflow.core.shipped import shipped_folder


include: shipped_folder("workflows") / "Snakefile"


workflow.default_target = "tabulate"
