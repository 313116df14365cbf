"""Structure, elasticity and strength: an `Experiment` for each thing that is done to a cell."""
