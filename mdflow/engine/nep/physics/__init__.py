"""The NEP's equations as plain NumPy, which runs on arrays and also traces into kernels."""
