from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from pgm_treeising.core.estimation.spanning_tree import find_maximum_weight_forest


@pytest.mark.parametrize("forbidden_count", [0, 5, 24])
@pytest.mark.parametrize("seed", range(5))
def test_find_maximum_weight_forest_with_constraints_matches_networkx(seed, forbidden_count):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(8, 8))
    weights = weights + weights.T
    pairs = rng.permutation(list(combinations(range(8), 2)))
    required = pairs[:2]
    forbidden = pairs[2 : 2 + forbidden_count]
    graph = nx.from_numpy_array(weights)
    graph.remove_edges_from(forbidden.tolist())
    graph.add_edges_from(required.tolist(), weight=np.inf)
    expected = sorted(map(sorted, nx.maximum_spanning_tree(graph).edges))
    assert find_maximum_weight_forest(weights, required, forbidden).edges.tolist() == expected
