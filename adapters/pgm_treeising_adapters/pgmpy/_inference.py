"""Exact inference on trees, with the interface of pgmpy's ``VariableElimination``."""

from collections.abc import Hashable, Iterable
from typing import Any

from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from pgm_treeising.integration.networks import (
    ClassStates,
    build_queryable,
    convert_network,
    find_map_assignment,
    import_inference_class,
    query,
)

_Inference: Any = import_inference_class("Inference")


class TreeIsingInference(_Inference):
    """A replacement for ``VariableElimination`` on a binary forest or tree-augmented network.

    Results list the states in the network's order. The constructor reads the parameters, so
    queries ignore later changes to the network.

    Parameters
    ----------
    model : DiscreteBayesianNetwork or DiscreteMarkovNetwork
        A network with its parameters. It is either a forest of binary variables, or a Bayesian
        network in which a class with any number of states is a parent of every variable of such a
        forest. ``ChowLiuSearch(class_node=...)`` builds the latter graph.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.pgmpy import TreeIsingInference
    >>> weather = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
    >>> engine = TreeIsingInference(weather.to_markov_network())
    >>> engine.query(["rain"], evidence={"wet": "yes"}).values.round(3)
    array([0.269, 0.731])
    """

    _class_states: ClassStates = {}  # noqa: RUF012  (the default for earlier pickles)

    def __init__(self, model: DiscreteBayesianNetwork | DiscreteMarkovNetwork) -> None:
        # The base constructor is skipped: it takes quadratic time, and validates less.
        self._ising, self._class_states = convert_network(model)
        self.model = model
        self.variables = model.nodes()

    def query(
        self,
        variables: Iterable[Hashable],
        evidence: Any = None,
        virtual_evidence: Any = None,
        elimination_order: Any = None,
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        """Return the normalized posterior distribution of ``variables``.

        Parameters
        ----------
        variables : iterable of hashable
            The query variables.
        evidence : dict, optional
            ``{variable: observed_state}``.
        virtual_evidence : list of TabularCPD, optional
            The likelihood of each state of some variables.
        elimination_order, show_progress
            Ignored: inference on a forest needs neither.
        joint : bool, default=True
            Whether to return the joint distribution, or the marginal of each variable.

        Returns
        -------
        DiscreteFactor, or dict of DiscreteFactor if ``joint`` is False

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import TreeIsingInference
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> engine = TreeIsingInference(model.to_bayesian_network())
        >>> engine.query(["rain"], evidence={"wet": "yes"}).values.round(3)
        array([0.269, 0.731])
        """
        distribution = build_queryable(self._ising, self._class_states)
        return query(distribution, variables, evidence, virtual_evidence, joint)

    def map_query(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Any = None,
        virtual_evidence: Any = None,
        elimination_order: Any = None,
        show_progress: bool = True,
    ) -> dict[Hashable, Any]:
        """Return the most probable joint state of ``variables``.

        The result is exact, except if a class is summed out and more than 16 variables are
        queried. It is then a local maximum, as in `pgm_treeising.TreeMixture.map_query`.

        Parameters
        ----------
        variables : iterable of hashable, optional
            The query variables. By default, all that are not in ``evidence``.
        evidence, virtual_evidence, elimination_order, show_progress
            As in `query`.

        Returns
        -------
        dict
            ``{variable: state}``.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import TreeIsingInference
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> engine = TreeIsingInference(model.to_bayesian_network())
        >>> engine.map_query(["rain"], evidence={"wet": "yes"})
        {'rain': 'yes'}
        """
        distribution = build_queryable(self._ising, self._class_states)
        return find_map_assignment(distribution, variables or None, evidence, virtual_evidence)

    def max_marginal(self, *arguments: Any, **options: Any) -> float:
        """Return ``VariableElimination.max_marginal`` for the same arguments.

        pgmpy computes it, because its value depends on how pgmpy prunes the network.

        Parameters
        ----------
        *arguments, **options
            Passed to ``VariableElimination.max_marginal``: ``variables``, ``evidence``,
            ``elimination_order`` and ``show_progress``.

        Returns
        -------
        float

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import TreeIsingInference
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> engine = TreeIsingInference(model.to_bayesian_network())
        >>> round(float(engine.max_marginal(["rain", "wet"], show_progress=False)), 3)
        0.644
        """
        engine = import_inference_class("VariableElimination")(self.model)
        return engine.max_marginal(*arguments, **options)
