"""Kernels, written once for both backends.

A kernel is a `@device` function of (replica, item, worker, *arrays), which a backend runs for every
replica and item. `worker` picks a private copy of any totals that the kernel adds to.
"""
