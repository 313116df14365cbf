"""Readers and writers of structure files: CIF, POSCAR and the other formats of ASE."""
