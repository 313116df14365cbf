"""Fit, label and validate potentials."""
