"""The study file, its keys, and its expansion into state points."""
