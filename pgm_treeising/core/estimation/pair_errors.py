"""A tree's errors on all pairs, as a function of the Pearson correlations of its edges.

With matched means, a pair's total variation is 2 σ_u σ_v |Π ρ_edge − ρ̂_uv|. In these kernels,
``target`` is the (p, p) matrix ρ̂, and ``scale[u] · scale[v]`` is 2 σ_u σ_v, in units that keep
high powers from overflowing and underflowing.
"""

import numpy as np

from ..jit.kernel import inlined, kernel, subroutine, summing_kernel

NORM_ORDER = 8  # of the error norm that `find_best_bridge` minimizes
_BINOMIAL_COEFFICIENTS = (-8.0, 28.0, -56.0, 70.0, -56.0, 28.0, -8.0, 1.0)  # of ρ¹ … ρ⁸ in (ρ − 1)⁸
_BOUND_MARGIN = 1e-9  # relative; at a Fréchet bound itself, the log-likelihood is infinite
_MAX_NEWTON_ITER = 30
_NEWTON_TOLERANCE = 1e-4  # coarse, as all correlations are optimized jointly afterwards


@summing_kernel
def sum_error_powers(
    parent: np.ndarray,
    rho: np.ndarray,
    scale: np.ndarray,
    target: np.ndarray,
    squarings: int,
    gradient: np.ndarray,
) -> float:
    """Return Σ error^q over all pairs, for q = 2^squarings, and fill ``gradient``.

    ``rho[v]`` is the correlation of v with its parent, or 0 at a root. Each variable must come
    after its parent. The gradient in ``rho`` is computed by reverse-mode differentiation.
    """
    p = len(parent)
    correlations = np.empty((p, p))
    adjoint = np.empty((p, p))
    total = 0.0
    for v in range(p):
        parent_row = correlations[max(parent[v], 0)]
        row = correlations[v]
        adjoint_row = adjoint[v]
        row[v] = 1.0
        for u in range(v):
            row[u] = rho[v] * parent_row[u]
        for u in range(v):
            correlations[u, v] = row[u]
            weight = scale[u] * scale[v]
            power = weight * (row[u] - target[v, u])
            previous_power = 1.0  # ends as error^(q − 1)
            for _ in range(squarings):
                previous_power = previous_power * power
                power = power * power
            total += power
            adjoint_row[u] = (1 << squarings) * previous_power * weight
    for v in range(p - 1, 0, -1):
        parent_index = max(parent[v], 0)
        adjoint_row = adjoint[v]
        derivative = 0.0
        for u in range(v):
            derivative += adjoint_row[u] * correlations[parent_index, u]
        for u in range(parent_index):
            adjoint[parent_index, u] += rho[v] * adjoint_row[u]
        for u in range(parent_index + 1, v):
            adjoint[u, parent_index] += rho[v] * adjoint_row[u]
        gradient[v] = derivative
    return total


