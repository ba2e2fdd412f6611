"""Arithmetic on many numbers at once, in the processor's vector registers, for use in compiled functions.

numba keeps no array in registers and has no vector exponential, and a kernel's inner loop needs both. LLVM
splits these operations to fit whatever registers the processor has.

`exp` reduces its argument as in Cody and Waite, "Software Manual for the Elementary Functions" (1980), and then
evaluates a polynomial by Horner's rule.
"""

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from svm_qp.runtime.jit import JIT_ENABLED, compiled_as_written

WIDTH = 32
NARROW = 16 if binding.get_host_cpu_features().get("avx512f") else 8
"""Two registers' worth, for a loop that keeps several sums. With more, they would not all stay in registers."""


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _operands(builder: Any, values: Any) -> list[Any]:
    """The first is lanes. A float64 stands for the same number in every lane."""
    vector = values[0].type
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
    vectors = []
    for value in values:
        if value.type != vector:
            first = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, zeros)
        vectors.append(value)
    return vectors


def _address(context: Any, builder: Any, signature: Any, values: Any, pointer: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), pointer)


def _loader(width: int) -> Any:
    """The function that gives array.flat[offset : offset + width], of a contiguous float64 array."""
    if not JIT_ENABLED:
        return lambda array, offset: array.reshape(-1)[offset : offset + width].copy()
    lanes = _Lanes(width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes.vector.as_pointer()), align=8)

    return intrinsic(lambda typing, array, offset: (lanes(array, types.int64), emit))


load, load_narrow = _loader(WIDTH), _loader(NARROW)


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes.vector.as_pointer()), align=8)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring array.flat[offset] into the processor's cache. It is only a hint, so any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, cgutils.voidptr_t)
        for_reading, every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, every_level, as_data])

    return types.void(array, types.int64), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(a.vector, [a.vector] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{a.vector.count}f64")
        return builder.call(function, _operands(builder, values))

    return a(a, b, c), emit


@intrinsic
def _at_least(typing: Any, lanes: Any, floor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, floor = _operands(builder, values)
        return builder.select(builder.fcmp_ordered(">", floor, lanes), floor, lanes)

    return lanes(lanes, floor), emit


@intrinsic
def _scaled(typing: Any, lanes: Any, power: Any) -> Any:
    """lanes times the power of two whose biased exponent is in the last bits of `power`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), lanes.vector.count)
        bits = builder.shl(builder.bitcast(values[1], integers), ir.Constant(integers, [52] * integers.count))
        return builder.fmul(values[0], builder.bitcast(bits, lanes.vector))

    return lanes(lanes, power), emit


@compiled_as_written
def aligned_zeros(count: int) -> Any:
    """Zeros that start a line of the processor's cache, where lanes are quickest to load."""
    room = np.zeros(count + 8)
    return room[(-np.int64(room.ctypes.data) % 64) // 8 :][:count]


def _series() -> tuple[float, ...]:
    """Taylor's series of exp, shortened to degree 11 by Chebyshev economisation on |f| <= log(2) / 2."""
    radius = math.log(2) / 2
    series = np.array([1 / math.factorial(k) for k in range(16)])
    for degree in range(15, 11, -1):
        chebyshev = np.polynomial.chebyshev.cheb2poly([0] * degree + [1]) / radius ** np.arange(degree + 1)
        series = (series - series[degree] / chebyshev[degree] * chebyshev)[:degree]
    return tuple(series[::-1].tolist())


_SERIES = _series()
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding this rounds to a whole number, and leaves it biased in the last bits
_LOG2_HIGH = round(math.log(2) * 2**32) / 2**32
_LOG2_LOW = (math.log(2) - _LOG2_HIGH) + 2.3190468138462996e-17  # the last term is what float64 loses of log 2


@njit(inline="always")
def exp(x: Any) -> Any:
    """e^x = 2^k e^f for x <= 1, to within an ulp. What would be subnormal is 0."""
    x = _at_least(x, -709.0)
    power = multiply_add(x, 1 / math.log(2), _ROUNDER)
    k = multiply_add(power, 1.0, -_ROUNDER)
    f = multiply_add(k, -_LOG2_LOW, multiply_add(k, -_LOG2_HIGH, x))
    value = multiply_add(f, _SERIES[0], _SERIES[1])
    for term in range(2, len(_SERIES)):
        value = multiply_add(value, f, _SERIES[term])
    return _scaled(value, power)


if not JIT_ENABLED:  # intrinsics exist only in compiled code, so NumPy arrays stand in for the lanes

    def _store(array: Any, offset: int, lanes: Any) -> None:
        array.reshape(-1)[offset : offset + len(lanes)] = lanes

    def _multiply_add(a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def _prefetch(array: Any, offset: int) -> None:
        pass

    store, prefetch, multiply_add, exp = _store, _prefetch, _multiply_add, np.exp
