"""The public class of Ising models on a tree or forest."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core import Forest, Tree
from ..core.distance.divergence import compute_mutual_information
from ..core.inference.paths import build_induced_tree
from ..core.network.factors import convert_tree_to_factors
from ..core.tree import apply_temperature, compute_entropy, compute_log_family_joints, reroot_tree
from ..distributions import TreeDistribution, read_tree_model
from ..distributions.pgmpy_io import build_bayesian_network, build_markov_network
from ..formatting import format_count
from ..labels import Labels, States
from ..labels.edges import Edge
from ..validation import validate_range
from . import formats, parameters, storage
from .base import Model


class TreeIsing(Model):
    """An Ising model on a tree or forest.

    P(x) ∝ exp(Σ θ_uv x_u x_v + Σ θ_u x_u), where each spin x_u is −1 or +1. A model is immutable,
    picklable and safe to share between threads.

    Parameters
    ----------
    couplings : dict
        ``{(u, v): θ_uv}``. The edges must not form a cycle. Variables are any hashable values.
    fields : dict, optional
        ``{u: θ_u}``. The default for each variable is 0.
    variables : iterable, optional
        All variables, in the order that arrays and results use. By default they are in order of
        first occurrence, except that the names 0, …, p − 1 are in numerical order.
    states : tuple or dict, default=(-1, 1)
        ``(negative state, positive state)``: the labels of the spins −1 and +1. A dict
        ``{variable: such a pair}`` sets them for each variable.

    Raises
    ------
    ValueError
        If the edges form a cycle, a parameter is not a number, or infinite parameters give every
        assignment probability zero.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing
    >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
    >>> model.query(["rain"], {"wet": "yes"}).values.round(3)
    array([0.269, 0.731])
    """

    def __init__(
        self,
        couplings: Mapping[Any, float],
        *,
        fields: Mapping[Any, float] | None = None,
        variables: Iterable[Hashable] | None = None,
        states: Any = parameters.SPIN_STATES,
    ) -> None:
        self._distribution = parameters.build_from_couplings(couplings, fields, variables, states)

    @staticmethod
    def from_correlations(
        correlations: Mapping[Any, float],
        *,
        means: Mapping[Any, float] | None = None,
        variables: Iterable[Hashable] | None = None,
        states: Any = parameters.SPIN_STATES,
    ) -> TreeIsing:
        """Return the model that has the given first and second moments.

        Parameters
        ----------
        correlations : dict
            ``{(u, v): E[x_u x_v]}`` for each edge. The values −1 and 1 are allowed.
        means : dict, optional
            ``{u: E[x_u]}``. The default for each variable is 0.
        variables, states
            As in `TreeIsing`.

        Returns
        -------
        TreeIsing
            The model whose edges are the keys of ``correlations``.

        Raises
        ------
        ValueError
            If the edges form a cycle, or no distribution has these moments.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> TreeIsing.from_correlations({("a", "b"): 1.0}).couplings["a", "b"]
        inf
        """
        distribution = parameters.build_from_moments(correlations, means, variables, states)
        return TreeIsing._from_distribution(distribution)

    @staticmethod
    def from_pgmpy(network: Any) -> TreeIsing:
        """Convert a pgmpy network over binary variables whose graph is a forest.

        Parameters
        ----------
        network : DiscreteBayesianNetwork or DiscreteMarkovNetwork
            In a Bayesian network, each variable must have at most one parent.

        Returns
        -------
        TreeIsing
            The model with the same distribution.

        Raises
        ------
        ValueError
            If the network has a cycle, a collider, a non-binary variable or an invalid factor.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> TreeIsing.from_pgmpy(model.to_markov_network())
        <TreeIsing with 3 variables and 2 edges>
        """
        return TreeIsing._from_distribution(read_tree_model(network))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> TreeIsing:
        """Read a model from a JSON file that `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file to read.

        Returns
        -------
        TreeIsing
            A model equal to the saved one.

        Raises
        ------
        ValueError
            If the file is corrupt, has a newer format version, or contains several trees.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0})
        >>> model.save("model.json")
        >>> TreeIsing.load("model.json") == model
        True
        """
        distribution = storage.load(path).simplify()
        if not isinstance(distribution, TreeDistribution):
            raise ValueError(f"{path} contains a mixture of trees. Read it with TreeMixture.load.")
        return TreeIsing._from_distribution(distribution)

    def to_markov_network(self) -> Any:
        """Convert the model to a pgmpy Markov network.

        Returns
        -------
        DiscreteMarkovNetwork
            Its factors are conditional probability tables, so its partition function is 1.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> TreeIsing({("a", "b"): 1.0}).to_markov_network().check_model()
        True
        """
        return build_markov_network(self._labels, convert_tree_to_factors(self._tree))

    def to_bayesian_network(self, root: Hashable | None = None) -> Any:
        """Convert the model to a pgmpy Bayesian network.

        Parameters
        ----------
        root : hashable, optional
            The variable from which edges are directed away. By default, the model's roots.

        Returns
        -------
        DiscreteBayesianNetwork
            The network with the same distribution.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> list(model.to_bayesian_network(root="c").edges)
        [('b', 'a'), ('c', 'b')]
        """
        tree = self._tree
        if root is not None:
            tree = reroot_tree(tree, self._labels.get_indices([root]))
        factors = convert_tree_to_factors(tree)
        return build_bayesian_network(self._labels, factors, tree.forest.order.tolist())

    def to_networkx(self) -> Any:
        """Convert the model to an undirected NetworkX graph.

        Returns
        -------
        networkx.Graph
            Nodes have the attributes ``field`` and ``states``. Edges have ``coupling`` and
            ``weight``, which is their mutual information and so is finite and non-negative.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.to_networkx().nodes["rain"]["states"]
        ('no', 'yes')
        """
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(
            (name, {"field": field, "states": self.states[name]})
            for name, field in self.fields.items()
        )
        weights = self._compute_edge_information().tolist()
        for (edge, coupling), weight in zip(self.couplings.items(), weights):
            graph.add_edge(*edge, coupling=coupling, weight=weight)
        return graph

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges, as pairs of variable names.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}).edges
        (('a', 'b'), ('b', 'c'))
        """
        return parameters.get_named_edges(self._labels, self._tree.forest)

    @property
    def couplings(self) -> Mapping[Edge, float]:
        """A read-only mapping from each edge, in either orientation, to its coupling θ_uv.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> round(TreeIsing({("a", "b"): 1.0}).couplings["b", "a"], 9)
        1.0
        """
        return self._parameters.couplings

    @property
    def fields(self) -> Mapping[Hashable, float]:
        """A read-only mapping from each variable to its external field θ_u.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> round(TreeIsing({("a", "b"): 1.0}, fields={"a": -0.5}).fields["a"], 9)
        -0.5
        """
        return self._parameters.fields

    @property
    def log_partition(self) -> float:
        """The log partition function ln Σ_x exp(Σ θ_uv x_u x_v + Σ θ_u x_u).

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> round(model.log_partition, 4)
        2.7535
        """
        return self._parameters.log_partition

    def entropy(self) -> float:
        """Return the entropy of the joint distribution.

        Returns
        -------
        float
            The entropy in nats.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> round(model.entropy(), 4)
        1.5297
        """
        return compute_entropy(self._tree)

    def at_temperature(self, t: float) -> TreeIsing:
        """Return the model with every coupling and field divided by a temperature.

        Parameters
        ----------
        t : float
            The temperature, which must be positive and finite.

        Returns
        -------
        TreeIsing
            The model proportional to P(x)^(1/t).

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> round(TreeIsing({("a", "b"): 1.0}).at_temperature(4).couplings["a", "b"], 9)
        0.25
        """
        temperature = validate_range("the temperature", t, 0, np.inf)
        return wrap_tree(self._labels, apply_temperature(self._tree, temperature))

    def induced(self, variables: Iterable[Hashable]) -> TreeIsing:
        """Return the exact marginal on some variables and the branch points between them.

        Parameters
        ----------
        variables : iterable
            The variables to keep.

        Returns
        -------
        TreeIsing
            A model over ``variables``, followed by the branch points, without which the marginal
            would not be a tree.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> model.induced(["a", "c"]).edges
        (('a', 'c'),)
        """
        requested_indices = self._labels.get_nonempty_indices(variables)
        induced_tree, induced_indices = build_induced_tree(self._tree, requested_indices)
        return wrap_tree(self._labels.select_variables(induced_indices), induced_tree)

    def __repr__(self) -> str:
        variables = format_count(len(self._labels), "variable")
        edges = format_count(len(self._tree.forest.edges), "edge")
        return f"<TreeIsing with {variables} and {edges}>"

    def __reduce__(self) -> tuple[Any, ...]:
        forest, log_table = self._tree
        arrays = (forest.edges, forest.parent, forest.order, log_table)
        return restore, (self.variables, self._labels.states, *(array.tolist() for array in arrays))

    @property
    def _tree(self) -> Tree:
        return self._distribution.tree

    @cached_property
    def _parameters(self) -> parameters.IsingParameters:
        return parameters.compute_named_parameters(self._labels, self._tree)

    def _compute_edge_information(self) -> np.ndarray:
        """Return the mutual information of each edge, in the order of `edges`."""
        log_joints = compute_log_family_joints(self._tree)[self._tree.forest.children]
        return compute_mutual_information(log_joints)

    def _compute_edge_columns(self) -> dict[str, np.ndarray]:
        forest = self._tree.forest
        couplings = np.full(len(self._labels), np.nan)
        couplings[forest.children] = list(self.couplings.values())
        information = np.full(len(self._labels), np.nan)
        information[forest.children] = self._compute_edge_information()
        # A root's parent index, −1, selects the trailing None.
        parent_names = np.fromiter((*self.variables, None), object)[forest.parent]
        return {"parent": parent_names, "coupling": couplings, "information": information}

    def _count_parameters(self) -> int:
        return len(self._labels) + len(self._tree.forest.edges)

    def _build_document(self) -> formats.Document:
        return formats.serialize_tree(self._distribution)

    def _build_hash_key(self) -> Hashable:
        parent_bytes = self._tree.forest.parent.tobytes()
        table_bytes = (self._tree.log_table + 0.0).tobytes()  # adding 0 converts −0.0 to 0.0
        return self.variables, self._labels.states, parent_bytes, table_bytes


def wrap_tree(labels: Labels, tree: Tree) -> TreeIsing:
    """Return the public model of ``tree`` with ``labels``, without validation."""
    return TreeIsing._from_distribution(TreeDistribution(labels, tree))


def restore(
    variables: Sequence[Hashable],
    states: Sequence[States],
    edges: list[list[int]],
    parent: list[int],
    order: list[int],
    log_table: list[list[list[float]]],
) -> TreeIsing:
    """Rebuild a pickled `TreeIsing`. Stored pickles depend on this name and signature."""
    forest = Forest(np.array(edges, np.int64).reshape(-1, 2), np.array(parent), np.array(order))
    return wrap_tree(Labels(variables, states), Tree(forest, np.array(log_table)))


restore.__module__ = "pgm_treeising.model"  # makes pickles independent of this file's name
