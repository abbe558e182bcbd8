"""A function that reads some columns infers the states that `chow_liu` infers from all."""

import numpy as np
import pandas as pd
import pytest

from pgm_treeising import PairCounts, marginal_tv, moment_match, prediction_tree

TREE = [("x", "sex")]


def fit_in_chunks(table, tree):
    chunks = [PairCounts(table[start : start + 1], tree=tree) for start in range(len(table))]
    return moment_match(sum(chunks), tree)


any_learner = pytest.mark.parametrize(
    "learn", [moment_match, fit_in_chunks, lambda table, tree: prediction_tree(table, tree=tree)]
)


def build_table(column, other_column):
    table = pd.DataFrame({"x": column, "sex": list("FMMF"), "other": other_column})
    return table.assign(id=list("abcd"), tags=[[], [1], [], []])


@any_learner
def test_subtree_gives_constant_the_pair_of_other_columns(learn):
    assert learn(build_table(1, [1, 2, 2, 1]), TREE).states["x"] == (1, 2)


@any_learner
def test_subtree_ignores_first_values_of_non_binary_column(learn):
    assert learn(build_table(1, [1, 2, 3, 4]), TREE).states["x"] == (0, 1)


@any_learner
def test_subtree_rejects_missing_code(learn):
    with pytest.raises(ValueError, match="'x' holds .* of which 9"):
        learn(build_table([0, 0, 9, 0], [0, 1, 1, 0]), TREE)


@any_learner
def test_subtree_ignores_missing_code_in_other_column(learn):
    assert learn(build_table([0, 1, 1, 0], [0, 0, 9, 0]), TREE).states["x"] == (0, 1)


def test_marginal_tv_rejects_missing_code_beside_column_of_one_table():
    table = pd.DataFrame({"x": np.repeat([0, 9], 2), "other": [0, 1] * 2})
    with pytest.raises(ValueError, match="'x' holds .* of which 9"):
        marginal_tv(table[["x"]], table, ["x"])
