"""Each helper in a kernel of its own, against plain NumPy."""

from pathlib import Path

import numpy as np
import pytest
from numba import types
from numba.core.errors import TypingError

from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel

RANDOM = np.random.default_rng(0)
EVERY_PAIR = np.mgrid[-128:128, -128:128].reshape(2, -1).astype(np.int8)
FLOATS = RANDOM.normal(0, 30, (2, 64)).astype(np.float32)
FLOATS[0, :12] = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, -0.0, 127, -127, 126.5, 1e-30]
COMPLEXES = RANDOM.normal(size=(2, 128)).astype(np.float32).view(np.complex64)


def on_vectors(function, pairs, lanes, like):
    """`function` of `lanes` elements of each row at a time, stored into an array like `like`."""
    inner, load = subkernel(function), simd.loader(None, lanes)
    growth = len(like) // pairs.shape[1]

    @kernel
    def run(first, second, result):
        for at in range(0, len(first), lanes):
            simd.store(result, growth * at, inner(load(first, at), load(second, at)))

    run(*pairs, result := np.zeros_like(like))
    return result


def unsigned(function):
    return lambda a, b: function(a.view(np.uint8), b.view(np.uint8)).view(np.int8)


def saturated(function):
    return lambda a, b: function(a.astype(int), b).clip(-128, 127).astype(np.int8)


ON_INTEGERS = {
    "minimum": (lambda a, b: simd.minimum(a, b), np.minimum),
    "maximum": (lambda a, b: simd.maximum(a, b), np.maximum),
    "unsigned_minimum": (lambda a, b: simd.unsigned_minimum(a, b), unsigned(np.minimum)),
    "unsigned_maximum": (lambda a, b: simd.unsigned_maximum(a, b), unsigned(np.maximum)),
    "excess": (lambda a, b: simd.excess(a, b), unsigned(lambda a, b: a - np.minimum(a, b))),
    "saturated_sum": (lambda a, b: simd.saturated_sum(a, b), saturated(np.add)),
    "saturated_difference": (lambda a, b: simd.saturated_difference(a, b), saturated(np.subtract)),
    "magnitude": (lambda a, b: simd.magnitude(a), lambda a, b: np.abs(a)),
    "with_sign": (lambda a, b: simd.with_sign(a, b), lambda a, b: np.where(b < 0, -a, a)),
    "where_equal": (
        lambda a, b: simd.where_equal(a, b, a + 1, b - 1),
        lambda a, b: np.where(a == b, a + 1, b - 1),
    ),
    "broadcast": (lambda a, b: simd.broadcast(-3, a), lambda a, b: np.full_like(a, -3)),
    "arithmetic": (lambda a, b: (a + b) * (7 - a) + b * 3,) * 2,
    "logic": (lambda a, b: (a & b) ^ (a | 5) ^ (a << 2) ^ (b >> 3),) * 2,
}
ON_FLOATS = {
    "minimum": (lambda a, b: simd.minimum(a, b), np.minimum),
    "maximum": (lambda a, b: simd.maximum(3, b), lambda a, b: np.maximum(3, b)),
    "magnitude": (lambda a, b: simd.magnitude(a), lambda a, b: np.abs(a)),
    "nearest": (lambda a, b: simd.nearest(a), lambda a, b: np.rint(a)),
    "to_int8": (lambda a, b: simd.to_int8(a), lambda a, b: np.rint(a).astype(np.int8)),
    "broadcast": (lambda a, b: simd.broadcast(2, a), lambda a, b: np.full_like(a, 2)),
    "doubled": (lambda a, b: simd.doubled(a), lambda a, b: np.repeat(a, 2)),
    "make_complex": (lambda a, b: simd.make_complex(a, b), lambda a, b: a + 1j * b),
    "arithmetic": (lambda a, b: (a - 0.5) * b / (b + 200),) * 2,
    "three interleaved": (lambda a, b: (a, b, 0 - a), lambda a, b: np.c_[a, b, -a].ravel()),
    "six interleaved": (
        lambda a, b: (a, b, a * 2, b * 2, a * 4, b * 4),
        lambda a, b: np.c_[a, b, a * 2, b * 2, a * 4, b * 4].ravel(),
    ),
}
ON_COMPLEXES = {
    "conjugate": (lambda a, b: simd.conjugate(a), lambda a, b: a.conj()),
    "power": (lambda a, b: simd.power(a), lambda a, b: abs(a) ** 2),
    "split": (lambda a, b: simd.split(a)[1], lambda a, b: a.imag.copy()),
    "complex_zero": (lambda a, b: simd.complex_zero(), lambda a, b: 0 * a),
    "arithmetic": (lambda a, b: a * b - (a + b) * 0.5,) * 2,
    "with a scalar": (lambda a, b: np.complex64(1 - 2j) * a,) * 2,
    "with a real vector": (lambda a, b: a * simd.power(b), lambda a, b: a * abs(b) ** 2),
}


