from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from examples import generate_case_tuples, generate_pairs_on_one_tree
from pgm_treeising import TreeIsing, kl_divergence
from pgm_treeising.core.distance import bounds
from pgm_treeising.core.distance.divergence import convert_to_common_forest
from pgm_treeising.core.inference.paths import marginalize_with_ancestors
from pgm_treeising.parallel import ParallelExecutor


@given(generate_case_tuples(2) | generate_pairs_on_one_tree(), st.integers(1, 5))
def test_compute_upper_bound_on_any_trees_lies_between_exact_distance_and_one(cases, k):
    case_a, case_b = cases
    exact_distance = oracle.compute_local_tv(case_a.joint, case_b.joint, k)
    actual = bounds.compute_upper_bound(
        case_a.model._tree, case_b.model._tree, k, ParallelExecutor()
    )
    assert exact_distance - 1e-12 <= actual <= 1


@given(generate_pairs_on_one_tree(), st.integers(1, 4))
def test_compute_max_subtree_kl_on_common_tree_matches_enumeration(cases, k):
    case_a, case_b = cases
    tree_a, tree_b = convert_to_common_forest(case_a.model._tree, case_b.model._tree)
    variable_count = case_a.joint.ndim
    divergences = []
    for subset in combinations(range(variable_count), min(k, variable_count)):
        _, subtree_variables = marginalize_with_ancestors(tree_a, np.array(subset))
        marginal_a = oracle.marginalize(case_a.joint, subtree_variables)
        marginal_b = oracle.marginalize(case_b.joint, subtree_variables)
        divergences.append(oracle.compute_kl(marginal_a, marginal_b))
    actual = bounds.compute_max_subtree_kl(tree_a, tree_b, k)
    assert actual == pytest.approx(max(divergences), rel=1e-6, abs=1e-12)


def test_compute_max_subtree_kl_with_negligible_couplings_includes_mixed_paths():
    edges = [(0, 1), (1, 2), (2, 3), (0, 4), (4, 5), (5, 6)]
    couplings = dict(zip(edges, 1e-9 * np.random.default_rng(0).random(len(edges))))
    model_a = TreeIsing(couplings, fields={3: 0.5, 6: 0.8, 0: 0.1})
    model_b = TreeIsing(couplings, fields={3: -0.5, 6: 0.1, 0: 0.3})
    actual = bounds.compute_max_subtree_kl(model_a._tree, model_b._tree, k=2)
    assert actual == pytest.approx(kl_divergence(model_a, model_b))
