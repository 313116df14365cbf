"""The lines of a `run.in` that measure properties other than the transport of heat."""
