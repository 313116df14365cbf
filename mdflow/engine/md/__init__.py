"""The MD loop: stages, blocks of steps, and what is measured along the way."""
