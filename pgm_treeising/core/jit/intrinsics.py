"""Processor instructions that numba does not expose, written as portable LLVM IR.

Each intrinsic receives numba's typing context and the argument types, and returns a signature and
a code generator. Kernels call it without the typing context.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .kernel import IS_JIT_ENABLED

LANE_COUNT = 16  # the number of floats that `combine_rows` treats as one vector

_WORD_BITS = 64
_FLOAT_ALIGNMENT = 8  # in bytes; a row need not be aligned to the vector size
# The arguments of llvm.prefetch.
_PREFETCH_FOR_READ = 0
_PREFETCH_MAX_LOCALITY = 3
_PREFETCH_DATA_CACHE = 1


def _define_intrinsic(python_implementation: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return numba's decorator, or one that substitutes the Python version if the JIT is off."""
    return extending.intrinsic if IS_JIT_ENABLED else lambda _: python_implementation


def _compare_to_bits_in_python(
    a: np.ndarray, i: int, j: int, b: np.ndarray, k: int, m: int
) -> np.uint64:
    is_equal = a[i, j : j + _WORD_BITS] == b[k, m : m + _WORD_BITS]
    return np.packbits(is_equal, bitorder="little").view(np.uint64)[0]


def _combine_rows_in_python(a: np.ndarray, i: int, terms: Sequence[tuple[float, int]]) -> None:
    a[i] = sum(weight * a[j] for weight, j in terms)


@_define_intrinsic(lambda word: int(word).bit_count())
def count_set_bits(_typing_context: Any, word: Any) -> Any:
    """Return the number of set bits in a 64-bit ``word``."""

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(*arguments)

    return types.int64(types.uint64), generate_code


@_define_intrinsic(lambda a, i, j: None)
def prefetch(_typing_context: Any, a: Any, i: Any, j: Any) -> Any:
    """Start to load ``a[i, j]`` into the cache. As a hint, the index may be out of bounds."""

    def generate_code(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        array, *indices = arguments
        element_pointer = _get_vector_pointer(context, builder, a, array, indices, width=1)
        address = builder.bitcast(element_pointer, cgutils.voidptr_t)
        options = (_PREFETCH_FOR_READ, _PREFETCH_MAX_LOCALITY, _PREFETCH_DATA_CACHE)
        operands = [address, *map(ir.IntType(32), options)]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, operands)

    return types.void(a, types.intp, types.intp), generate_code


@_define_intrinsic(_compare_to_bits_in_python)
def compare_to_bits(_typing_context: Any, a: Any, i: Any, j: Any, b: Any, k: Any, m: Any) -> Any:
    """Return the 64-bit word whose bit t is set if ``a[i, j + t] == b[k, m + t]``.

    The arrays must have the same dtype and contiguous rows. Bounds are not checked.
    """

    def generate_code(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        def load_vector(array_type: types.Array, array: ir.Value, *indices: ir.Value) -> ir.Value:
            vector_pointer = _get_vector_pointer(
                context, builder, array_type, array, indices, width=_WORD_BITS
            )
            vector = builder.load(vector_pointer, align=1)
            if isinstance(array_type.dtype, types.Boolean):  # every nonzero byte is true
                return builder.icmp_unsigned("!=", vector, vector.type(None))
            return vector

        left = load_vector(a, *arguments[:3])
        right = load_vector(b, *arguments[3:])
        is_float = isinstance(a.dtype, types.Float)
        compare = builder.fcmp_ordered if is_float else builder.icmp_unsigned
        return builder.bitcast(compare("==", left, right), ir.IntType(_WORD_BITS))

    return types.uint64(a, types.intp, types.intp, b, types.intp, types.intp), generate_code


@_define_intrinsic(_combine_rows_in_python)
def combine_rows(_typing_context: Any, a: Any, i: Any, terms: Any) -> Any:
    """Set ``a[i] = Σ weight · a[j]`` over the (weight, j) in ``terms``.

    The rows of ``a`` have ``LANE_COUNT`` floats. An equivalent loop is compiled to scalar code,
    because the rows might alias.
    """

    def generate_code(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        array, target_row, term_tuple = arguments

        def get_row_pointer(row: ir.Value) -> ir.Value:
            indices = (row, row.type(0))
            return _get_vector_pointer(context, builder, a, array, indices, width=LANE_COUNT)

        total = None
        for term in cgutils.unpack_tuple(builder, term_tuple):
            weight, row = cgutils.unpack_tuple(builder, term)
            values = builder.load(get_row_pointer(row), align=_FLOAT_ALIGNMENT)
            weights = values  # any vector of this type, since every lane is replaced
            for lane in range(LANE_COUNT):
                weights = builder.insert_element(weights, weight, row.type(lane))
            product = builder.fmul(weights, values)
            total = product if total is None else builder.fadd(total, product)
        builder.store(total, get_row_pointer(target_row), align=_FLOAT_ALIGNMENT)

    term_type = types.Tuple([types.float64, types.intp])
    return types.void(a, types.intp, types.UniTuple(term_type, len(terms))), generate_code


def _get_vector_pointer(
    context: Any,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    indices: Sequence[ir.Value],
    *,
    width: int,
) -> ir.Value:
    """Return a pointer to the vector of ``width`` elements that starts at ``array[indices]``."""
    array_struct = context.make_array(array_type)(context, builder, array)
    element_pointer = cgutils.get_item_pointer(context, builder, array_type, array_struct, indices)
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.bitcast(element_pointer, vector_type.as_pointer())
