"""Formulas, lattices, supercells and structure files."""
