"""Short vectors for Numba kernels, as LLVM's portable vector types.

Numba's automatic vectoriser gives up on narrow integers, complex numbers and short loops, which
is most of a modem. Here a kernel loads a few neighbouring elements as one value and uses the
ordinary operators on it; scalars are broadcast. LLVM picks the machine's own instructions.

Indices count elements of a C-contiguous array as if it were flat. Nothing checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4
"""Elements in the float32 and complex64 vectors that `load` gives."""


class Vector(types.Type):
    """`lanes` numbers. Complex ones are held as a real and an imaginary vector."""

    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_complex = dtype == types.complex64
        self.is_integer = isinstance(dtype, types.Integer)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = ir.IntType(vector.dtype.bitwidth) if vector.is_integer else ir.FloatType()
        part = ir.VectorType(element, vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(part, 2) if vector.is_complex else part)


_COMPLEXES = Vector(types.complex64, LANES)


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(first, second, mask)


def _join(builder: Any, real: Any, imaginary: Any) -> Any:
    return cgutils.pack_array(builder, [real, imaginary])


def _parts(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> list[Any]:
    """A vector or a broadcast scalar as [real] or [real, imaginary] LLVM vectors."""
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value, 2) if kind.is_complex else [value]
    if isinstance(kind, types.Complex):
        scalars = cgutils.unpack_tuple(builder, context.cast(builder, value, kind, like.dtype), 2)
    else:
        element = like.dtype if like.is_integer else types.float32
        scalars = [context.cast(builder, value, kind, element)]
    blank = ir.Constant(ir.VectorType(scalars[0].type, like.lanes), None)
    firsts = [builder.insert_element(blank, scalar, ir.IntType(32)(0)) for scalar in scalars]
    return [_shuffle(builder, first, blank, [0] * like.lanes) for first in firsts]


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    """Call one of LLVM's own element-wise functions."""
    kind = operands[0].type
    signature = ir.FunctionType(kind, [operand.type for operand in operands])
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), operands
    )


def _common(*kinds: Any) -> Vector | None:
    vectors = [kind for kind in kinds if isinstance(kind, Vector)]
    if vectors and any(kind == types.complex64 or kind == _COMPLEXES for kind in kinds):
        return Vector(types.complex64, vectors[0].lanes)
    return vectors[0] if vectors else None


def _emit(builder: Any, name: str, left: Any, right: Any) -> Any:
    if hasattr(builder, name):
        return getattr(builder, name)(left, right)
    return _llvm(builder, name, left, right)


def _complex_operation(builder: Any, name: str, left: list[Any], right: list[Any]) -> Any:
    if name != "fmul":
        return _join(
            builder, *(_emit(builder, name, a, b) for a, b in zip(left, right, strict=True))
        )
    products = [builder.fmul(a, b) for a in left for b in right]
    if len(products) == 2:
        return _join(builder, *products)
    real_real, real_imaginary, imaginary_real, imaginary_imaginary = products
    return _join(
        builder,
        builder.fsub(real_real, imaginary_imaginary),
        builder.fadd(real_imaginary, imaginary_real),
    )


def _define_binary(function: Callable[..., Any], on_integers: str, on_floats: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _common(left, right))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = signature.return_type
        left, right = (
            _parts(context, builder, value, kind, result)
            for value, kind in zip(values, signature.args, strict=True)
        )
        if result.is_complex:
            return _complex_operation(builder, on_floats, left, right)
        return _emit(builder, on_integers if result.is_integer else on_floats, left[0], right[0])

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(lower)


def _binary(on_integers: str, on_floats: str = "") -> Any:
    """A function of two vectors, or of a vector and a number, that only kernels can call."""

    def function(left: Any, right: Any) -> Any:
        raise TypeError("only kernels can call this")

    _define_binary(function, on_integers, on_floats)
    return function


minimum = _binary("smin", "minnum")
"""Element-wise; a NaN gives way to the other operand."""
maximum = _binary("smax", "maxnum")
"""Element-wise; a NaN gives way to the other operand."""
unsigned_minimum = _binary("umin")
"""For integers read as unsigned, as the `magnitude` of the most negative one must be."""
unsigned_maximum = _binary("umax")
"""For integers read as unsigned."""
excess = _binary("usub.sat")
"""max(left - right, 0), for integers read as unsigned."""
saturated_sum = _binary("sadd.sat")
"""left + right, clipped to the integers' range."""
saturated_difference = _binary("ssub.sat")
"""left - right, clipped to the integers' range."""


