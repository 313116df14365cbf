"""The CUDA backend: the same kernels, through Numba-CUDA, on CuPy arrays."""
