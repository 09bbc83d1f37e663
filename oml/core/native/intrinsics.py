"""The operations of `oml.core.native.simd`, in LLVM's terms. Importing this loads Numba."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from oml.core.native.simd import LANES, STRIP

_FEATURES = getattr(numba.config, "CPU_FEATURES", None)
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
_TILE = 32 if "+avx512f" in _FEATURES else 8

intrinsic: Callable[[Any], Any] = numba.extending.intrinsic


class Vector(types.Type):
    """The Numba type of `width` float64 values that are held in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, kind: Any, arguments: Any) -> Any:
    array = context.make_array(kind)(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])


def _loader(vector: Vector) -> Any:
    @intrinsic
    def load(_: Any, array: Any, i: Any, j: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            address = _address(context, builder, array, arguments)
            stored = ir.VectorType(context.get_data_type(array.dtype), vector.width)
            found = builder.load(builder.bitcast(address, stored.as_pointer()), align=4)
            return found if stored == vector.llvm else builder.fpext(found, vector.llvm)

        return vector(array, types.intp, types.intp), build

    return load


load, load_tile, load_strip = (_loader(Vector(width)) for width in (LANES, _TILE, STRIP))


@intrinsic
def tile(_: Any) -> Any:
    return types.intp(), lambda context, *_: context.get_constant(types.intp, _TILE)


@intrinsic
def zeros(_: Any) -> Any:
    vector = Vector(LANES)
    return vector(), lambda *_: vector.llvm([0.0] * LANES)


@intrinsic
def item(_: Any, array: Any, i: Any, j: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments))

    return types.float64(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, i: Any, j: Any, vector: Vector) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments)
        builder.store(arguments[3], builder.bitcast(address, vector.llvm.as_pointer()), align=8)

    return types.void(array, types.intp, types.intp, vector), build


@intrinsic
def fma(_: Any, a: Any, b: Vector, c: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        name = f"llvm.fmuladd.v{b.width}f64"
        function = ir.FunctionType(b.llvm, [b.llvm] * 3)
        operands = [_spread(builder, value, b) for value in arguments]
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function, name), operands
        )

    return b(a, b, c), build


@intrinsic
def total(_: Any, vector: Vector) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            low = builder.shuffle_vector(value, value, _lanes(range(half)))
            high = builder.shuffle_vector(value, value, _lanes(range(half, 2 * half)))
            value = builder.fadd(low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(vector), build


@intrinsic
def transpose(_: Any, target: Any, i: Any, j: Any, source: Any, k: Any, m: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def rows(kind: Any, array: Any, top: Any, left: Any) -> Any:
            for row in range(LANES):
                place = array, builder.add(top, top.type(row)), left
                address = _address(context, builder, kind, place)
                yield builder.bitcast(address, Vector(LANES).llvm.as_pointer())

        square = [builder.load(row, align=8) for row in rows(source, *arguments[3:])]
        evens, odds = (_lanes(range(start, 2 * LANES, 2)) for start in (0, 1))
        for _ in range(LANES.bit_length() - 1):  # each round rotates an entry's index by one bit
            pairs = list(zip(square[::2], square[1::2], strict=True))
            square = [builder.shuffle_vector(*two, part) for part in (evens, odds) for two in pairs]
        for value, row in zip(square, rows(target, *arguments[:3]), strict=True):
            builder.store(value, row, align=8)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), build


def _lanes(indices: Any) -> Any:
    return ir.VectorType(ir.IntType(32), len(indices))(list(indices))


def _spread(builder: Any, value: Any, vector: Vector) -> Any:
    if value.type == vector.llvm:
        return value
    first = builder.insert_element(vector.llvm(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _lanes([0] * vector.width))
