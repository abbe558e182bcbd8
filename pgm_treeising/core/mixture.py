"""Mixtures of trees over the same variables, stored as stacked arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .forest import build_forest_from_parents
from .jit.kernel import kernel
from .tree import NO_VARIABLE, Tree, ZeroProbabilityError, normalize_in_place, propagate_marginals


class Mixture(NamedTuple):
    """The distribution P(x) = Σ_c π_c T_c(x), with the arrays of the trees T_c stacked."""

    log_weights: np.ndarray  #: (component_count,): ln π
    parent: np.ndarray  #: (component_count, p)
    order: np.ndarray  #: (component_count, p)
    log_table: np.ndarray  #: (component_count, p, 2, 2)

    def get_tree(self, component: int) -> Tree:
        """Return the tree with the index ``component``."""
        forest = build_forest_from_parents(self.parent[component])
        return Tree(forest, self.log_table[component])


def stack_trees(trees: Sequence[Tree], log_weights: np.ndarray) -> Mixture:
    """Return the mixture of ``trees`` with the weights exp(``log_weights``)."""
    return Mixture(
        log_weights=log_weights,
        parent=np.array([tree.forest.parent for tree in trees]),
        order=np.array([tree.forest.order for tree in trees]),
        log_table=np.array([tree.log_table for tree in trees]),
    )


def average_mixtures(mixtures: Sequence[Mixture]) -> Mixture:
    """Return the equally weighted average of ``mixtures``, which has all of their components."""
    combined = Mixture._make(np.concatenate(arrays) for arrays in zip(*mixtures))
    return combined._replace(log_weights=combined.log_weights - np.log(len(mixtures)))


def compute_marginals(mixture: Mixture) -> np.ndarray:
    """Return the (p, 2) array of P(x_j = b)."""
    log_marginals = mixture.log_table[:, :, 0].copy()
    _propagate_component_marginals(mixture, log_marginals)
    marginals = np.einsum("c,cjb->jb", np.exp(mixture.log_weights), np.exp(log_marginals))
    return marginals / marginals.sum(axis=1, keepdims=True)


def condition_mixture(mixture: Mixture, log_likelihood: np.ndarray) -> Mixture:
    """Return the posterior, given the (p, 2) array of ln P(evidence on j | x_j = b).

    A component under which the evidence has probability zero keeps its tables, with weight zero.
    Raise `ZeroProbabilityError` if that leaves no component.
    """
    log_table = mixture.log_table.copy()
    log_evidence = np.empty(len(mixture.parent))
    zero_probability_variable = _condition_components(
        mixture._replace(log_table=log_table), np.ascontiguousarray(log_likelihood), log_evidence
    )
    is_excluded = log_evidence == -np.inf
    log_table[is_excluded] = mixture.log_table[is_excluded]

    log_joint = mixture.log_weights + log_evidence
    if log_joint.max() == -np.inf:
        raise ZeroProbabilityError(zero_probability_variable)
    log_joint -= log_joint.max()
    log_weights = log_joint - np.logaddexp.reduce(log_joint)
    return Mixture(log_weights, mixture.parent, mixture.order, log_table)


@kernel
def _propagate_component_marginals(mixture: Mixture, log_marginals: np.ndarray) -> None:
    """Apply `propagate_marginals` to each component."""
    for c in range(len(log_marginals)):
        propagate_marginals(
            mixture.parent[c], mixture.order[c], mixture.log_table[c], log_marginals[c]
        )


@kernel
def _condition_components(
    mixture: Mixture, log_likelihood: np.ndarray, log_evidence: np.ndarray
) -> int:
    """Condition each component in place, and write ln T_c(evidence) to ``log_evidence[c]``.

    Return a variable that has no possible state in a component of positive weight, or −1.
    """
    log_weights, parent, order, log_table = mixture
    zero_probability_variable = NO_VARIABLE
    for c in range(len(log_evidence)):
        log_messages = log_likelihood.copy()
        log_evidence[c], variable = normalize_in_place(
            parent[c], order[c], log_table[c], log_messages, is_normalized=True
        )
        if variable != NO_VARIABLE and log_weights[c] > -np.inf:
            zero_probability_variable = variable
    return zero_probability_variable
