"""What is beyond reason in a solid or a run, and which setting is to blame."""
