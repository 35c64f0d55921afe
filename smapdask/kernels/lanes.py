"""Vectors of 32 lanes of int16 or of bytes, for loops that LLVM does not vectorise well by itself.

They are plain LLVM vectors, which it splits to fit any processor. `load` and `store` take a flat
index into a C-contiguous array, and check nothing. Where a number meets lanes, it fills them.
Masks are -1 for true and 0 for false. `bits` packs one into an integer, for `where`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

LANES = 32
_FEATURES = vars(config)["CPU_FEATURES"]
HAS_AVX512 = "+avx512bw" in (get_host_cpu_features() if _FEATURES is None else _FEATURES)
REGISTER = LANES if HAS_AVX512 else LANES // 2  # for loops that would run out of registers
# For annotations: they exist only inside kernels.
Lanes = Any
Address = Any
Build = Callable[..., Any]  # (LLVM's builder, the operands' vectors) -> a vector
_intrinsic: Callable[[Any], Any] = intrinsic  # its first argument is numba's own


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.int16) -> np.ndarray:
    """A load that straddles two cache lines costs double."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def doubled(weights: np.ndarray, dtype: DTypeLike = np.int16) -> np.ndarray:
    """For `spread`: each rounded to 16 bits, and stored twice."""
    return np.rint(weights).astype(dtype).repeat(2, axis=-1).view(np.int32)


def _vector(bits: int, count: int = LANES) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


class _LanesType(types.Type):
    def __init__(self, element: Any, count: int = LANES) -> None:
        self.element, self.count = element, count
        self.vector = _vector(element.bitwidth, count)
        super().__init__(f"lanes({count} {element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


_WORDS, _BYTES = _LanesType(types.int16), _LanesType(types.int8)


def _repeated(builder: Any, value: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_vector(32, count), None))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    (kind, index_kind), (start, index) = signature.args[:2], arguments[:2]
    if isinstance(kind, types.Array):
        start = context.make_array(kind)(context, builder, start).data
    index = context.cast(builder, index, index_kind, types.intp)
    return builder.bitcast(builder.gep(start, [index]), pointee.as_pointer())


