"""Decides which jobs to run and where, and watches them. Snakemake submits them."""
