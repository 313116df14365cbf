"""The ways to measure thermal conductivity. Each is a `Method` in a folder of its own."""
