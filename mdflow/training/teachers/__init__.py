"""Foundation models that label frames in place of DFT."""
