"""The CPU backend: explicit vectors, threads, and a cache of compiled kernels."""
