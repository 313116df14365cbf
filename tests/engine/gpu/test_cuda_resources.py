"""The kernels compiled to machine code for real cards, which needs no GPU."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from mdflow.core.formats.nep_file import read_nep

pytest.importorskip("numba_cuda")
from emulator import FakeCuPy, FakeDriver

from benchmarks import gpu_kernels
from mdflow.engine.cuda import compiler, gpu
from mdflow.engine.cuda.compiler import Compiled
from mdflow.engine.cuda.variants import Multiprocessor, prune_tiles
from mdflow.engine.variant import ALL_FUSED, APART, PAIRS_FUSED, Variant

ATOMIC = (
    "send_angular_forces",
    "send_radial_forces",
    "second_half",
    "collect_and_sum_drive",
)


@pytest.fixture(scope="module")
def j14_model(reference_data):
    return read_nep(reference_data / "j14" / "nep.txt")


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_kernels_compile_with_no_spills_and_forces_with_no_float64(j14_model, capability):
    kernels, by_fusion = gpu_kernels.compile_all(j14_model, capability)
    by_name = {gpu_kernels.name_of(function): each for function, each in kernels.items()}
    assert {"correlate", "sample", "stretch_cell", "move_piston", "carry"} < set(by_name)
    assert [len(by_fusion[fusion]) for fusion in (APART, PAIRS_FUSED, ALL_FUSED)] == [11, 10, 1]
    for name, each in by_name.items():
        assert each.spilled_bytes == 0, name
        assert each.cubin.startswith(b"\x7fELF") and each.entry.encode() in each.cubin
    for each in (*by_fusion[APART], *by_fusion[PAIRS_FUSED], *by_fusion[ALL_FUSED]):
        assert ".f64" not in each.ptx and each.stack_bytes == 0
    assert max(each.registers for each in by_fusion[APART] + by_fusion[PAIRS_FUSED]) <= 128
    for name in ATOMIC:
        assert re.search(r"\b(atom|red)\.[\w.]*add\.[su](32|64)", by_name[name].ptx), name
    assert not prune_tiles(by_fusion, Multiprocessor())[Variant()]


# Registers, global loads and atomics of the design that was timed on an H200, for sm_90.
TIMED_DESIGN = {
    "sum_radial_pairs": (43, 10, 0),
    "sum_close_pairs": (96, 42, 0),
    "run_network": (214, 107, 0),
    "send_close_forces": (96, 19, 4),
    "gather_radial_forces": (71, 18, 0),
}


def test_the_warp_kernels_are_within_a_fifth_of_the_design_that_was_timed(j14_model):
    kernels, _ = gpu_kernels.compile_all(j14_model, (9, 0))
    by_name = {gpu_kernels.name_of(function): each for function, each in kernels.items()}
    for name, expected in TIMED_DESIGN.items():
        each = by_name[name]
        counts = [gpu_kernels.ptx_instructions(each.ptx, kind) for kind in ("loads", "atomics")]
        assert [each.registers, *counts] == pytest.approx(expected, rel=0.2), name
        assert ".f64" not in each.ptx and each.stack_bytes == 0, name


def test_a_gpu_loads_the_machine_code_and_has_a_word_for_each_parameter(j14_model):
    """`Gpu.bind` would refuse a count that differs. The driver here runs nothing."""
    driver, images = FakeDriver(), []
    driver._ModuleLoadData = lambda image: images.append(image) or driver.CUmodule(1)
    driver._LaunchKernel = lambda *arguments: None
    gpu_kernels.bind_everything(j14_model, gpu.Gpu(FakeCuPy(), driver))
    kernels, _ = gpu_kernels.compile_all(j14_model, (9, 0))
    assert set(images) == {each.cubin for each in kernels.values()}


def test_the_table_counts_instructions(j14_model, capsys):
    gpu_kernels.report(j14_model, "9.0")
    row = re.search(r"\| `feed_forward` \|(.*)", capsys.readouterr().out)[1]
    registers, _, _, sass, float32, float64, loads, stores, _, atomics = re.findall(r"\d+", row)
    assert int(sass) > int(float32) > 0 and int(loads) and int(stores) and int(registers) > 8
    assert float64 == atomics == "0"


def test_machine_code_is_read_back_from_disk_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("MDFLOW_CACHE_DIR", str(tmp_path))
    built, assemble = [], compiler._assemble
    monkeypatch.setattr(compiler, "_assemble", lambda *a: built.append(a) or assemble(*a))

    def doubler(item=numba.int64, capability=(9, 0)):
        return compiler.compile_kernel.__wrapped__(gpu._double, (item[::1],), capability)

    first = doubler()
    assert doubler() == first and len(built) == 1
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert doubler() == first and len(built) == 2
    assert first.cubin not in (doubler(numba.float32).cubin, doubler(capability=(8, 0)).cubin)
    monkeypatch.setattr(compiler.disk, "SOURCE_DIGEST", "edited")
    doubler()
    assert len(built) == 5


def test_variants_that_spill_or_fill_little_are_ruled_out():
    def kernels(registers, spilled=0):
        return [Compiled(b"", "", "", 0, registers, 0, spilled)]

    by_fusion = {APART: kernels(96), PAIRS_FUSED: kernels(32, 8), ALL_FUSED: kernels(200)}
    faults = prune_tiles(by_fusion, Multiprocessor())
    assert {v[1:3] for v, fault in faults.items() if not fault} == {(64, APART), (128, APART)}
    assert "another block size" in faults[Variant(8, 256)]
    assert "spills" in faults[Variant(fusion=PAIRS_FUSED)]
    assert "less than 25%" in faults[Variant(1, 64, ALL_FUSED)]


_CALCULATOR = """
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp card; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult r;
  card.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.sharedMemPerBlock = card.sharedMemPerBlockOptin = card.sharedMemPerMultiprocessor = 32768;
  card.warpSize = 32; card.numSms = 1;
  for (int block; scanf("%d.%d %d %d %d", &card.computeMajor, &card.computeMinor,
                        &card.maxThreadsPerMultiprocessor, &kernel.numRegs, &block) == 5;) {
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &card, &kernel, &state, block, 0)) return 1;
    printf("%d\\n", r.activeBlocksPerMultiprocessor * block);
  }
}
"""


def test_occupancy_is_that_of_nvidia_s_calculator(tmp_path):
    headers = [
        p for folder in sys.path for p in Path(folder).glob("nvidia/*/include/cuda_occupancy.h")
    ]
    if not (headers and shutil.which("g++")):
        pytest.skip("needs g++ and the CUDA runtime's headers")
    build = ["g++", "-xc++", "-", "-I", headers[0].parent, "-o", tmp_path / "occupancy"]
    subprocess.run(build, input=_CALCULATOR, text=True, check=True)
    cases = [
        (name, unit, registers, block)
        for name, unit in gpu_kernels.MULTIPROCESSORS.items()
        for registers in range(8, 256)
        for block in (64, 128, 256)
    ]
    asked = "".join(f"{name} {unit.threads} {r} {block}\n" for name, unit, r, block in cases)
    told = subprocess.check_output([tmp_path / "occupancy"], input=asked, text=True).split()
    ours = [round(unit.occupancy(r, block) * unit.threads) for _, unit, r, block in cases]
    assert ours == list(map(int, told))
