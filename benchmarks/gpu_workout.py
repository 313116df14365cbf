"""A few steps of every family of kernels on a GPU, for compute-sanitizer to watch.

    export PYTHONPATH=.:tests:tests/engine/gpu
    compute-sanitizer --tool racecheck python benchmarks/gpu_workout.py

It takes the tests' small potential through every ensemble, so their compiled kernels serve.
"""

from engine_checks import run
from test_cuda import EVERY_ENSEMBLE, MODEL, SYSTEMS

from mdflow.bench.timing import backends_by_family
from mdflow.engine import select_backend


def main() -> None:
    gpu = select_backend("cuda")
    # CuPy's pool would hide a stray access among the other arrays of one allocation.
    gpu.xp.cuda.set_allocator(None)
    for family, backend in backends_by_family(gpu).items():
        run(SYSTEMS, MODEL, EVERY_ENSEMBLE, backend)
        print(f"The {family} kernels took {EVERY_ENSEMBLE.steps} steps.")


if __name__ == "__main__":
    main()