@kernel
def compute_edge_terms(
    edges: np.ndarray, rho: np.ndarray, mean: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return each edge's loss, its derivative, and its two correlation bounds: (4, edge_count)."""
    terms = np.empty((4, len(edges)))
    for i in range(len(edges)):
        u = edges[i, 0]
        v = edges[i, 1]
        terms[0, i], terms[1, i], _ = _compute_edge_loss(rho[i], mean[u], mean[v], target[u, v])
        terms[2, i], terms[3, i] = _compute_correlation_bounds(mean[u], mean[v])
    return terms


@kernel
def find_best_bridge(
    order: np.ndarray,
    parent: np.ndarray,
    rho: np.ndarray,
    split: int,
    mean: np.ndarray,
    scale: np.ndarray,
    target: np.ndarray,
    loss_weight: float,
) -> tuple[int, int, float]:
    """Return the (u, v, rho) that best joins ``order[:split]`` and ``order[split:]``.

    ``parent`` and ``rho`` describe these two trees, by position in ``order``. The cost is Σ error⁸
    across the cut, plus ``loss_weight`` times the edge's loss. The sum is a polynomial in the new
    correlation, and two passes over each tree give its coefficients for all (u, v) at once.
    """
    right_size = len(order) - split
    coefficients = np.empty((split, right_size, NORM_ORDER))
    constant = 0.0
    for left in range(split):
        for right in range(right_size):
            u = order[left]
            v = order[split + right]
            term = (scale[u] * scale[v]) ** NORM_ORDER
            for j in range(NORM_ORDER - 1, -1, -1):
                coefficients[left, right, j] = _BINOMIAL_COEFFICIENTS[j] * term
                term *= target[u, v]
            constant += term
    powers = np.empty((len(order), NORM_ORDER))
    for i in range(len(order)):
        for j in range(NORM_ORDER):
            powers[i, j] = rho[i] * (powers[i, j - 1] if j else 1.0)
    for left in range(split):
        right_coefficients = coefficients[left].reshape(right_size, 1, NORM_ORDER)
        _sum_along_paths(right_coefficients, parent[split:], powers[split:], split)
    _sum_along_paths(coefficients, parent, powers, 0)
    best_cost = np.inf
    best_bridge = (0, 0, 0.0)
    for left in range(split):
        for right in range(right_size):
            u = order[left]
            v = order[split + right]
            polynomial = coefficients[left, right]
            cost, bridge_rho = _minimize_bridge_cost(
                polynomial, constant, mean[u], mean[v], target[u, v], loss_weight, best_cost
            )
            if cost < best_cost:
                best_cost = cost
                best_bridge = (u, v, bridge_rho)
    return best_bridge


@inlined
def _compute_edge_loss(
    rho: float, mean_u: float, mean_v: float, observed_rho: float
) -> tuple[float, float, float]:
    """Return an edge's loss and its first two derivatives in ``rho``.

    The loss is the negative log-likelihood per row, relative to independence.
    """
    deviation_product = np.sqrt(mean_u * (1 - mean_u) * mean_v * (1 - mean_v))
    loss = slope = curvature = 0.0
    for entry in range(4):
        marginal_u = mean_u if entry & 1 else 1 - mean_u
        marginal_v = mean_v if entry & 2 else 1 - mean_v
        independent_joint = marginal_u * marginal_v
        joint_slope = deviation_product if entry == 0 or entry == 3 else -deviation_product
        observed_joint = independent_joint + joint_slope * observed_rho
        model_joint = independent_joint + joint_slope * rho
        loss -= observed_joint * np.log(model_joint / independent_joint)
        slope -= observed_joint * joint_slope / model_joint
        curvature += observed_joint * (joint_slope / model_joint) ** 2
    return loss, slope, curvature


@inlined
def _compute_correlation_bounds(mean_u: float, mean_v: float) -> tuple[float, float]:
    """Return the range of correlations that keeps every entry of an edge's table positive."""
    odds_u = mean_u / (1 - mean_u)
    odds_v = mean_v / (1 - mean_v)
    lower = -np.sqrt(min(odds_u * odds_v, 1 / (odds_u * odds_v)))
    upper = np.sqrt(min(odds_u / odds_v, odds_v / odds_u))
    return lower * (1 - _BOUND_MARGIN), upper * (1 - _BOUND_MARGIN)


@subroutine
def _sum_along_paths(
    values: np.ndarray, parent: np.ndarray, powers: np.ndarray, offset: int
) -> None:
    """Replace ``values[v, :, j]`` by Σ_u values[u, :, j] · (the correlation of u and v)^(j + 1).

    The parent of v is ``parent[v] - offset``, and ``powers[v]`` holds their correlation's powers.
    """
    for v in range(len(values) - 1, 0, -1):
        for column in range(values.shape[1]):
            for j in range(NORM_ORDER):
                values[parent[v] - offset, column, j] += powers[v, j] * values[v, column, j]
    for v in range(1, len(values)):
        for column in range(values.shape[1]):
            for j in range(NORM_ORDER):
                power = powers[v, j]
                parent_term = power * values[parent[v] - offset, column, j]
                values[v, column, j] = parent_term + (1 - power * power) * values[v, column, j]


@inlined
def _minimize_bridge_cost(
    polynomial: np.ndarray,
    constant: float,
    mean_u: float,
    mean_v: float,
    observed_rho: float,
    loss_weight: float,
    best_cost: float,
) -> tuple[float, float]:
    """Return the minimum cost and its correlation, by Newton's method with bisection.

    The cost is convex, so the search stops once its tangent shows that it exceeds ``best_cost``.
    """
    lower, upper = _compute_correlation_bounds(mean_u, mean_v)
    rho = min(max(observed_rho, lower), upper)
    for _ in range(_MAX_NEWTON_ITER):
        value = slope = curvature = 0.0
        for j in range(NORM_ORDER - 1, -2, -1):  # Horner's rule, with two derivatives
            curvature = curvature * rho + 2 * slope
            slope = slope * rho + value
            value = value * rho + (polynomial[j] if j >= 0 else constant)
        loss, loss_slope, loss_curvature = _compute_edge_loss(rho, mean_u, mean_v, observed_rho)
        cost = value + loss_weight * loss
        slope += loss_weight * loss_slope
        curvature += loss_weight * loss_curvature
        if slope > 0:
            upper = rho
        else:
            lower = rho
        step = slope / curvature
        if cost - abs(slope) * (upper - lower) >= best_cost or abs(step) < _NEWTON_TOLERANCE:
            break
        rho = rho - step if lower < rho - step < upper else (lower + upper) / 2
    return cost, rho
