"""SLURM alone: its commands, its refusals, and the way of a job through its queue."""
