"""The CPU's own family: tiles, with the dearest passes cut to fit a core's registers and pipes."""
