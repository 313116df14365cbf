"""The hardware and software of a run."""

import os
import platform
from importlib import metadata

import llvmlite.binding

import mdflow
from mdflow.bench.peer import find_gpumd
from mdflow.core.cores import allowed_threads
from mdflow.jit.lanes import vector_width
from timing.bench import table


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def describe() -> None:
    features = llvmlite.binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "plain")
    processor = f"{llvmlite.binding.get_host_cpu_name()} with {vectors}, {vector_width()} lanes"
    gigabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    gpumd = find_gpumd()
    facts = {
        "Processor": f"{processor}; {allowed_threads()} cores; {gigabytes:.0f} GB",
        "Load before the run": f"{os.getloadavg()[0]:.2f}",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Packages": ", ".join([f"mdflow {mdflow.__version__}", *map(_version, ("numpy", "numba"))]),
        "Peers": ", ".join(map(_version, ("calorine", "torchnep")))
        + (f", GPUMD {gpumd.version() or 'of unknown version'}" if gpumd else ", no GPUMD"),
    }
    table("Machine", "", [{"Item": key, "This run": value} for key, value in facts.items()])