@_intrinsic
def onwards(typing: Any, array: Any, index: Any) -> Any:
    """The array from a flat index on, as a bare `Address`. A slice takes many times as long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pointer(context, builder, signature, arguments, context.get_data_type(array.dtype))

    return types.CPointer(array.dtype)(array, index), generate


def _resized(builder: Any, lanes: Any, vector: Any, widen: Any) -> Any:
    if (count := vector.count) < lanes.type.count:
        lanes = builder.shuffle_vector(lanes, lanes, _vector(32, count)(list(range(count))))
    have, want = lanes.type.element.width, vector.element.width
    return lanes if have == want else (widen if have < want else builder.trunc)(lanes, vector)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _loading(count: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = signature.return_type.vector
        return builder.load(_pointer(context, builder, signature, arguments, vector), align=1)

    def typed(typing: Any, array: Any, index: Any) -> Any:
        element = types.int8 if array.dtype.bitwidth == 8 else types.int16
        return _LanesType(element, count)(array, index), generate

    return intrinsic(typed)


load, load_register = _loading(LANES), _loading(REGISTER)


@_intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Words are cut to fit an array of bytes, and bytes are widened without a sign."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _vector(array.dtype.bitwidth, lanes.count)
        pointer = _pointer(context, builder, signature, arguments, vector)
        builder.store(_resized(builder, arguments[2], vector, builder.zext), pointer, align=1)

    return types.void(array, index, lanes), generate


@_intrinsic
def spread(typing: Any, array: Any, index: Any) -> Any:
    """One of the `doubled` weights in all lanes. From 32 bits that is a load and no more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = builder.load(_pointer(context, builder, signature, arguments, ir.IntType(32)))
        pair.set_metadata("invariant.load", builder.module.add_metadata([]))  # it may leave loops
        return builder.bitcast(_repeated(builder, pair, LANES // 2), _WORDS.vector)

    return _WORDS(array, index), generate


def _kind(first: Any, second: Any) -> Any:
    given = [each for each in (first, second) if isinstance(each, _LanesType)] or [_WORDS]
    return _LanesType(max(each.element for each in given), min(each.count for each in given))


def _generator(build: Build) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = signature.return_type
        operands = (
            _resized(builder, value, kind.vector, builder.sext)
            if isinstance(given, _LanesType)
            else _repeated(builder, context.cast(builder, value, given, kind.element), kind.count)
            for given, value in zip(signature.args, arguments, strict=True)
        )
        return build(builder, *operands)

    return generate


def _lanewise(build: Build) -> Any:
    """Where bytes meet words, they are widened with their sign."""
    return intrinsic(lambda typing, a, b: (_kind(a, b)(a, b), _generator(build)))


def _upper_half(builder: Any, first: Any, second: Any, widen: Any) -> Any:
    wide = _vector(32, first.type.count)
    product = builder.mul(widen(first, wide), widen(second, wide))
    half = builder.trunc(builder.lshr(product, wide([16] * wide.count)), first.type)
    # Without a fence, which only floats have, LLVM would keep a chain of these in 32 bits.
    floats = builder.bitcast(half, ir.VectorType(ir.FloatType(), wide.count // 2))
    name = f"llvm.arithmetic.fence.v{wide.count // 2}f32"
    return builder.bitcast(_call(builder, name, floats.type, floats), first.type)


def _quotient(builder: Any, first: Any, second: Any) -> Any:
    floats = ir.VectorType(ir.FloatType(), LANES)
    top, bottom = (builder.uitofp(each, floats) for each in (first, second))
    ratio = builder.fdiv(builder.fmul(top, floats([65536.0] * LANES)), bottom)
    return builder.trunc(builder.fptosi(ratio, _vector(32)), first.type)


def _of_llvm(name: str) -> Any:
    def build(builder: Any, first: Any, second: Any) -> Any:
        return _call(
            builder, f"llvm.{name}.v{LANES}{first.type.element}", first.type, first, second
        )

    return _lanewise(build)


def _comparing(symbol: str) -> Any:
    return _lanewise(lambda builder, a, b: builder.sext(builder.icmp_signed(symbol, a, b), a.type))


# a b / 65536 rounded down, signed and unsigned; and unsigned 65536 a / b
high = _lanewise(lambda builder, a, b: _upper_half(builder, a, b, builder.sext))
high_unsigned = _lanewise(lambda builder, a, b: _upper_half(builder, a, b, builder.zext))
quotient = _lanewise(_quotient)
least, most, saturated_sum = _of_llvm("smin"), _of_llvm("smax"), _of_llvm("sadd.sat")
equal, unequal, below = _comparing("=="), _comparing("!="), _comparing("<")


@_intrinsic
def filled(typing: Any, number: Any) -> Any:
    return _WORDS(number), _generator(lambda builder, lanes: lanes)


def _pair_sums(builder: Any, first: Any, second: Any) -> Any:
    halves = (_vector(32)(list(range(odd, 2 * LANES, 2))) for odd in (0, 1))
    return builder.add(*(builder.shuffle_vector(first, second, half) for half in halves))


pair_sums = _lanewise(_pair_sums)  # of neighbours, in the 64 lanes of two vectors


@_intrinsic
def bits(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        signs = builder.icmp_signed("<", arguments[0], mask.vector(None))
        return builder.bitcast(signs, ir.IntType(LANES))

    return types.uint32(mask), generate


@_intrinsic
def where(typing: Any, chosen: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.bitcast(arguments[0], _vector(1)), *arguments[1:])

    return first(types.uint32, first, second), generate


@_intrinsic
def picked(typing: Any, first: Any, index: Any, second: Any) -> Any:
    """From the 64 lanes of `first` and `second`, by the lowest six bits. Only if HAS_AVX512."""
    name = "llvm.x86.avx512.vpermi2var.hi.512"
    generate = _generator(lambda builder, *lanes: _call(builder, name, _WORDS.vector, *lanes))
    return _WORDS(first, index, second), generate


@_intrinsic
def rescaled(typing: Any, words: Any, offset: Any, slope: Any) -> Any:
    """offset + slope * words in float32, rounded towards 0 and kept within int16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), LANES)
        shift, factor = (_repeated(builder, each) for each in arguments[1:])
        value = builder.fadd(shift, builder.fmul(factor, builder.uitofp(arguments[0], floats)))
        for symbol, limit in ((">", floats([-32767.0] * LANES)), ("<", floats([32767.0] * LANES))):
            value = builder.select(builder.fcmp_ordered(symbol, value, limit), value, limit)
        return builder.trunc(builder.fptosi(value, _vector(32)), _WORDS.vector)

    return _WORDS(words, types.float32, types.float32), generate


def _define(symbol: Any, instruction: str) -> None:
    def result(a: Any, b: Any) -> Any:
        return _kind(a, b) if isinstance(a, _LanesType) or isinstance(b, _LanesType) else None

    type_callable(symbol)(lambda typing: result)
    generate = _generator(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for kinds in ((_LanesType, types.Any), (types.Integer, _LanesType)):
        lower_builtin(symbol, *kinds)(generate)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.rshift, "ashr")
