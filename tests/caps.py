"""Bounds on what a reader may spend on damaged input."""

import resource
import signal
from contextlib import contextmanager

import psutil
import pytest


@contextmanager
def capped(more_bytes=2**30, cpu_s=120):
    """Past these, an allocation raises MemoryError and a loop fails the test."""

    def give_up(*_):
        pytest.fail(f"more than {cpu_s} s of CPU time")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, give_up)
    most = psutil.Process().memory_info().vms + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)
