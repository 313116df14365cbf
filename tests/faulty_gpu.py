"""An emulated card that users' commands find, with two families of kernels and room for faults."""

from unittest import mock

from emulator import EmulatedGpu

from mdflow.engine.cuda import backend, checked, tuner, variants
from mdflow.engine.nep.potential import NepPotential
from mdflow.engine.variant import TILES, WARPS, Variant

# Both families are the tile kernels, which spares compiling. A fault knows each by its block size.
NEW, NEW_OTHER, OLD = Variant(8, 64, family=WARPS), Variant(8, 32, family=WARPS), Variant(8, 256)


class FaultyGpu(EmulatedGpu):
    def __init__(self, monkeypatch):
        super().__init__()
        self.remembered, self.blocks = {}, set()
        """The verdicts on disk, and the block sizes that have been launched."""
        self.driver.on_launch = lambda kernel, grid, block: self.blocks.add(block)
        disk = mock.Mock(load=self.remembered.get, save=self.remembered.__setitem__)
        monkeypatch.setattr(checked, "disk", disk)
        tables = {"DEFAULTS": (NEW, OLD), "CANDIDATES": (NEW, NEW_OTHER, OLD)}
        for module in (variants, tuner, backend):
            for name in tables.keys() & vars(module).keys():
                monkeypatch.setattr(module, name, tables[name])
        build = NepPotential.__init__

        def with_two_families(potential, *arguments):
            build(potential, *arguments)
            potential.families = {**potential.families, WARPS: potential.families[TILES]}

        monkeypatch.setattr(NepPotential, "__init__", with_two_families)
        monkeypatch.setattr(
            "mdflow.engine.devices.open_gpu", lambda *given: checked.CheckedBackend(self, *given)
        )

    def refuse(self, *refused):
        """These variants' force kernels will not launch."""
        blocks, latest = {variant.block for variant in refused}, self.driver.latest
        self.driver.refuses = lambda name: name == "cuLaunchKernel" and latest[name][4] in blocks

    def skip(self, variant):
        """This variant's force kernels do nothing."""
        run = self.driver._run
        self.driver._run = lambda *launch: None if launch[2] == variant.block else run(*launch)
