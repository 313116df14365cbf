"""Fit a NEP's parameters to labelled frames, natively or with GPUMD's `nep`."""
