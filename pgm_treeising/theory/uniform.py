"""The uniform distribution, a reference for Fano's inequality and for the uniformity test."""

import numpy as np

from ..core.forest import build_forest_from_parents
from ..core.tree import build_tree_from_parameters
from ..distributions import Distribution, TreeDistribution
from ..distributions.network import NetworkDistribution
from ..labels import Labels


def build_uniform_tree(labels: Labels) -> TreeDistribution:
    """Return the uniform distribution on binary variables, as a forest without edges or fields."""
    parent_indices = np.full(len(labels), -1)  # every variable is a root
    couplings = np.zeros(0)
    fields = np.zeros(len(labels))
    tree = build_tree_from_parameters(build_forest_from_parents(parent_indices), couplings, fields)
    return TreeDistribution(labels, tree)


def build_uniform_distribution(labels: Labels) -> Distribution:
    """Return the uniform distribution on variables of any cardinality."""
    if set(labels.cardinalities) == {2}:
        return build_uniform_tree(labels)
    no_edges = np.empty((0, 2), np.int64)
    return NetworkDistribution(labels, [], no_edges, directed=False)
