"""The tile kernels: atoms of one kind advance in step, one to a lane, on a CPU or a GPU."""
