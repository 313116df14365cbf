"""Readers and writers of extended XYZ and `nep.txt`."""
