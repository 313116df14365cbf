"""The Green–Kubo method: κ from the fluctuations of the heat current in equilibrium."""
