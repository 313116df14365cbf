"""Checkpoints of the first release resume on the tile kernels, so their rounding must not change.

A compiler chooses which products to fuse into sums, and a harmless edit can change its choice.
The digests here came from that release: never make them again.
"""

import hashlib
import math
from dataclasses import replace

import llvmlite.binding
import numpy as np
import pytest
from engine_checks import finish, numbers_of
from models import rock_salt, toy_model

from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.engine import Simulation

SHEAR = np.array([[1, 0.01, 0.02], [0.015, 1, -0.01], [0.005, 0.02, 1]])
CUBE = rock_salt(2)
SLABS = np.digitize(np.arange(64), [8, 16, 56])[:, None]
CRYSTAL = replace(CUBE, positions=CUBE.positions @ SHEAR, cell=CUBE.cell @ SHEAR, groups=SLABS)
METERS = {
    "spectrum": Correlation(1, 3),
    "vibrations": Correlation(2, 3),
    "profile": Profile(0, 2, 3),
}
STAGE = Stage(60, 2.0, thermo_every=4, heat_every=3, **METERS)
SQUEEZE = Barostat("stochastic", (1, 2, 3, 0.1, 0.2, 0.3), (150.0,) * 6, 500)
CHAIN = Thermostat("nose-hoover", 1500, 30)
PROTOCOL = Protocol(
    (
        replace(STAGE, thermostat=Thermostat("langevin", 1500, 30, 700), new_velocities_K=2500),
        replace(STAGE, thermostat=Thermostat("bussi", 1500, 30), barostat=SQUEEZE),
        replace(STAGE, thermostat=CHAIN, driving_force_per_A=(0.003, 0.01, -0.007)),
        replace(STAGE, fixed_group=(0, 0), baths=Baths(0, 1, 3, 1500, 500, 30)),
    )
)


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in arrays)).hexdigest()[:16]


def arithmetic_here():
    """Of what else decides the last bits: the compiler, the processor and the maths libraries."""
    x = np.random.default_rng(0).standard_normal((1000, 3))
    functions = [[math.exp(v), math.cos(v), math.log(abs(v))] for v in x.flat]
    has_fma = llvmlite.binding.get_host_cpu_features().get("fma", False)
    compiler = (*llvmlite.binding.llvm_version_info[:1], has_fma)
    return digest(compiler, functions, x @ np.linalg.inv(SHEAR), toy_model().c_radial)


def test_the_tiles_round_as_in_the_first_release(cpu):
    if arithmetic_here() != "b8921be0c69f6907":
        pytest.skip("this machine rounds unlike the one that gave the digest")
    (result,) = finish(Simulation([CRYSTAL], toy_model(), PROTOCOL, [1], cpu, family="tiles"))
    assert digest(numbers_of(result)) == "c4eb04f9b3e62699"
