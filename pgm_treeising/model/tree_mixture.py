"""The public class of mixtures of tree Ising models."""

import os
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import Factor, Forest
from ..core.tree import compute_log, convert_to_forest
from ..data import TableLike
from ..distributions import MixtureDistribution, is_model, read_tree_model
from ..distributions.mixture import build_selector_factor
from ..distributions.pgmpy_io import build_bayesian_network, build_markov_network
from ..formatting import format_count
from ..labels import Labels
from ..labels.edges import build_labeled_forest, deduplicate_edges
from ..parallel import ParallelExecutor
from . import formats, storage
from .base import Model
from .tree_ising import TreeIsing


class TreeMixture(Model):
    """A mixture of tree Ising models: P(x) = Σ_c π_c T_c(x).

    Each component T_c is a `TreeIsing`, and components may have different edges. A mixture has the
    inference methods of a `TreeIsing`, and its probabilities are exact. `tree_mixture` learns one.

    Parameters
    ----------
    components : list of TreeIsing
        Models over the same variables and states. The mixture orders both as the first one does.
    weights : array-like, optional
        Non-negative mixture weights π_c, which are normalized to sum to 1. By default, equal.

    Raises
    ------
    ValueError
        If the components differ in their variables or states, or ``weights`` is invalid.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, TreeMixture
    >>> coupled = TreeIsing({("a", "b"): 1.0})
    >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
    >>> model = TreeMixture([coupled, independent], weights=[3, 1])
    >>> model.query(["a"], {"b": 1}).values.round(3)
    array([0.183, 0.817])
    """

    def __init__(self, components: Iterable[TreeIsing], weights: ArrayLike | None = None) -> None:
        if is_model(components) or not isinstance(components, Iterable):
            raise TypeError(
                f"components must be a list of models, not {type(components).__name__}."
            )
        distributions = [read_tree_model(component) for component in components]
        if not distributions:
            raise ValueError("components must contain at least one model.")
        labels = distributions[0].labels
        trees = []
        for index, distribution in enumerate(distributions):
            try:
                trees.append(distribution.align_labels(labels).tree)
            except ValueError as error:
                raise ValueError(f"components 0 and {index} do not match: {error}") from None
        log_weights = _compute_log_weights(weights, len(trees))
        self._distribution = MixtureDistribution.from_trees(labels, trees, log_weights)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> TreeMixture:
        """Read a mixture from a JSON file that `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The file to read. The file of a `TreeIsing` gives a mixture with one component.

        Returns
        -------
        TreeMixture
            A model equal to the saved one.

        Raises
        ------
        ValueError
            If the file is corrupt or has a newer format version.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.save("mixture.json")
        >>> TreeMixture.load("mixture.json") == model
        True
        """
        return TreeMixture._from_distribution(storage.load(path))

    @property
    def components(self) -> tuple[TreeIsing, ...]:
        """The component models, in the order of `weights`.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.components[0] == coupled
        True
        """
        return self._components

    @property
    def weights(self) -> np.ndarray:
        """The mixture weights, which sum to 1.

        After `condition`, a component under which the evidence is impossible has the weight 0.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.weights
        array([0.75, 0.25])
        """
        return np.exp(self._log_weights)

    def get_profiles(self) -> pd.DataFrame:
        """Return each variable's probability of its positive state within each component.

        In latent class analysis, these are the item-response probabilities.

        Returns
        -------
        pandas.DataFrame
            One row for each component, in the order of `weights`, and one column for each variable.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.get_profiles().round(3)
               a      b
        0  0.500  0.500
        1  0.018  0.119
        """
        profiles = [tree.compute_marginals()[:, 1] for tree in self._distribution.components]
        return pd.DataFrame(np.array(profiles), columns=self._labels.axis)

    def memberships(
        self, data: TableLike, *, n_jobs: int | None = None, show_progress: bool = True
    ) -> Any:
        """Return the responsibilities P(component | the row's observed values) of each row.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and variables without a column
            are unobserved.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            Probabilities, with the rows of ``data`` and one column for each component.

        Raises
        ------
        ValueError
            If a row has probability zero.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.memberships(pd.DataFrame({"a": [1, None]})).round(3)
               0      1
        0  0.988  0.012
        1  0.750  0.250
        """
        reader = self._create_reader(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        return self._distribution.compute_responsibilities(reader, executor)

    def to_markov_network(self, selector: Hashable = "component") -> Any:
        """Convert the mixture to a pgmpy Markov network with a latent component variable.

        Parameters
        ----------
        selector : hashable, default="component"
            Name of the added variable, whose states are the component indices.

        Returns
        -------
        DiscreteMarkovNetwork
            The joint distribution of the variables and ``selector``. Its partition function is 1.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> model.to_markov_network().states["component"]
        [0, 1]
        """
        labels = self._build_selector_labels(selector)
        return build_markov_network(labels, self._distribution.build_selector_factors())

    def to_bayesian_network(
        self, root: Hashable | None = None, selector: Hashable = "component"
    ) -> Any:
        """Convert the mixture to a pgmpy Bayesian network with a latent component variable.

        Parameters
        ----------
        root : hashable, optional
            The variable from which edges are directed away. By default, the first component's
            roots.
        selector : hashable, default="component"
            Name of the added variable, whose states are the component indices.

        Returns
        -------
        DiscreteBayesianNetwork
            A network in which ``selector`` is a parent of every other variable.

        Raises
        ------
        ValueError
            If the union of the components' edges has a cycle. It has none if the mixture was
            learned with ``tree=``.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing, TreeMixture
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": -2.0, "b": -1.0})
        >>> model = TreeMixture([coupled, independent], weights=[3, 1])
        >>> sorted(model.to_bayesian_network().predecessors("b"))
        ['a', 'component']
        """
        labels = self._build_selector_labels(selector)
        selector_index = len(self._labels)
        forest = self._build_union_forest(root)
        trees = [convert_to_forest(component._tree, forest) for component in self.components]
        log_tables = np.stack([tree.log_table for tree in trees], axis=1)
        factors = [
            build_selector_factor(selector_index, parent, child, log_tables[child])
            for child, parent in enumerate(forest.parent.tolist())
        ]
        factors.append(Factor((selector_index,), self._log_weights))
        return build_bayesian_network(labels, factors, forest.order.tolist())

    def __repr__(self) -> str:
        trees = format_count(len(self.weights), "tree")
        variables = format_count(len(self._labels), "variable")
        return f"<TreeMixture of {trees} over {variables}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_mixture, (self.components, self._log_weights.tolist())

    @property
    def _log_weights(self) -> np.ndarray:
        return self._distribution.log_weights

    @cached_property
    def _components(self) -> tuple[TreeIsing, ...]:
        return tuple(map(TreeIsing._from_distribution, self._distribution.components))

    def _count_parameters(self) -> int:
        free_weight_count = len(self.components) - 1
        return free_weight_count + sum(tree._count_parameters() for tree in self.components)

    def _build_document(self) -> formats.Document:
        return formats.serialize_mixture(self._distribution)

    def _build_hash_key(self) -> Hashable:
        return self.components, tuple(self._log_weights.tolist())

    def _build_selector_labels(self, selector: Hashable) -> Labels:
        """Return the labels followed by ``selector``, whose states are the component indices."""
        if selector in self._labels.variable_indices:
            raise ValueError(
                f"selector={selector!r} is already the name of a variable. Pass another name."
            )
        selector_states = tuple(range(len(self.weights)))
        return Labels((*self.variables, selector), (*self._labels.states, selector_states))

    def _build_union_forest(self, root: Hashable | None) -> Forest:
        """Return the forest of all components' edges, rooted at ``root`` if one is given."""
        forests = [component._tree.forest for component in self.components]
        requested_roots = self._labels.get_indices([] if root is None else [root])
        default_roots = np.flatnonzero(forests[0].parent < 0)
        roots = np.concatenate([requested_roots, default_roots])
        edges = deduplicate_edges(np.concatenate([forest.edges for forest in forests]))
        try:
            return build_labeled_forest(edges, self._labels, "their combined edges", roots)
        except ValueError as error:
            raise ValueError(
                f"the components do not share a tree: {error} Use to_markov_network()."
            ) from None


def restore_mixture(components: Sequence[TreeIsing], log_weights: list[float]) -> TreeMixture:
    """Rebuild a pickled `TreeMixture`. Stored pickles depend on this name and signature."""
    labels = components[0]._labels
    trees = [component._tree for component in components]
    distribution = MixtureDistribution.from_trees(labels, trees, np.array(log_weights))
    return TreeMixture._from_distribution(distribution)


restore_mixture.__module__ = "pgm_treeising.model"  # makes pickles independent of this file's name


def _compute_log_weights(weights: ArrayLike | None, component_count: int) -> np.ndarray:
    """Validate the ``weights`` argument and return the normalized log weights ln π."""
    weight_array = np.ones(component_count) if weights is None else np.asarray(weights)
    if weight_array.dtype.kind not in "biuf":
        raise ValueError(f"weights must be an array of real numbers, not {weights!r}.")
    if weight_array.shape != (component_count,):
        raise ValueError(
            "weights must have one value for each of the "
            f"{format_count(component_count, 'component')}, not {weights!r}."
        )
    is_valid = (weight_array >= 0) & (weight_array < np.inf)
    if not is_valid.all():
        index = is_valid.argmin()
        raise ValueError(
            f"weights must be finite and non-negative, but weight {index} is {weight_array[index]}."
        )
    if not weight_array.any():
        raise ValueError("weights must not be all zero.")
    log_weights = compute_log(weight_array.astype(float))
    log_weights -= log_weights.max()
    return log_weights - np.logaddexp.reduce(log_weights)
