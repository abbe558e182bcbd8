"""Support for the adapters that fit and query pgmpy networks."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ..distributions import MixtureDistribution, TreeDistribution, read_tree_model
from ..distributions.pgmpy_io import import_pgmpy_inference, read_network
from ..distributions.tree_augmented import (
    TreeAugmentedDistribution,
    condition_on_class,
    find_class_index,
)
from ..labels import Labels, States
from ..labels.states import to_python_scalar
from ..model import TreeIsing, TreeMixture
from ..model.queries import Queryable
from ..model.queries import find_map_assignment as find_map_assignment
from ..model.queries import query as query

type ClassStates = Mapping[Hashable, States]
"""``{class variable: its states}``, or an empty mapping if there is no class."""


def convert_network(network: Any) -> tuple[TreeIsing | TreeMixture, ClassStates]:
    """Return a forest as a tree, or a tree-augmented network as a mixture and its class.

    The states have the order that they have in ``network``.
    """
    distribution: Any = read_network(network)
    labels = distribution.labels
    declared_states = network.states
    ordered_states = [
        # A constant variable keeps the second state that was inferred for it.
        max(tuple(map(to_python_scalar, declared_states[name])), states, key=len)
        for name, states in zip(labels.variables, labels.states)
    ]
    labels = Labels(labels.variables, ordered_states)
    distribution = distribution.align_labels(labels).simplify()
    if isinstance(distribution, TreeDistribution):
        return TreeIsing._from_distribution(distribution), {}
    class_index = find_class_index(distribution)
    if class_index is None:
        return TreeIsing.from_pgmpy(network), {}  # raises an error that says why it is no forest
    mixture = TreeMixture._from_distribution(condition_on_class(distribution, class_index))
    return mixture, {labels.variables[class_index]: labels.states[class_index]}


def build_queryable(model: TreeIsing | TreeMixture, class_states: ClassStates) -> Queryable:
    """Return the distribution of a result of `convert_network`."""
    distribution = model._distribution
    if not isinstance(distribution, MixtureDistribution):
        return distribution
    variables = (*distribution.labels.variables, *class_states)
    states = (*distribution.labels.states, *class_states.values())
    return TreeAugmentedDistribution(Labels(variables, states), distribution)


def reorder_states(model: TreeIsing, states: Mapping[Hashable, Sequence[Any]]) -> TreeIsing:
    """Return the same distribution, with the state order that ``states`` gives for a variable."""
    distribution = read_tree_model(model)
    reordered_labels = distribution.labels.rename_variables({}, states)
    return TreeIsing._from_distribution(distribution.align_labels(reordered_labels))


def import_inference_class(name: str) -> Any:
    """Return the class ``pgmpy.inference.<name>`` without pgmpy's import-time warnings."""
    return getattr(import_pgmpy_inference(), name)
