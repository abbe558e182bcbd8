"""The log partition function and its gradient, in one kernel that other compiled code can call."""

import numpy as np

from ..jit.kernel import kernel
from ..tree import normalize_in_place


@kernel
def compute_log_partition_and_moments(
    parent: np.ndarray,
    order: np.ndarray,
    children: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return ln Z of an Ising model on a forest, and its gradients, which are spin moments.

    Parameters
    ----------
    parent, order, children : ndarray
        The arrays of a `Forest`.
    couplings : ndarray of shape (edge_count,)
    fields : ndarray of shape (p,)

    Returns
    -------
    log_partition : float
    edge_moments : ndarray of shape (edge_count,)
        E[s_u s_v], the gradient with respect to ``couplings``.
    means : ndarray of shape (p,)
        E[s_u], the gradient with respect to ``fields``.
    """
    # `compute_ising_potentials` does not apply here, because its shift changes ln Z.
    variable_count = len(parent)
    log_table = np.zeros((variable_count, 2, 2))
    log_unary = np.empty((variable_count, 2))
    for edge, j in enumerate(children):
        log_table[j, 0, 0] = log_table[j, 1, 1] = couplings[edge]
        log_table[j, 0, 1] = log_table[j, 1, 0] = -couplings[edge]
    for j in range(variable_count):
        log_unary[j, 0] = -fields[j]
        log_unary[j, 1] = fields[j]
    log_partition, _ = normalize_in_place(parent, order, log_table, log_unary, is_normalized=False)

    means = np.zeros(variable_count)
    parent_moments = np.empty(variable_count)
    for j in order:
        # A root reads an arbitrary mean, which has no effect because its two rows are equal.
        parent_positive = (1 + means[parent[j]]) / 2
        mean_given_negative = 2 * np.exp(log_table[j, 0, 1]) - 1
        mean_given_positive = 2 * np.exp(log_table[j, 1, 1]) - 1
        positive_term = parent_positive * mean_given_positive
        negative_term = (1 - parent_positive) * mean_given_negative
        means[j] = positive_term + negative_term
        parent_moments[j] = positive_term - negative_term

    edge_moments = np.empty(len(children))
    for edge, j in enumerate(children):
        edge_moments[edge] = parent_moments[j]
    return log_partition, edge_moments, means
