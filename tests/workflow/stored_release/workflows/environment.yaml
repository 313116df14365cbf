# For conda users, in a checkout: conda env create -f workflows/environment.yaml
# The profiles run every rule in the environment that Snakemake was started from.
name: mdflow
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - pip:
      - ..