def _define_operators() -> None:
    for definition in (
        (operator.add, "add", "fadd"),
        (operator.sub, "sub", "fsub"),
        (operator.mul, "mul", "fmul"),
        (operator.truediv, "sdiv", "fdiv"),
        (operator.and_, "and_", ""),
        (operator.or_, "or_", ""),
        (operator.xor, "xor", ""),
        (operator.lshift, "shl", ""),
        (operator.rshift, "ashr", ""),
    ):
        _define_binary(*definition)


_define_operators()


def _primitive(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """An intrinsic's signature and code, from `emit(context, builder, *values)`."""
    return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, target: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), target.as_pointer())


def loader(dtype: types.Type | None, lanes: int) -> Any:
    """Make `load(array, index)`, which reads `lanes` of `dtype` (by default the array's own)."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        vector = Vector(dtype or array.dtype, lanes)

        def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
            flat = Vector(types.float32, 2 * lanes) if vector.is_complex else vector
            address = _address(context, builder, array, data, at, context.get_value_type(flat))
            value = builder.load(address, align=1)
            if not vector.is_complex:
                return value
            halves = (range(first, 2 * lanes, 2) for first in (0, 1))
            return _join(builder, *(_shuffle(builder, value, value, half) for half in halves))

        return _primitive(emit, vector, array, types.intp) if array.layout == "C" else None

    return load


load = loader(None, LANES)


@intrinsic
def load_like(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Read a real vector of the same type as `like`."""

    def emit(context: Any, builder: Any, data: Any, at: Any, model: Any) -> Any:
        return builder.load(_address(context, builder, array, data, at, model.type), align=1)

    return _primitive(emit, like, array, types.intp, like) if array.layout == "C" else None


def _interleave(builder: Any, parts: list[Any]) -> Any:
    """Vectors as a0 b0 ... a1 b1 ..."""
    lanes, count = parts[0].type.count, len(parts)
    if count == 1:
        return parts[0]
    while len(parts) > 2:
        both = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [_shuffle(builder, first, second, both) for first, second in pairs]
    order = [part * lanes + lane for lane in range(lanes) for part in range(count)]
    return _shuffle(builder, parts[0], parts[1], order)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a tuple of real vectors with their elements interleaved."""

    def emit(context: Any, builder: Any, data: Any, at: Any, stored: Any) -> None:
        several = isinstance(stored.type, ir.ArrayType)
        flat = _interleave(builder, cgutils.unpack_tuple(builder, stored) if several else [stored])
        builder.store(flat, _address(context, builder, array, data, at, flat.type), align=1)

    return _primitive(emit, types.void, array, types.intp, value) if array.layout == "C" else None


@intrinsic
def broadcast(_: Any, scalar: Any, like: Any) -> Any:
    """A real vector of the same type as `like`, with `scalar` in every lane."""
    return _primitive(
        lambda context, builder, value, _: _parts(context, builder, value, scalar, like)[0],
        *(like, scalar, like),
    )


@intrinsic
def complex_zero(_: Any) -> Any:
    """A complex vector of zeros."""
    return _primitive(lambda context, _: context.get_constant_null(_COMPLEXES), _COMPLEXES)


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """The absolute values of a real vector."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        if vector.is_integer:
            return _llvm(builder, "abs", value, cgutils.false_bit)
        return _llvm(builder, "fabs", value)

    return _primitive(emit, vector, vector)


@intrinsic
def nearest(_: Any, vector: Any) -> Any:
    """Floats rounded to whole numbers."""
    return _primitive(lambda _, builder, value: _llvm(builder, "rint", value), vector, vector)


