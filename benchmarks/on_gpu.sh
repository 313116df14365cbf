#!/usr/bin/env bash
# Checks and times the CUDA backend on a real GPU, beside GPUMD if that is on PATH or in
# $MDFLOW_GPUMD. It needs only NumPy, Numba, Numba-CUDA, CuPy, chardet and pytest,
# and runs from the checkout. The trainer's kernels are tested too if SciPy is there.
#
#   benchmarks/on_gpu.sh DATA        DATA holds the reference folders nep-cases/ and j14/
#
# Each part has a limit, and together they take under ten minutes. Most of a first run is compiling,
# so if a part runs out of time, run the script again. A part that fails does not stop the others.
set -uo pipefail
MDFLOW_REFERENCE_DATA=$(realpath -e "${1:?give the folder of reference data}") || exit 2
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH=$PWD:$PWD/tests:$PWD/tests/engine/gpu${PYTHONPATH:+:$PYTHONPATH}
export MDFLOW_REFERENCE_DATA PYTHONUNBUFFERED=1
python=${PYTHON:-python3}
summary=() status=0

# part NAME END COMMAND... runs the command until END seconds after the script began, so that each
# part inherits the time that those before it did not use.
part() {
    local name=$1 began=$SECONDS limit=$(($2 - SECONDS)) outcome
    shift 2
    echo "=== $name"
    timeout --kill-after=3 $((limit > 1 ? limit : 1)) "$@" </dev/null
    case $? in
        0) outcome=passed ;;
        124 | 137) outcome="RAN OUT OF TIME" status=1 ;;
        *) outcome=FAILED status=1 ;;
    esac
    summary+=("$name: $outcome, after $((SECONDS - began)) s")
}

# Without this, a GPU that fails to open would send the tests to the emulator.
part "Opening the GPU" 60 "$python" -c \
    'from mdflow.engine import select_backend; print(select_backend("cuda").description)'
if ((status == 0)); then
    part "CUDA tests" 230 "$python" -m pytest tests/engine/gpu/test_cuda.py -k "not reference"
    part "The trainer's kernels" 260 "$python" -m pytest tests/training/test_trainer_on_cuda.py
    for check in memcheck:300 racecheck:340 synccheck:370; do
        tool=${check%:*}
        if command -v compute-sanitizer >/dev/null; then
            part "$tool" "${check#*:}" compute-sanitizer --tool "$tool" --error-exitcode 1 \
                "$python" benchmarks/gpu_workout.py
        else
            summary+=("$tool: not run, because compute-sanitizer is not installed")
        fi
    done
    part "Speed" $((SECONDS + 115)) "$python" benchmarks/gpu_speed.py "$MDFLOW_REFERENCE_DATA"
    # Each model has kernels of its own to compile, so these tests get the time that is left.
    mapfile -t files < <(grep -l gpu_backend tests/engine/gpu/test_*.py)
    part "Other models" 590 "$python" -m pytest -v "${files[@]}" -k "reference or not test_cuda.py"
fi
printf '%s\n' "=== Summary" "${summary[@]}"
exit $status
