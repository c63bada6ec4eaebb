"""Short vectors that stay in registers, for Numba kernels.

LLVM will not keep an array in registers across a loop, and checks for overlap before each short one.
``Lanes`` is an LLVM vector instead, which it maps to whatever SIMD the CPU has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument


class Lanes(types.Type):
    """Numba's type for a SIMD vector of ``count`` numbers."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, vector_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    start = builder.mul(row, row.type(vector_type.count))
    return builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())


def width_of(count: int) -> np.ndarray:
    """Carries ``count`` in its type, so that a kernel is compiled for each."""
    return np.empty(0, f"S{count}")


@intrinsic
def zeros(typing: Any, like: Any, width: Any) -> Any:
    """Lanes of the element type of ``like``, and of a ``width_of``."""
    lanes = Lanes(like.dtype, width.dtype.count)
    return lanes(like, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(typing: Any, array: Any, row: Any, like: Lanes) -> Any:
    """One row of a contiguous array, taken as rows as long as ``like``. The row is not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        return builder.load(address, align=1)

    return like(array, types.intp, like), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Lanes) -> Any:
    """Write a vector to a row of the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def add_scaled(typing: Any, total: Lanes, scale: Any, lanes: Lanes) -> Any:
    """``total + scale * lanes``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, factor, vector = arguments
        first = builder.insert_element(vector.type(None), factor, cgutils.int32_t(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.count)(None))
        return builder.fadd(start, builder.fmul(factors, vector, flags=["contract"]), flags=["contract"])

    return lanes(lanes, lanes.dtype, lanes), generate


@intrinsic
def dot(typing: Any, first: Lanes, second: Lanes) -> Any:
    """The sum of the two vectors' products."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products = builder.fmul(*arguments, flags=["contract"])
        element = products.type.element
        name = f"llvm.vector.reduce.fadd.v{first.count}{element.intrinsic_name}"
        add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(element, [element, products.type]), name
        )
        return builder.call(add, [element(-0.0), products], fastmath=["reassoc", "contract"])

    return first.dtype(first, second), generate
