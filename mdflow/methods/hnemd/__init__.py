"""Homogeneous non-equilibrium MD (HNEMD): a weak force on every atom drives a heat current."""
