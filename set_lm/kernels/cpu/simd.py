"""A vector of 16 floats for numba kernels. LLVM maps it to whatever registers the processor has.

numba's own vectorizer does poorly on the short loops of attention. Arrays here have one dimension, and their indices
are not checked. A `uint16` array holds bfloat16.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS, _SHORTS = (ir.VectorType(element, LANES) for element in (_FLOAT, _INT, ir.IntType(16)))
_LANE_NUMBERS = _INTS(list(range(LANES)))


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _ints(value: int) -> Any:
    return _INTS([value] * LANES)


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, _INT(0)), empty, _ints(0))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors: a number stands for itself in every lane."""
    return [
        value if kind == _VECTOR else _broadcast(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *_vectors(context, builder, signature, values))


def _define_operator(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda left, right: _VECTOR if left == _VECTOR else None)
    for right in (VectorType, types.Number):
        lower_builtin(function, VectorType, right)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return _VECTOR(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _VECTOR(a, b, c), _lanewise(lambda builder, *abc: _call(builder, "llvm.fmuladd.v16f32", _FLOATS, *abc))


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger value in each lane. A NaN in `a` stays NaN."""
    return _VECTOR(a, b), _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return _VECTOR(size, sign), _lanewise(lambda builder, *both: _call(builder, "llvm.copysign.v16f32", _FLOATS, *both))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        for distance in (8, 4, 2, 1):
            partners = _INTS([number ^ distance for number in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, _INT(0))

    return types.float32(vector), _lanewise(emit)


@intrinsic
def _power_of_two(typing: Any, whole: Any) -> Any:
    def emit(builder: Any, exponents: Any) -> Any:
        bits = builder.shl(builder.add(builder.bitcast(exponents, _INTS), _ints(127)), _ints(23))
        return builder.bitcast(bits, _FLOATS)

    return _VECTOR(whole), _lanewise(emit)


@njit(inline="always")
def exp(x: Any) -> Any:
    """e ** x for x <= 0, to float32 precision. x is clamped at -60, since denormal numbers slow later products."""
    x = maximum(x, -60.0)
    shifted = fma(x, 1.4426950408889634, 12582912.0)  # adding 1.5 * 2**23 leaves the nearest integer in the low bits
    whole = shifted - 12582912.0
    rest = fma(whole, 2.12194440e-4, fma(whole, -0.693359375, x))  # x - whole * log 2, in two steps for precision
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    return fma(fma(fma(series, rest, 0.5), rest, 1.0), rest, 1.0) * _power_of_two(shifted)


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    return types.float32(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def _kept(typing: Any, counter: Any, threshold: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter, threshold, value = (_broadcast(builder, value) for value in values)
        bits = builder.add(counter, _LANE_NUMBERS)
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's constants
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _ints(shift))), _ints(multiplier))
        return builder.select(builder.icmp_unsigned(">=", bits, threshold), value, _FLOATS(None))

    return _VECTOR(types.uint32, types.uint32, types.float32), emit


@njit(inline="always")
def dropout_factors(counter: int, rate: float) -> Any:
    """0 or 1 / (1 - rate) in each lane. It is a hash of `counter` and the lane, so the backward pass can repeat it."""
    return _kept(counter, int(rate * 4294967295), 1 / (1 - rate))


def _access(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address of `array[index]`, the vector type stored there, and the mask of the first `count` lanes."""
    stored = _FLOATS if signature.args[0].dtype == types.float32 else _SHORTS
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    address = builder.bitcast(builder.gep(data, [values[1]]), stored.as_pointer())
    return address, stored, builder.icmp_signed("<", _LANE_NUMBERS, _broadcast(builder, values[2]))


def _suffix(stored: Any) -> str:
    return "v16f32.p0" if stored == _FLOATS else "v16i16.p0"


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` values from `array[index:]`; the other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, stored, mask = _access(context, builder, signature, values)
        loaded = _call(builder, f"llvm.masked.load.{_suffix(stored)}", stored, address, _INT(2), mask, stored(None))
        if stored == _FLOATS:
            return loaded
        return builder.bitcast(builder.shl(builder.zext(loaded, _INTS), _ints(16)), _FLOATS)

    return _VECTOR(array, types.intp, types.int32), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes to `array[index:]`. LLVM 22 miscompiles a constant count of 1 for bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, stored, mask = _access(context, builder, signature, values)
        vector = values[3]
        if stored == _SHORTS:
            bits = builder.bitcast(vector, _INTS)
            half_to_even = builder.add(builder.and_(builder.lshr(bits, _ints(16)), _ints(1)), _ints(0x7FFF))
            vector = builder.trunc(builder.lshr(builder.add(bits, half_to_even), _ints(16)), _SHORTS)
        _call(builder, f"llvm.masked.store.{_suffix(stored)}", ir.VoidType(), vector, address, _INT(2), mask)

    return types.void(array, types.intp, types.int32, vector), emit


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` without numba's test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), emit


@njit(cache=True, inline="always")
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@njit(cache=True)
def scratch(count: int, size: int) -> np.ndarray:
    """`count` buffers that start on cache lines; `size` is a multiple of `LANES`."""
    memory = np.zeros(count * size + LANES, np.float32)
    skip = np.int64(-memory.ctypes.data % 64 // 4)
    return memory[skip : skip + count * size].reshape(count, size)
