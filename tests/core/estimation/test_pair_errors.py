from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize_scalar

from pgm_treeising.core.estimation.pair_errors import find_best_bridge, sum_error_powers

PARENT = np.array([-1, 0, 1, 0, -1, 4, 5, 5])


def compute_expected_power_sum(edges, scale, target):
    graph = nx.Graph([(u, v, {"rho": rho}) for u, v, rho in edges])
    total = 0
    for u, v in combinations(range(len(scale)), 2):
        path = nx.shortest_path(graph, u, v) if nx.has_path(graph, u, v) else None
        correlation = (
            np.prod([graph.edges[e]["rho"] for e in nx.utils.pairwise(path)]) if path else 0
        )
        total += (scale[u] * scale[v] * (correlation - target[u, v])) ** 8
    return total


def generate_problem(seed):
    """Return random rho, scale and target for the two trees of PARENT."""
    rng = np.random.default_rng(seed)
    rho = np.where(PARENT < 0, 0, rng.uniform(-0.9, 0.9, 8))
    return rho, rng.uniform(1, 2, 8), np.corrcoef(rng.normal(size=(8, 6)))


def list_edges(rho):
    return [(u, v, rho[v]) for v, u in enumerate(PARENT) if u >= 0]


@pytest.mark.parametrize("seed", range(3))
def test_sum_error_powers_on_forest_matches_path_products_and_numeric_gradient(seed):
    rho, scale, target = generate_problem(seed)
    gradient = np.zeros(8)
    total = sum_error_powers(PARENT, rho, scale, target, squarings=3, gradient=gradient)
    assert total == pytest.approx(compute_expected_power_sum(list_edges(rho), scale, target))
    expected_gradient = approx_fprime(
        rho, lambda r: compute_expected_power_sum(list_edges(r), scale, target)
    )
    assert gradient[PARENT >= 0] == pytest.approx(expected_gradient[PARENT >= 0], abs=1e-5 * total)


@pytest.mark.parametrize("seed", range(3))
def test_find_best_bridge_without_loss_weight_matches_exhaustive_search(seed):
    rho, scale, target = generate_problem(seed)

    def compute_cost(bridge_rho, u, v):
        return compute_expected_power_sum([*list_edges(rho), (u, v, bridge_rho)], scale, target)

    u, v, bridge_rho = find_best_bridge(
        np.arange(8),
        PARENT,
        rho,
        split=4,
        mean=np.full(8, 0.5),
        scale=scale,
        target=target,
        loss_weight=0.0,
    )
    results = (
        minimize_scalar(compute_cost, bounds=(-1, 1), args=endpoints)
        for endpoints in product(range(4), range(4, 8))
    )
    assert compute_cost(bridge_rho, u, v) == pytest.approx(
        min(result.fun for result in results), rel=1e-3
    )