@intrinsic
def where_equal(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(left == right, chosen, otherwise)` for integer vectors."""
    return _primitive(
        lambda _, builder, a, b, x, y: builder.select(builder.icmp_signed("==", a, b), x, y),
        *(chosen, left, right, chosen, otherwise),
    )


@intrinsic
def with_sign(_: Any, vector: Any, sign: Any) -> Any:
    """`np.where(sign < 0, -vector, vector)` for integer vectors."""

    def emit(context: Any, builder: Any, value: Any, signs: Any) -> Any:
        mask = builder.ashr(signs, ir.Constant(signs.type, [sign.dtype.bitwidth - 1] * sign.lanes))
        return builder.sub(builder.xor(value, mask), mask)

    return _primitive(emit, vector, vector, sign)


@intrinsic
def to_int8(_: Any, vector: Any) -> Any:
    """Floats that are already within range, rounded to the nearest, and ties to even."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        # Adding 1.5 · 2²³ leaves the rounded number in the float's lowest bits.
        shifted = builder.fadd(value, ir.Constant(value.type, [1.5 * 2**23] * vector.lanes))
        words = builder.bitcast(shifted, ir.VectorType(ir.IntType(32), vector.lanes))
        return builder.trunc(words, ir.VectorType(ir.IntType(8), vector.lanes))

    return _primitive(emit, Vector(types.int8, vector.lanes), vector)


@intrinsic
def sign_bits(_: Any, vector: Any) -> Any:
    """An integer whose bit i is set where lane i of an integer vector is negative."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        negative = builder.icmp_signed("<", value, ir.Constant(value.type, None))
        return builder.zext(builder.bitcast(negative, ir.IntType(vector.lanes)), ir.IntType(64))

    return _primitive(emit, types.int64, vector)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        sums = []
        for part in _parts(context, builder, value, vector, vector):
            while (half := part.type.count // 2) > 0:
                low, high = (_shuffle(builder, part, part, range(i, i + half)) for i in (0, half))
                part = (builder.add if vector.is_integer else builder.fadd)(low, high)
            sums.append(builder.extract_element(part, ir.IntType(32)(0)))
        return cgutils.make_anonymous_struct(builder, sums) if vector.is_complex else sums[0]

    return _primitive(emit, vector.dtype, vector)


@intrinsic
def doubled(_: Any, vector: Any) -> Any:
    """Each lane twice: a0 a0 a1 a1 ..."""
    result = Vector(vector.dtype, 2 * vector.lanes)
    return _primitive(lambda _, builder, value: _interleave(builder, [value] * 2), result, vector)


@intrinsic
def transpose(_: Any, rows: Any) -> Any:
    """Swap the rows and lanes of a tuple of four complex vectors."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        vectors = [
            cgutils.unpack_tuple(builder, row) for row in cgutils.unpack_tuple(builder, value)
        ]
        planes = []
        for plane in zip(*vectors, strict=True):
            for _round in range(2):
                plane = tuple(
                    _shuffle(builder, plane[row], plane[row + 2], order)
                    for row in (0, 1)
                    for order in ((0, 4, 1, 5), (2, 6, 3, 7))
                )
            planes.append(plane)
        return cgutils.pack_array(
            builder, [_join(builder, *row) for row in zip(*planes, strict=True)]
        )

    return _primitive(emit, rows, rows)


@intrinsic
def make_complex(_: Any, real: Any, imaginary: Any) -> Any:
    """real + j·imaginary."""
    result = Vector(types.complex64, real.lanes)
    return _primitive(lambda _, builder, a, b: _join(builder, a, b), result, real, imaginary)


@intrinsic
def split(_: Any, vector: Any) -> Any:
    """(real, imaginary)."""
    result = types.UniTuple(Vector(types.float32, vector.lanes), 2)
    return _primitive(lambda _, builder, value: value, result, vector)


@intrinsic
def conjugate(_: Any, vector: Any) -> Any:
    """The complex conjugates."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        real, imaginary = cgutils.unpack_tuple(builder, value)
        return _join(builder, real, builder.fneg(imaginary))

    return _primitive(emit, vector, vector)


@intrinsic
def power(_: Any, vector: Any) -> Any:
    """The squared magnitudes of a complex vector."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        return builder.fadd(*(builder.fmul(x, x) for x in cgutils.unpack_tuple(builder, value)))

    return _primitive(emit, Vector(types.float32, vector.lanes), vector)
