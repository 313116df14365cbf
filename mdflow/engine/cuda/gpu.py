"""A GPU, through its driver: load kernels, launch them, and replay launches as a graph.

Everything runs on the default stream, as CuPy's operations do, so all of it stays in order.
"""

import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.engine.backend import Launch
from mdflow.engine.cuda.compiler import Compiled, compile_kernel
from mdflow.engine.cuda.toolkit import WORD_BYTES, marshal
from mdflow.engine.cuda.variants import Multiprocessor

_DEFAULT_STREAM = 0


class DriverError(MdflowError):
    pass


class Gpu:
    def __init__(
        self, xp: Any, driver: Any, compiler: Callable[..., Compiled] = compile_kernel
    ) -> None:
        """`xp` is CuPy and `driver` is cuda.bindings.driver; the tests emulate both."""
        self.xp, self._driver, self._compiler = xp, driver, compiler
        self.call("cuInit", 0)
        device = self.call("cuDeviceGet", xp.cuda.runtime.getDevice())
        self.call("cuCtxSetCurrent", self.call("cuDevicePrimaryCtxRetain", device))

        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self.call("cuDeviceGetAttribute", key, device))

        self.name: str = self.call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
        self.driver_version: int = self.call("cuDriverGetVersion")
        self.memory_bytes: float = self.call("cuDeviceTotalMem", device)
        self.capability = (
            attribute("COMPUTE_CAPABILITY_MAJOR"),
            attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.multiprocessor = Multiprocessor(
            threads=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
            blocks=attribute("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            registers=attribute("MAX_REGISTERS_PER_MULTIPROCESSOR"),
        )
        self.stream: Any = _DEFAULT_STREAM
        """Where launches go: another stream only while they are being captured."""
        self.can_replay = True
        self._loaded: dict[bytes, Any] = {}

    def call(self, name: str, *arguments: Any) -> Any:
        """A function of the driver. Returns its result, if it has one."""
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise DriverError(f"the GPU's driver answered {name} with {status.name}")
        return results[0] if results else None

    def try_out(self) -> None:
        """Both CuPy's compiler and ours must work for this GPU, or `auto` should not choose it."""
        probe = self.xp.zeros((1,), np.int64) + 1
        self.bind(_double, (1, 1), 1, probe)()
        if self.to_host(probe)[0] != 2:
            raise DriverError("a trial kernel gave the wrong answer")

    def to_host(self, array: Any) -> np.ndarray:
        return np.asarray(self.xp.asnumpy(array))

    def wait(self) -> None:
        self.call("cuCtxSynchronize")

    def bind(self, function: Any, grid: tuple[int, int], block: int, *arguments: Any) -> "Kernel":
        types, words = marshal(arguments, self.xp.ndarray)
        compiled = self._compiler(function, tuple(types), self.capability)
        if len(words) != WORD_BYTES * compiled.parameters:
            raise DriverError("this version of Numba-CUDA passes arguments in an unknown way")
        if compiled.cubin not in self._loaded:
            module = self.call("cuModuleLoadData", compiled.cubin)
            entry = self.call("cuModuleGetFunction", module, compiled.entry.encode())
            self._loaded[compiled.cubin] = entry
        configuration = (self._loaded[compiled.cubin], *grid, 1, block, 1, 1)
        return Kernel(self, compiled, configuration, words, arguments)

    def capture(self, launches: Sequence[Launch]) -> Any:
        """Returns an executable graph of these launches, none of which has run."""
        # The default stream cannot be captured, nor used while one that blocks it is.
        flags = int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        stream, graph = self.call("cuStreamCreate", flags), None
        try:
            self.call("cuStreamBeginCapture", stream, mode)
            try:
                self.stream = stream
                for launch in launches:
                    launch()
            finally:
                self.stream = _DEFAULT_STREAM
                graph = self.call("cuStreamEndCapture", stream)
            return self.call("cuGraphInstantiate", graph, 0)
        finally:
            if graph is not None:
                self.release("cuGraphDestroy", graph)
            self.release("cuStreamDestroy", stream)

    def release(self, name: str, handle: Any) -> None:
        with suppress(DriverError):
            self.call(name, handle)


class Kernel:
    """A launch whose parameters are written down once. It keeps their arrays alive."""

    def __init__(
        self, gpu: Gpu, compiled: Compiled, configuration: Any, words: bytes, arguments: Any
    ) -> None:
        self.compiled, self._gpu, self._configuration = compiled, gpu, configuration
        values = np.frombuffer(words, np.int64).copy()
        pointers = values.ctypes.data + WORD_BYTES * np.arange(len(values))
        self._parameters, self._keep_alive = pointers.ctypes.data, (arguments, values, pointers)

    def __call__(self) -> None:
        gpu = self._gpu
        gpu.call("cuLaunchKernel", *self._configuration, 0, gpu.stream, self._parameters, 0)


class LaunchGraph:
    """Launches that become one CUDA graph when they are wanted a second time.

    If the driver will not make or launch a graph, they go on one by one, with the same result.
    """

    def __init__(self, gpu: Gpu, launches: Sequence[Launch], as_graph: bool) -> None:
        self._gpu, self._launches, self._as_graph = gpu, list(launches), as_graph
        self._has_run, self._graph = False, None

    def __call__(self, times: int) -> None:
        for _ in range(times):
            if not (self._has_run and self._as_graph and self._gpu.can_replay and self._replay()):
                for launch in self._launches:
                    launch()
            self._has_run = True

    def _replay(self) -> bool:
        gpu = self._gpu
        try:
            if self._graph is None:
                self._graph = gpu.capture(self._launches)
                weakref.finalize(self, gpu.release, "cuGraphExecDestroy", self._graph)
            gpu.call("cuGraphLaunch", self._graph, _DEFAULT_STREAM)
        except DriverError as error:
            gpu.can_replay = False
            warnings.warn(f"Launching kernels one by one, because {error}", stacklevel=1)
        return gpu.can_replay


def _double(values: Any) -> None:
    values[0] *= 2
