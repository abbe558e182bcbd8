"""Packing of every dtype and memory layout, and the number of signatures that they compile."""

import numpy as np
import pytest
from scipy import sparse

from pgm_treeising import chow_liu
from pgm_treeising.core.counting import packing
from pgm_treeising.core.jit.kernel import IS_JIT_ENABLED

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", ">i4", "u4", "i8", "u8", "f2", "f4", "f8"]
VALUES = np.random.default_rng(0).random((140, 70)) < np.linspace(0.1, 0.9, 70)


def generate_layouts(values):
    for order in "CF":
        array = np.array(values, order=order)
        yield array
        yield np.array(values[::-1], order=order)[::-1]
        yield np.array(values[:, ::-1], order=order)[:, ::-1]
        yield np.array(np.tile(values, (2, 2)), order=order)[: len(values), : values.shape[1]]
        array.setflags(write=False)
        yield array
    if values.dtype.isnative and values.dtype != np.float16:
        matrix = sparse.csr_array(values)
        yield matrix
        matrix.indices = matrix.indices.astype(np.int64)
        matrix.indptr = matrix.indptr.astype(np.int64)
        yield matrix


def test_packing_of_any_dtype_and_layout_gives_the_same_scores_from_few_signatures():
    model = chow_liu(VALUES.astype(np.int8))
    expected = model.log_prob(VALUES.astype(object))
    for dtype in DTYPES:
        for table in generate_layouts(VALUES.astype(dtype)):
            np.testing.assert_array_equal(model.log_prob(table), expected)

    if not IS_JIT_ENABLED:
        pytest.skip("kernels have no signatures without the JIT")
    assert len(packing._pack_column_major.signatures) == 6
    assert len(packing._pack_row_major.signatures) == 6
    assert len(packing._pack_csr.signatures) == 3
