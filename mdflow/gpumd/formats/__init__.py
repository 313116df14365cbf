"""Readers and writers of GPUMD's `run.in` and of its output files."""
