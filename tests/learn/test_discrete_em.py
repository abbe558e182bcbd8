"""The multi-state E-step and EM, against enumeration."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_treeising.core.forest import build_forest_from_parents
from pgm_treeising.learn.discrete.em import (
    CodedRows,
    compute_expected_pair_counts,
    fit_conditional_tables,
)
from pgm_treeising.parallel import ParallelExecutor

CARDINALITIES = [3, 2, 4, 2, 3, 2]
ASSIGNMENTS = np.array(list(product(*map(range, CARDINALITIES))))
PARENTS = [[-1, 0, 1, 2, 3, 4], [2, 2, -1, 2, 2, 2], [3, 0, 0, -1, 3, 4], [-1, 0, 0, -1, 3, -1]]
EXECUTOR = ParallelExecutor(1, False)


def generate_rows(rng):
    codes = ASSIGNMENTS[rng.integers(len(ASSIGNMENTS), size=200)].T
    codes[rng.random(codes.shape) < 0.5] = -1
    return CodedRows(CARDINALITIES, codes, rng.uniform(0.5, 2, 200))


def enumerate_expected_counts(rows, parents, tables):
    joint = np.ones(len(ASSIGNMENTS))
    for v, parent in enumerate(parents):
        joint *= tables[v][0 if parent < 0 else ASSIGNMENTS[:, parent], ASSIGNMENTS[:, v]]
    codes = rows.codes.T[:, None]
    posteriors = joint * ((codes == ASSIGNMENTS) | (codes < 0)).all(axis=2)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    return (rows.weights @ posteriors).reshape(CARDINALITIES)


@pytest.mark.parametrize("parents", PARENTS)
def test_compute_expected_pair_counts_matches_enumeration(parents):
    rng = np.random.default_rng(0)
    rows = generate_rows(rng)
    tables = [
        rng.dirichlet(np.ones(cardinality), 1 if parent < 0 else CARDINALITIES[parent])
        for cardinality, parent in zip(CARDINALITIES, parents)
    ]
    forest = build_forest_from_parents(np.array(parents))
    actual = compute_expected_pair_counts(rows, forest, tables, EXECUTOR)
    expected = enumerate_expected_counts(rows, parents, tables)
    states = np.split(np.arange(sum(CARDINALITIES)), np.cumsum(CARDINALITIES))
    for u, v in combinations(range(6), 2):
        expected_table = np.einsum(expected, range(6), [u, v])
        assert_allclose(actual[np.ix_(states[u], states[v])], expected_table)
        assert_allclose(actual[np.ix_(states[v], states[u])], expected_table.T)


@pytest.mark.parametrize("parents", PARENTS)
def test_fit_conditional_tables_returns_fixed_point_of_enumerated_em(parents):
    rows = generate_rows(np.random.default_rng(0))
    forest = build_forest_from_parents(np.array(parents))
    tables = fit_conditional_tables(rows, forest, 0.0, EXECUTOR)
    expected = enumerate_expected_counts(rows, parents, tables)
    for v, parent in enumerate(parents):
        counts = np.einsum(expected, range(6), [v] if parent < 0 else [parent, v])
        assert_allclose(tables[v].squeeze(), counts / counts.sum(axis=-1, keepdims=True), atol=1e-3)
