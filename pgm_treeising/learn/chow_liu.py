"""Chow and Liu's algorithm: the maximum-likelihood tree."""

from collections.abc import Iterable
from typing import Any

from ..data import TableLike, WeightArguments, WeightType
from ..distributions import ModelLike, ParametricDistribution
from ..labels.edges import Edge
from ..model import TreeIsing, wrap_tree
from ..parallel import ParallelExecutor
from .arguments import NamedForest, validate_fit_options
from .constraints import read_constraints
from .moment_match import moment_match, project_distribution
from .pair_counts import PairCounts
from .parameters import ParameterEstimator
from .training_data import open_training_data
from .tree_estimation import search_structure


def chow_liu(
    data: TableLike | PairCounts | ModelLike,
    *,
    fields: bool = True,
    smoothing: float | str = "auto",
    weights: Any = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    penalty: str | None = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> TreeIsing:
    """Learn the maximum-likelihood tree model over all variables of ``data``.

    Parameters
    ----------
    data : TableLike, PairCounts or ModelLike
        Values may be missing at random; the result then estimates the complete table's tree. A
        model is approximated by its best tree.
    fields : bool, default=True
        Whether to fit external fields. Edges are ranked by mutual information if True, and by
        absolute correlation if False.
    smoothing : float or "auto", default="auto"
        The number of pseudo-rows. See `moment_match`.
    weights : array-like of shape (row_count,), optional
        A non-negative weight for each row.
    weight_type : {"frequency", "sampling"}, optional
        The meaning of ``weights``. See `moment_match` for how it is inferred by default.
    states : (negative, positive) or dict of such pairs, optional
        The two states of the variables whose values do not determine them.
    required : list of edges, default=()
        Edges that the tree must have.
    forbidden : list of edges, default=()
        Edges that the tree must not have. The result may then be a forest.
    penalty : {None, "bic"}, default=None
        "bic" keeps only the edges that increase the log-likelihood by more than ½ ln n.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    TreeIsing
        The fitted model, with a variable for each column.

    Raises
    ------
    ValueError
        If the required edges have a cycle or include a forbidden edge.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, chow_liu
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> chow_liu(model.sample(1000, seed=0)).edges
    (('rain', 'wet'), ('wet', 'slip'))
    """
    validate_fit_options(fields, smoothing)
    executor = ParallelExecutor(n_jobs, show_progress)
    weighting = WeightArguments(weights, weight_type)
    training = open_training_data(data, weighting, states, smoothing=smoothing)
    source = training.distribution
    if source is not None:
        if penalty is not None:
            raise ValueError(
                f"penalty must be None when data is a model, which has no rows, not {penalty!r}."
            )
        constraints = read_constraints(source.labels, fields, required, forbidden, penalty)
        forest = constraints.find_best_forest(source.compute_pair_moments(executor), smoothing=0.0)
        return project_distribution(source, NamedForest(source.labels.variables, forest), fields)
    statistics = training.read_statistics(None, executor)
    constraints = read_constraints(statistics.labels, fields, required, forbidden, penalty)
    estimator = ParameterEstimator(statistics, fields, smoothing, executor)
    return wrap_tree(statistics.labels, search_structure(estimator, constraints))


def project_onto_tree(source: ParametricDistribution, tree: NamedForest | None) -> TreeIsing:
    """Return the projection of ``source`` onto ``tree``, or onto its best tree if that is None."""
    return chow_liu(source) if tree is None else moment_match(source, tree)
