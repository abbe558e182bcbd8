"""The values from which the states of numeric columns are inferred."""

import numpy as np
import pytest
from scipy import sparse

from pgm_treeising.data.numeric_values import find_dense_values, find_sparse_values


@pytest.mark.parametrize("row_count", [0, 1, 64, 65, 3000])
@pytest.mark.parametrize("rare_row", [slice(1), slice(-1, None)])
def test_find_values_with_one_rare_value_returns_the_distinct_values(row_count, rare_row):
    common_values = [0, 1, 2, 0, np.nan, np.nan, np.nan, -1, 0, 3]
    rare_values = [1, 0, 2, 0, np.nan, 0, 5, np.nan, -4, 7]
    values = np.tile(common_values, (row_count, 1))
    values[rare_row] = rare_values
    expected = [tuple(np.unique(column[~np.isnan(column)])) for column in values.T]

    matrix = sparse.csr_array(values)
    sparse_counts = find_sparse_values(matrix.indptr, matrix.indices, matrix.data, values.shape[1])
    assert [counts.values for counts in sparse_counts] == expected
    assert [counts.values for counts in find_dense_values(values.T)] == expected
