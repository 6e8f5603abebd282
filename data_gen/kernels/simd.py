"""Sixteen float32 values in one register, for Numba.

For products of matrices of about 16×16, BLAS spends longer on the call than on the product, and
LLVM does not vectorise so short a loop. Where registers are narrower, LLVM uses several.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FAST = ("fast",)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Vector) -> None:
        super().__init__(manager, lanes, _VECTOR)


_TYPE = _Vector()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def zeros(_typing: Any) -> Any:
    return _TYPE(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """matrix[row, column : column + WIDTH], with no check of the bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _TYPE(matrix, types.intp, types.intp), generate


@intrinsic
def store(_typing: Any, matrix: Any, _row: Any, _column: Any, _values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _TYPE), generate


@intrinsic
def add_scaled(_typing: Any, _total: Any, _factor: Any, _values: Any) -> Any:
    """total + factor·values, for one number as the factor."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        first = builder.insert_element(ir.Constant(_VECTOR, None), factor, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
        factors = builder.shuffle_vector(first, first, everywhere)
        return builder.fadd(total, builder.fmul(factors, values, flags=_FAST), flags=_FAST)

    return _TYPE(_TYPE, types.float32, _TYPE), generate


@intrinsic
def dot(_typing: Any, _a: Any, _b: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        total = cgutils.get_or_insert_function(builder.module, kind, name)
        products = builder.fmul(*arguments, flags=_FAST)
        return builder.call(total, [ir.FloatType()(0), products], fastmath=_FAST)

    return types.float32(_TYPE, _TYPE), generate
