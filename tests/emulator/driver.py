"""A stand-in for NVIDIA's driver, and the card and backend that are built on it."""

import ctypes
from collections import defaultdict

from emulator.arrays import DeviceArray, FakeCuPy
from emulator.kernel import Counts, EmulatedKernel
from mdflow.engine.cuda import compiler
from mdflow.engine.cuda.backend import CudaBackend
from mdflow.engine.cuda.gpu import Gpu
from mdflow.engine.cuda.toolkit import driver

_H100 = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": 32,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65536,
}


class FakeDriver:
    """Stands in for cuda.bindings.driver, with its types of handle and its rules for capture."""

    def __init__(self, reverse=False):
        self.reverse, self.kernels = reverse, {}
        self.counts = defaultdict(Counts)
        self.latest = {}
        """The arguments of each function's latest call."""
        self.refuses = lambda name: False
        self.on_launch = lambda kernel, grid, block: None
        self.live = {}
        """Streams and graphs that have not been destroyed, with their launches."""
        self._handles, self._capturing = iter(range(1, 2**62)), set()

    def compile(self, function, types, capability):
        if isinstance(function, str):
            compiled = compiler._assemble(function, capability)
        elif function.__module__.startswith("mdflow."):
            compiled = compiler.compile_kernel(function, types, capability)
        else:
            # The cache on disk would not notice an edit to a test's own kernel.
            ptx = compiler.to_ptx(function, types, compiler._PTX_CAPABILITY)
            compiled = compiler._assemble(ptx, capability)
        if compiled.cubin not in self.kernels:
            self.kernels[compiled.cubin] = EmulatedKernel(function, types, compiled)
        return compiled

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(driver, name)

        def call(*arguments):
            self.latest[name] = arguments
            if self.refuses(name):
                return driver.CUresult.CUDA_ERROR_NOT_SUPPORTED, None
            result = getattr(self, f"_{name[2:]}")(*arguments)
            return (driver.CUresult.CUDA_SUCCESS, *([] if result is None else [result]))

        return call

    def _new(self, kind, content):
        handle = kind(next(self._handles))
        self.live[int(handle)] = content
        return handle

    def _nothing(self, *arguments):
        pass

    _Init = _CtxSetCurrent = _CtxSynchronize = _nothing

    def _DeviceGet(self, ordinal):
        return driver.CUdevice(ordinal)

    def _DevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(1)

    def _DeviceGetName(self, length, device):
        return b"emulated\0".ljust(length)

    def _DriverGetVersion(self):
        return 13000

    def _DeviceTotalMem(self, device):
        return 16 * 10**9

    def _DeviceGetAttribute(self, key, device):
        return _H100[key.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _ModuleLoadData(self, image):
        return driver.CUmodule(list(self.kernels).index(image) + 1)

    def _ModuleGetFunction(self, module, name):
        return driver.CUfunction(int(module))

    def _LaunchKernel(self, function, x, y, z, block, *rest):
        *sizes, stream, parameters, extra = rest
        assert 0 < block <= 1024 and 0 < x < 2**31 and 0 < y < 2**16
        assert (z, *sizes, extra) == (1, 1, 1, 0, 0)
        kernel = list(self.kernels.values())[int(function) - 1]
        pointers = (ctypes.c_int64 * kernel.parameters).from_address(parameters)
        assert pointers[-1] - pointers[0] == 8 * (kernel.parameters - 1)
        launch = (kernel, (x, y), block, ctypes.string_at(pointers[0], 8 * kernel.parameters))
        if int(stream):
            assert int(stream) in self._capturing, "only the default stream is in order with CuPy"
            self.live[int(stream)].append(launch)
        else:
            DeviceArray.events.append("launch")
            self._run(*launch)

    def _run(self, kernel, grid, block, words):
        self.counts[kernel.name] += kernel.run(grid, block, words, self.reverse)
        self.on_launch(kernel, grid, block)

    def _StreamCreate(self, flags):
        return self._new(driver.CUstream, [])

    def _StreamBeginCapture(self, stream, mode):
        assert int(stream), "the default stream cannot be captured"
        self._capturing.add(int(stream))

    def _StreamEndCapture(self, stream):
        self._capturing.remove(int(stream))
        return self._new(driver.CUgraph, self.live[int(stream)])

    def _GraphInstantiate(self, graph, flags):
        return self._new(driver.CUgraphExec, self.live[int(graph)])

    def _GraphLaunch(self, graph, stream):
        assert not int(stream)
        DeviceArray.events.append("graph")
        for launch in self.live[int(graph)]:
            self._run(*launch)

    def _destroy(self, handle):
        del self.live[int(handle)]

    _StreamDestroy = _GraphDestroy = _GraphExecDestroy = _destroy


class EmulatedGpu(Gpu):
    """Its `bind` also takes the text of a PTX module in place of a thread function."""

    events = DeviceArray.events

    def __init__(self, reverse=False):
        self.driver = FakeDriver(reverse)
        super().__init__(FakeCuPy(), self.driver, self.driver.compile)
        self.counts = self.driver.counts
        """By kernel name, summed over the launches since it was last cleared."""

    @property
    def bound(self):
        """Each thread function that was bound, with the types of its arguments."""
        return {kernel.function: kernel.types for kernel in self.driver.kernels.values()}


def emulated_backend(reverse=False, variant=None):
    """The CUDA backend on an emulated card, which runs blocks and warps in order, or reversed."""
    return CudaBackend(EmulatedGpu(reverse), variant=variant)
