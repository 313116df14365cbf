"""What the methods share in analysing finished runs: statistics, spectra, checks and panels."""
