"""Tree-augmented naive Bayes with binary features: a mixture of trees, with one for each class."""

import numpy as np

from ..core import Factor
from ..core.bit_planes import create_missing_rows
from ..core.tree import ZeroProbabilityError
from ..labels import Labels
from .mixture import MixtureDistribution
from .network import NetworkDistribution
from .tree import TreeDistribution


class TreeAugmentedDistribution:
    """The joint distribution of a mixture's variables and its component, which is the class.

    The class is the last variable of ``labels``. `TractableDistribution` documents the methods.
    """

    def __init__(self, labels: Labels, features: MixtureDistribution) -> None:
        self.labels = labels
        self.features = features
        self.class_index = len(features.labels)

    def condition(self, log_likelihood: np.ndarray) -> TreeAugmentedDistribution:
        labels = self.features.labels
        mixture = self.features.mixture
        log_weights = mixture.log_weights + log_likelihood[-1, : len(mixture.log_weights)]
        if log_weights.max() == -np.inf:
            raise ZeroProbabilityError(self.class_index)
        reweighted = MixtureDistribution(
            labels, mixture._replace(log_weights=log_weights), self.features.edges
        )
        posterior = reweighted.condition(log_likelihood[:-1, :2].copy())
        return TreeAugmentedDistribution(self.labels, posterior)

    def compute_marginals(self) -> list[np.ndarray]:
        return [*self.features.compute_marginals(), np.exp(self.features.log_weights)]

    def build_query_factors(self, query_indices: np.ndarray) -> list[Factor]:
        is_class = query_indices == self.class_index
        if not is_class.any():
            return self.features.build_query_factors(query_indices)
        subset = query_indices[~is_class].tolist()
        log_joints = [
            log_weight + (tree.compute_log_joint(subset) if subset else 0)
            for log_weight, tree in zip(self.features.log_weights, self.features.components)
        ]
        scope = tuple(range(len(query_indices)))
        return [Factor(scope, np.stack(log_joints, axis=int(is_class.argmax())))]

    def find_mode(self, query_indices: np.ndarray, observed_indices: np.ndarray) -> np.ndarray:
        """Return the marginal's mode. Unless the class is summed out, it is exact at any size."""
        is_class = query_indices == self.class_index
        feature_indices = query_indices[~is_class]
        observed_features = observed_indices[observed_indices != self.class_index]
        if not is_class.any() and self.class_index not in observed_indices:
            return self.features.find_mode(feature_indices, observed_features)

        log_probabilities = self.features.log_weights.copy()
        modes = np.zeros((len(log_probabilities), len(query_indices)), np.int64)
        for state in np.flatnonzero(log_probabilities > -np.inf):
            modes[state, is_class] = state
            if len(feature_indices):
                tree = self.features.components[state]
                mode = tree.find_mode(feature_indices, observed_features)
                modes[state, ~is_class] = mode
                log_probabilities[state] += _score_assignment(tree, feature_indices, mode)
        return modes[log_probabilities.argmax()]


def find_class_index(network: NetworkDistribution) -> int | None:
    """Return the index of the variable that is a parent of all others, if there is one."""
    if not network.is_directed or not len(network.edges):
        return None
    child_counts = np.bincount(network.edges[:, 0])
    is_parent_of_all = child_counts.max() == len(network.labels) - 1
    return int(child_counts.argmax()) if is_parent_of_all else None


def condition_on_class(network: NetworkDistribution, class_index: int) -> MixtureDistribution:
    """Return the mixture, over the states of the class, of the features' conditional trees."""
    feature_indices = np.delete(np.arange(len(network.labels)), class_index)
    labels = network.labels.select_variables(feature_indices)
    renumbered = {index: rank for rank, index in enumerate(feature_indices.tolist())}
    edges = network.edges[network.edges[:, 0] != class_index]
    edges = edges - (edges > class_index)
    cpds = {factor.scope[0]: factor for factor in network.factors}
    log_prior = cpds.pop(class_index).log_values

    trees = []
    for state in range(len(log_prior)):
        factors = [
            Factor(
                tuple(renumbered[index] for index in scope if index != class_index),
                log_values.take(state, axis=scope.index(class_index)),
            )
            for scope, log_values in cpds.values()
        ]
        trees.append(NetworkDistribution(labels, factors, edges, directed=True).to_tree())
    return MixtureDistribution.from_trees(labels, trees, log_prior)


def _score_assignment(tree: TreeDistribution, indices: np.ndarray, states: np.ndarray) -> float:
    """Return ln P(x[indices] = states)."""
    row = create_missing_rows(len(tree.labels), 1)
    row.planes[states, indices] = 1
    return float(tree.compute_log_likelihoods(row)[0])
