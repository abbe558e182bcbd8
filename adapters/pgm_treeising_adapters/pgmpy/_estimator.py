"""Parameter estimation for a pgmpy network on a directed forest."""

from contextlib import suppress
from typing import Any, Self

import networkx as nx
from pgmpy import config
from pgmpy.parameter_estimator import DiscreteParameterEstimator

from pgm_treeising import moment_match
from pgm_treeising.integration.networks import reorder_states
from pgm_treeising.integration.tables import build_weight_options

_MIN_AUGMENTED_NODE_COUNT = 4  # on three nodes, a tree-augmented graph is any triangle


class MomentMatchingEstimator(DiscreteParameterEstimator):
    """`pgm_treeising.moment_match` as a pgmpy parameter estimator.

    It accepts sample weights, missing values and the network's ``latents``.

    Parameters
    ----------
    state_names : dict, optional
        ``{variable: [negative_state, positive_state]}``. The states of other variables are sorted
        in the CPDs, as in pgmpy.
    fields, smoothing
        Passed to `pgm_treeising.moment_match`.
    rng : int or numpy.random.Generator, optional
        Source of randomness for the initialization of latent variables.
    seed : int or numpy.random.Generator, optional
        Alias of ``rng``. Pass at most one of the two.

    Attributes
    ----------
    parameters_ : list of TabularCPD
        One CPD for each node, in the order of the network's nodes.
    state_names_ : dict
        The states of each variable, in the order of its CPD.
    model_ : TreeIsing
        The fitted model.

    Examples
    --------
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.pgmpy import MomentMatchingEstimator
    >>> data = TreeIsing({("rain", "wet"): 1.0}).sample(500, seed=0)
    >>> network = DiscreteBayesianNetwork([("rain", "wet")])
    >>> network.fit(data, estimator=MomentMatchingEstimator()).check_model()
    True
    """

    _tags = {"supports_weighted_data": True, "supports_latent_variables": True}  # noqa: RUF012

    # Defaults for pickles that predate these parameters.
    seed: Any = None
    rng: Any = None

    def __init__(
        self,
        state_names: Any = None,
        *,
        fields: bool = True,
        smoothing: float | str = "auto",
        seed: Any = None,
        rng: Any = None,
    ) -> None:
        self.fields = fields
        self.smoothing = smoothing
        self.seed = seed
        self.rng = rng
        super().__init__(state_names)

    def fit(self, model: nx.DiGraph, data: Any, sample_weight: Any = None) -> Self:
        """Estimate a CPD for each node of ``model``, and store them in ``parameters_``.

        Parameters
        ----------
        model : DiscreteBayesianNetwork or DAG
            A directed forest.
        data : table
            A column for each node that is not latent. Values may be missing.
        sample_weight : array-like of shape (row_count,) or float, optional
            Row weights. Integer weights repeat rows.

        Returns
        -------
        self : MomentMatchingEstimator

        Raises
        ------
        TypeError
            If ``model`` is not a directed graph.
        ValueError
            If a node has several parents, or both ``seed`` and ``rng`` are set.

        Examples
        --------
        >>> from pgmpy.base import DAG
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import MomentMatchingEstimator
        >>> data = TreeIsing({("rain", "wet"): 1.0}).sample(500, seed=0)
        >>> estimator = MomentMatchingEstimator().fit(DAG([("rain", "wet")]), data)
        >>> [cpd.variables for cpd in estimator.parameters_]
        [['rain'], ['wet', 'rain']]
        """
        if self.seed is not None and self.rng is not None:
            raise ValueError(
                f"seed is an alias of rng; pass only one. Got seed={self.seed!r}, rng={self.rng!r}."
            )
        if not isinstance(model, nx.DiGraph):
            raise TypeError(
                f"model must be a Bayesian network or a DAG, got {type(model).__name__}."
            )
        _reject_tree_augmented_graph(model)
        declared_states = self.state_names and {
            name: states for name, states in self.state_names.items() if name in model
        }
        latents = getattr(model, "latents", ())
        self.model_ = moment_match(
            data,
            model,
            fields=self.fields,
            smoothing=self.smoothing,
            **build_weight_options(sample_weight, data),
            states=declared_states,
            hidden=[name for name in model if name in latents],
            seed=self.seed if self.rng is None else self.rng,
            show_progress=config.SHOW_PROGRESS,
        )
        sorted_states = {
            name: _sort_states(states)
            for name, states in self.model_.states.items()
            if name not in (declared_states or ())
        }
        reordered_model = reorder_states(self.model_, sorted_states)
        cpds = {cpd.variable: cpd for cpd in reordered_model.to_bayesian_network().cpds}
        self.parameters_ = [cpds[name] for name in model.nodes]
        self.state_names_ = {name: list(states) for name, states in reordered_model.states.items()}
        return self


def _reject_tree_augmented_graph(graph: nx.DiGraph) -> None:
    """Raise ValueError, with the alternatives, if ``graph`` is tree-augmented naive Bayes."""
    node_count = len(graph)
    if node_count < _MIN_AUGMENTED_NODE_COUNT or len(graph.edges) < node_count:
        return
    for name, child_count in graph.out_degree:
        if child_count == node_count - 1:
            raise ValueError(
                f"model is not a forest: variable {name!r} is a parent of all other variables, and "
                "some have a second parent. Use pgmpy's DiscreteMLE, or the model_ of "
                f"ChowLiuSearch(class_node={name!r})."
            )


def _sort_states(states: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the states sorted, as pgmpy lists them, or unchanged if they are not comparable."""
    with suppress(TypeError):
        return tuple(sorted(states))
    return states
