"""What the emulator's instructions compute, against NumPy and Python's exact numbers."""

import math
from fractions import Fraction

import numpy as np
import pytest

pytest.importorskip("numba_cuda")
from emulator import EmulatedGpu

from mdflow.engine.cuda.toolkit import cuda

_MODULE = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry instruction(.param .u64 address)
{
  .reg .pred %p; .reg .b32 %t, %x, %y, %z, %r; .reg .b64 %g, %own, %X, %Y, %Z, %R;
  ld.param.u64 %g, [address]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 8, %g;
  ld.u64 %X, [%own]; ld.u64 %Y, [%own+256]; ld.u64 %Z, [%own+512];
  cvt.u32.u64 %x, %X; cvt.u32.u64 %y, %Y; cvt.u32.u64 %z, %Z;
  BODY;
  ret;
}
"""
LANES = np.arange(32)
_RANDOM = np.random.default_rng(0)
WORDS = _RANDOM.integers(-(2**63), 2**63, (3, 32)) >> _RANDOM.integers(0, 40, (3, 32))
SINGLES = _RANDOM.normal(0, 9, (3, 32)).astype(np.float32)


def computed(body, inputs=WORDS):
    """%x, %y and %z are the low halves of the inputs %X, %Y and %Z. The result is %r or %R."""
    gpu, words = EmulatedGpu(), np.zeros((4, 32), np.int64)
    words[:3] = inputs.view(f"i{inputs.itemsize}")
    words, is_wide = gpu.xp.asarray(words), "%R" in body
    body += "; st.u64 [%own+768], %R" if is_wide else "; st.u32 [%own+768], %r"
    gpu.bind(_MODULE.replace("BODY", body), (1, 1), 32, words.data.ptr)()
    return gpu.to_host(words)[3].astype(np.int64 if is_wide else np.int32)


def signed(x, bits=32):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def unsigned(x, bits=32):
    return x % 2**bits


INTEGERS = {
    "mul.hi.s32 %r, %x, %y": lambda x, y, z: signed(x) * signed(y) >> 32,
    "mul.hi.u32 %r, %x, %y": lambda x, y, z: unsigned(x) * unsigned(y) >> 32,
    "mul.hi.s64 %R, %X, %Y": lambda x, y, z: x * y >> 64,
    "mul.hi.u64 %R, %X, %Y": lambda x, y, z: unsigned(x, 64) * unsigned(y, 64) >> 64,
    "mad.wide.s32 %R, %x, %y, %Z": lambda x, y, z: signed(x) * signed(y) + z,
    "div.s64 %R, %X, %Y": lambda x, y, z: math.trunc(Fraction(x, y)),
    "rem.s32 %r, %x, 1000": lambda x, y, z: int(math.fmod(signed(x), 1000)),
    "rem.u64 %R, %X, %Y": lambda x, y, z: unsigned(x, 64) % unsigned(y, 64),
    "min.u32 %r, %x, %y": lambda x, y, z: min(unsigned(x), unsigned(y)),
    "max.s32 %r, %x, %y": lambda x, y, z: max(signed(x), signed(y)),
    "abs.s32 %r, %x": lambda x, y, z: abs(signed(x)),
    "and.b32 %y, %y, 127; shr.s32 %r, %x, %y": lambda x, y, z: signed(x) >> (y & 127),
    "and.b32 %y, %y, 127; shr.u64 %R, %X, %y": lambda x, y, z: unsigned(x, 64) >> (y & 127),
    "and.b32 %y, %y, 127; shl.b64 %R, %X, %y": lambda x, y, z: x << (y & 127),
    "setp.lt.u64 %p, %X, %Y; selp.b32 %r, 1, 0, %p": lambda x, y, z: x % 2**64 < y % 2**64,
    "setp.ge.s32 %p, %x, %y; selp.b32 %r, 1, 0, %p": lambda x, y, z: signed(x) >= signed(y),
    "popc.b32 %r, %x": lambda x, y, z: unsigned(x).bit_count(),
    "clz.b64 %r, %X": lambda x, y, z: 64 - unsigned(x, 64).bit_length(),
    "bfind.u32 %r, %x": lambda x, y, z: unsigned(x).bit_length() - 1,
    "bfind.shiftamt.u32 %r, %x": lambda x, y, z: 32 - unsigned(x).bit_length(),
    "brev.b32 %r, %x": lambda x, y, z: int(f"{unsigned(x):032b}"[::-1], 2),
    "bfe.s32 %r, %x, 5, 9": lambda x, y, z: signed(x >> 5, 9),
    "bfe.u32 %r, %x, 28, 9": lambda x, y, z: unsigned(x) >> 28,
    "bfi.b32 %r, %x, %y, 8, 4": lambda x, y, z: y & ~0xF00 | (x & 15) << 8,
    "prmt.b32 %r, %x, %y, 0x5432": lambda x, y, z: unsigned(x) >> 16 | y << 16,
    "shf.l.wrap.b32 %r, %x, %y, %z": lambda x, y, z: (y << 32 | unsigned(x)) << z % 32 >> 32,
    "shf.r.clamp.b32 %r, %x, %y, 7": lambda x, y, z: (y << 32 | unsigned(x)) >> 7,
    "lop3.b32 %r, %x, %y, %z, 0x6a": lambda x, y, z: x & y ^ z,
    "mov.b64 %R, {%x, %y}": lambda x, y, z: y << 32 | unsigned(x),
    "cvt.s64.s8 %R, %x": lambda x, y, z: signed(x, 8),
    "atom.max.s32 %x, [%own], %y; ld.u32 %r, [%own]": lambda x, y, z: max(signed(x), signed(y)),
    "atom.exch.b64 %X, [%own], %Y; ld.u64 %R, [%own]; sub.s64 %R, %R, %X": lambda x, y, z: y - x,
    "atom.inc.u32 %x, [%own], %y; ld.u32 %r, [%own]": (
        lambda x, y, z: x + 1 if unsigned(x) < unsigned(y) else 0
    ),
}


@pytest.mark.parametrize("body", INTEGERS)
def test_integers(body):
    ours = computed(body)
    exact = [signed(INTEGERS[body](*each), 8 * ours.itemsize) for each in WORDS.T.tolist()]
    assert ours.tolist() == exact


FLOATS = {
    "sub.f32 %r, %x, %y": lambda x, y: x - y,
    "div.rn.f32 %r, %x, %y": lambda x, y: x / y,
    "abs.f32 %x, %x; sqrt.rn.f32 %r, %x": lambda x, y: np.sqrt(abs(x)),
    "abs.f32 %x, %x; rsqrt.approx.ftz.f32 %r, %x": lambda x, y: abs(np.float64(x)) ** -0.5,
    "ex2.approx.f32 %r, %x": lambda x, y: np.exp2(np.float64(x)),
    "max.f32 %r, %x, 0f7FC00000": lambda x, y: x,
    "copysign.f32 %r, %x, %y": lambda x, y: np.copysign(y, x),
    "cvt.sat.f32.f32 %r, %x": lambda x, y: np.clip(x, 0, 1),
    "cvt.rmi.f32.f32 %r, %x": lambda x, y: np.floor(x),
    "cvt.rni.s32.f32 %x, %x; cvt.rn.f32.s32 %r, %x": lambda x, y: np.rint(x),
    "cvt.rzi.u32.f32 %x, %x; cvt.rn.f32.u32 %r, %x": lambda x, y: np.maximum(np.trunc(x), 0),
}


@pytest.mark.parametrize("body", FLOATS)
def test_floats(body):
    expected = np.float32(FLOATS[body](*SINGLES[:2]))
    assert np.array_equal(computed(body, SINGLES).view(np.float32), expected)


@pytest.mark.parametrize(
    ("kind", "names"), [(np.float32, "%r, %x, %y, %z"), (float, "%R, %X, %Y, %Z")]
)
def test_an_fma_rounds_once(kind, names):
    x, y = SINGLES[:2].astype(kind) / kind(3)
    lost = [
        Fraction(float(a)) * Fraction(float(b)) - Fraction(float(a * b))
        for a, b in zip(x, y, strict=True)
    ]
    ours = computed(f"fma.rn.f{8 * x.itemsize} {names}", np.array([x, y, -x * y]))
    assert any(lost) and ours.view(kind).tolist() == lost


def test_directed_roundings_bracket_the_exact_value():
    down, up, inward = (
        computed(f"fma.{mode}.f32 %r, %x, %y, %z", SINGLES).view(np.float32)
        for mode in ("rm", "rp", "rz")
    )
    exact = np.float64(SINGLES[0]) * SINGLES[1] + SINGLES[2]
    assert all(down <= exact) and all(exact <= up) and all(up <= np.nextafter(down, np.inf))
    assert np.array_equal(inward, np.where(exact > 0, down, up))


_ODD = "and.b32 %x, %t, 1; setp.eq.u32 %p, %x, 1;"
ACROSS_LANES = {
    "shfl.sync.up.b32 %r, %t, 3, 0, -1": np.where(LANES < 3, LANES, LANES - 3),
    "shfl.sync.up.b32 %r, %t, 3, 0x1800, -1": np.where(LANES % 8 < 3, LANES, LANES - 3),
    "shfl.sync.down.b32 %r, %t, 3, 0x181f, -1": np.where(LANES % 8 > 4, LANES, LANES + 3),
    "shfl.sync.down.b32 %x|%p, %t, 3, 31, -1; selp.b32 %r, 1, 0, %p": LANES < 29,
    "shfl.sync.bfly.b32 %r, %t, 5, 31, -1": LANES ^ 5,
    "shfl.sync.idx.b32 %r, %t, 10, 0x181f, -1": LANES // 8 * 8 + 2,
    f"{_ODD} vote.sync.ballot.b32 %r, !%p, -1": 0x55555555,
    f"{_ODD} vote.sync.any.pred %p, %p, -1; selp.b32 %r, 1, 0, %p": 1,
    f"{_ODD} vote.sync.all.pred %p, %p, -1; selp.b32 %r, 1, 0, %p": 0,
    f"{_ODD} mov.u32 %r, 0; @!%p activemask.b32 %r": np.where(LANES % 2, 0, 0x55555555),
    f"{_ODD} bar.red.popc.u32 %r, 0, %p": 16,
}


@pytest.mark.parametrize("body", ACROSS_LANES)
def test_shuffles_and_votes(body):
    assert all(computed(body) == ACROSS_LANES[body])


def _functions(values, results):
    k = cuda.threadIdx.x
    x = values[k]
    results[0, k], results[1, k], results[2, k] = math.exp(x), math.log(abs(x)), math.tanh(x)
    results[3, k], results[4, k] = math.cos(x), math.sin(x)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_libdevice_s_functions(kind):
    gpu, x = EmulatedGpu(), SINGLES[0].astype(kind)
    results = gpu.xp.empty((5, 32), kind)
    gpu.bind(_functions, (1, 1), 32, gpu.xp.asarray(x), results)()
    expected = [np.exp(x), np.log(abs(x)), np.tanh(x), np.cos(x), np.sin(x)]
    np.testing.assert_allclose(gpu.to_host(results), expected, rtol=4 * np.finfo(kind).eps)
