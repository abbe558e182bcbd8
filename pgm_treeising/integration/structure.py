"""Structure search for a directed forest, with or without a class variable."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import Factor, Forest
from ..core.forest import NO_PARENT, build_spanning_forest
from ..core.tree import compute_log
from ..data import Samples, Table, TableLike, WeightArguments, open_table
from ..data.weights import read_sample_weight
from ..distributions import read_discrete_table
from ..distributions.empirical import BinaryEmpiricalDistribution, EmpiricalDistribution
from ..distributions.pgmpy_io import build_bayesian_network
from ..formatting import format_count
from ..labels import Labels
from ..labels.edges import Edge, index_edges
from ..labels.states import UnobservedState
from ..learn.arguments import validate_fit_options
from ..learn.classification.class_models import split_by_class
from ..learn.constraints import read_constraints
from ..learn.discrete.em import DEFAULT_SMOOTHING
from ..learn.discrete.learner import DiscreteTreeLearner
from ..learn.parameters import ParameterEstimator
from ..learn.sufficient_statistics import SufficientStatistics
from ..learn.tree_augmented import compute_information_matrix, fit_tree_augmented
from ..learn.tree_estimation import search_structure
from ..limits import validate_variable_count
from ..model import TreeIsing, TreeMixture, wrap_tree
from ..parallel import ParallelExecutor
from .orientation import SearchConstraints, find_conflicts, orient_edges

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_INFORMATION_DECIMALS = 12  # rounding error must not break a tie between candidate roots

type _Model = TreeIsing | TreeMixture | DiscreteBayesianNetwork


class SearchResult(NamedTuple):
    """A fitted model and its directed graph."""

    model: _Model  #: a network, unless all columns other than the class are binary
    edges: list[Edge]  #: (parent, child)
    classes: pd.Index | None = None  #: the class of each component of a mixture


class _UndirectedFit(NamedTuple):
    forest: Forest
    compute_total_information: Callable[[], np.ndarray]  #: of each variable with all others
    build_model: Callable[[list[Edge]], _Model]  #: from the directed edges


type _ForestFitter = Callable[[list[Edge], list[Edge]], _UndirectedFit]
"""Fits a forest, given the required and the forbidden pairs."""


def search_tree(
    data: TableLike,
    constraints: SearchConstraints,
    *,
    root_node: Hashable | None,
    sample_weight: Any,
    states: Any,
    n_jobs: int | None,
    show_progress: bool,
    fields: bool,
    smoothing: float | str,
    penalty: str | None,
) -> SearchResult:
    """Learn a Chow-Liu forest, and direct it away from ``root_node``.

    The default root has the highest total mutual information among those that ``constraints``
    allow. ``sample_weight`` has scikit-learn's meaning. The remaining arguments are those of
    `pgm_treeising.chow_liu`.
    """
    validate_fit_options(fields, smoothing)
    table = open_table(data)
    executor = ParallelExecutor(n_jobs, show_progress)
    validate_variable_count(len(table.columns), "structure search")
    rows = _read_rows(table, None, read_sample_weight(sample_weight, table), states, executor)
    if isinstance(rows, Samples):
        statistics = SufficientStatistics.from_samples(rows, None, executor)
        estimator = ParameterEstimator(statistics, fields, smoothing, executor)
        fit_forest = _create_tree_fitter(estimator, penalty)
    else:
        if not fields:
            _reject_zero_fields(rows.labels)
        pseudo_row_count = DEFAULT_SMOOTHING if smoothing == "auto" else float(smoothing)
        learner = DiscreteTreeLearner(rows, None, executor)
        fit_forest = _create_network_fitter(learner, rows.labels, pseudo_row_count, penalty)
    return _fit_until_orientable(fit_forest, rows.labels, constraints, root_node)


def search_augmented_tree(
    data: TableLike,
    constraints: SearchConstraints,
    *,
    class_node: Hashable,
    root_node: Hashable | None,
    sample_weight: Any,
    states: Any,
    n_jobs: int | None,
    show_progress: bool,
) -> SearchResult:
    """Learn tree-augmented naive Bayes, in which ``class_node`` is a parent of every other column.

    The other arguments are those of `search_tree`.
    """
    table = open_table(data)
    executor = ParallelExecutor(n_jobs, show_progress)
    features = tuple(name for name in table.columns if name != class_node)
    weighting = read_sample_weight(sample_weight, table)
    class_states = None
    if isinstance(states, Mapping) and class_node in states:
        states = dict(states)
        class_states = {class_node: states.pop(class_node)}
    rows = _read_rows(table, features, weighting, states, executor)
    class_column = read_discrete_table(table, (class_node,), weighting, class_states, executor)
    class_indices, classes = _factorize_classes(class_column, rows.is_nonempty)
    if isinstance(rows, Samples):
        fit_forest = _create_mixture_fitter(split_by_class(rows, class_indices), executor)
    else:
        labels = Labels((*features, class_node), (*rows.labels.states, tuple(classes.tolist())))
        learner = DiscreteTreeLearner(rows, class_indices, executor)
        fit_forest = _create_network_fitter(learner, labels, DEFAULT_SMOOTHING, penalty=None)
    result = _fit_until_orientable(fit_forest, rows.labels, constraints, root_node)
    class_edges = [(class_node, name) for name in rows.labels.variables]
    return SearchResult(result.model, result.edges + class_edges, classes)


def _read_rows(
    table: Table,
    variables: tuple[Hashable, ...] | None,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
) -> Samples | EmpiricalDistribution:
    """Return `Samples` if each variable has two known states, and otherwise state codes."""
    rows = read_discrete_table(table, variables, weighting, states, executor)
    if not isinstance(rows, BinaryEmpiricalDistribution):
        return rows
    if all(pair[1] is not UnobservedState.POSITIVE for pair in rows.labels.states):
        # The reader rescales sampling weights, but a numeric smoothing is in their original units.
        return rows.samples.replace_weights(weighting.weights)
    known_states = [
        pair[:1] if pair[1] is UnobservedState.POSITIVE else pair for pair in rows.labels.states
    ]
    labels = Labels(rows.labels.variables, known_states)
    codes = np.array([rows.get_state_codes(v) for v in range(len(labels))])
    return EmpiricalDistribution(labels, codes, rows.weights, rows.is_frequency)


def _reject_zero_fields(labels: Labels) -> None:
    """Raise the ValueError for ``fields=False`` on a table that is not binary."""
    index = int(np.not_equal(labels.cardinalities, 2).argmax())
    raise ValueError(
        f"fields=False requires binary columns, but column {labels.variables[index]!r} has "
        f"{format_count(labels.cardinalities[index], 'state')}."
    )


def _create_tree_fitter(estimator: ParameterEstimator, penalty: str | None) -> _ForestFitter:
    """Return the fitter of a `TreeIsing`."""
    statistics = estimator.statistics
    labels = statistics.labels

    def compute_total_information() -> np.ndarray:
        return compute_information_matrix(statistics, estimator.executor).sum(axis=0)

    def fit_forest(required: list[Edge], forbidden: list[Edge]) -> _UndirectedFit:
        constraints = read_constraints(labels, estimator.fields, required, forbidden, penalty)
        tree = search_structure(estimator, constraints)
        model = wrap_tree(labels, tree)
        return _UndirectedFit(tree.forest, compute_total_information, lambda _: model)

    return fit_forest


def _create_mixture_fitter(
    class_samples: list[Samples], executor: ParallelExecutor
) -> _ForestFitter:
    """Return the fitter of a `TreeMixture` with a component for each class."""
    labels = class_samples[0].labels

    def fit_forest(required: list[Edge], forbidden: list[Edge]) -> _UndirectedFit:
        constraints = read_constraints(labels, True, required, forbidden, penalty=None)
        distribution, information = fit_tree_augmented(class_samples, constraints, executor)
        model = TreeMixture._from_distribution(distribution)
        forest = model.components[0]._tree.forest
        return _UndirectedFit(forest, lambda: information, lambda _: model)

    return fit_forest


def _create_network_fitter(
    learner: DiscreteTreeLearner, labels: Labels, smoothing: float, penalty: str | None
) -> _ForestFitter:
    """Return the fitter of a pgmpy network. ``labels`` end with the class variable, if any."""

    def fit_forest(required: list[Edge], forbidden: list[Edge]) -> _UndirectedFit:
        constraints = read_constraints(learner.labels, True, required, forbidden, penalty)
        return _UndirectedFit(
            learner.find_forest(constraints),
            learner.compute_total_information,
            lambda edges: _fit_network(learner, labels, edges, smoothing),
        )

    return fit_forest


def _fit_network(
    learner: DiscreteTreeLearner, labels: Labels, edges: list[Edge], smoothing: float
) -> DiscreteBayesianNetwork:
    """Fit the CPDs of a directed forest. The class variable, if any, is a parent of each node."""
    feature_count = len(learner.labels)
    edge_indices = index_edges(edges, labels)
    roots = np.setdiff1d(np.arange(feature_count), edge_indices[:, 1])
    forest = build_spanning_forest(feature_count, edge_indices, roots)
    class_scope = tuple(range(feature_count, len(labels)))
    factors = []
    for v, table in enumerate(learner.fit_tables(forest, smoothing)):
        parent = int(forest.parent[v])
        scope = (*class_scope, v) if parent == NO_PARENT else (*class_scope, parent, v)
        shape = [labels.cardinalities[index] for index in scope]
        factors.append(Factor(scope, compute_log(table.reshape(shape))))
    if class_scope:
        factors.append(Factor(class_scope, compute_log(learner.fit_class_prior(smoothing))))
    return build_bayesian_network(labels, factors, [*class_scope, *forest.order.tolist()])


def _factorize_classes(
    class_column: EmpiricalDistribution, is_nonempty: np.ndarray
) -> tuple[np.ndarray, pd.Index]:
    """Return each row's class index, and the classes that have a non-empty row, in state order.

    The index is -1 where the class is missing or has no such row.
    """
    (class_node,) = class_column.labels.variables
    (states,) = class_column.labels.states
    codes = class_column.get_state_codes(0)
    class_codes = np.unique(codes[is_nonempty & (codes >= 0)])
    class_indices = pd.Index(class_codes).get_indexer(pd.Index(codes))
    classes = pd.Index([states[code] for code in class_codes], tupleize_cols=False)
    if len(classes) < 2:
        raise ValueError(
            f"class_node {class_node!r} must have at least 2 classes, got {len(classes)}."
        )
    return class_indices, classes


def _fit_until_orientable(
    fit_forest: _ForestFitter,
    labels: Labels,
    constraints: SearchConstraints,
    root_node: Hashable | None,
) -> SearchResult:
    """Call ``fit_forest`` until its result can be directed as constrained."""
    forbidden_pairs = constraints.forbidden_pairs
    while True:  # each iteration excludes at least one more pair, so the loop terminates
        fit = fit_forest(constraints.required_pairs, forbidden_pairs)
        edges = orient_edges(
            labels.variables,
            fit.forest.edges,
            constraints,
            root_index=_choose_root(fit, labels, root_node),
            is_root_fixed=root_node is not None,
        )
        conflicts = find_conflicts(edges, constraints)
        if not conflicts:
            return SearchResult(fit.build_model(edges), edges)
        forbidden_pairs = forbidden_pairs + conflicts


def _choose_root(fit: _UndirectedFit, labels: Labels, root_node: Hashable | None) -> int:
    """Return the index of ``root_node``, or else of the most informative variable."""
    if root_node is not None:
        return labels.get_index(root_node)
    return int(fit.compute_total_information().round(_INFORMATION_DECIMALS).argmax())