@pytest.mark.parametrize("name", ON_INTEGERS)
def test_every_pair_of_bytes(name):
    function, plain = ON_INTEGERS[name]
    expected = plain(*EVERY_PAIR)
    assert np.array_equal(on_vectors(function, EVERY_PAIR, 64, expected), expected)


@pytest.mark.parametrize(
    ("table", "pairs", "name"),
    [pytest.param(ON_FLOATS, FLOATS, name, id=f"real {name}") for name in ON_FLOATS]
    + [pytest.param(ON_COMPLEXES, COMPLEXES, name, id=f"complex {name}") for name in ON_COMPLEXES],
)
def test_floats(table, pairs, name):
    function, plain = table[name]
    expected = plain(*pairs)
    np.testing.assert_allclose(on_vectors(function, pairs, 4, expected), expected, 1e-5, 1e-6)


def test_a_nan_gives_way():
    pairs = np.array([[np.nan, 1, np.nan, -np.inf], [2, np.nan, np.inf, np.nan]], np.float32)
    expected = np.c_[np.fmin(*pairs), np.fmax(*pairs)].ravel()
    both = on_vectors(lambda a, b: (simd.minimum(a, b), simd.maximum(a, b)), pairs, 4, expected)
    assert np.array_equal(both, expected)


@pytest.mark.parametrize(
    "values", [EVERY_PAIR[1, 99:], FLOATS[1], COMPLEXES[1]], ids=["i", "f", "c"]
)
def test_total_from_an_odd_place(values):
    load = simd.loader(None, 16)
    total = kernel(lambda array: simd.total(load(array, 3)))(values)
    assert total == pytest.approx(values[3:19].sum(dtype=values.dtype), rel=1e-5)


@pytest.mark.parametrize("lanes", [16, 64])
def test_sign_bits(lanes):
    load, values = simd.loader(types.int8, lanes), FLOATS[1].astype(np.int8) | 1
    values[-1] = -1
    signs = kernel(lambda array: simd.sign_bits(load(array, 0)))(values)
    expected = np.packbits(values[:lanes] < 0, bitorder="little").tobytes().ljust(8, b"\0")
    assert signs.to_bytes(8, "little", signed=True) == expected


def test_transpose():
    @kernel
    def run(a, result):
        rows = simd.transpose((simd.load(a, 0), simd.load(a, 4), simd.load(a, 8), simd.load(a, 12)))
        for row in range(4):
            simd.store(result, 4 * row, rows[row])

    run(square := COMPLEXES[0, :16].reshape(4, 4), result := np.zeros_like(square))
    assert np.array_equal(result, square.T)


def test_loads_reinterpret_and_stores_touch_only_their_lanes():
    load_words = simd.loader(types.int32, 2)

    @kernel
    def run(data):
        words = load_words(data, 1)
        simd.store(data, 21, words + simd.load_like(data, 10, words))

    data = np.arange(100, 132, dtype=np.uint8)
    expected = data.copy()
    expected[21:29] = (data[1:9].view("<i4") + data[10:18].view("<i4")).view(np.uint8)
    run(data)
    assert np.array_equal(data, expected)


def test_strided_arrays_and_calls_from_python_are_refused():
    with pytest.raises(TypingError):
        kernel(lambda array: simd.total(simd.load(array, 0)))(FLOATS[0, ::2])
    with pytest.raises(TypeError, match="only kernels"):
        simd.minimum(1, 2)


def test_no_helper_is_left_out():
    text = Path(__file__).read_text(encoding="utf-8")
    own = [
        n for n, value in vars(simd).items() if getattr(value, "__module__", "") == simd.__name__
    ]
    assert [n for n in own if not n.startswith("_") and f"simd.{n}(" not in text] == ["Vector"]
