"""Moment matching: the maximum-likelihood model on a known tree."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ..core.tree import build_tree_from_joints
from ..data import TableLike, WeightArguments, WeightType
from ..distributions import Distribution, ModelLike
from ..labels import require_two_states
from ..model import TreeIsing, wrap_tree
from ..parallel import ParallelExecutor
from .arguments import NamedForest, read_tree, validate_fit_options
from .missing.latent import (
    canonicalize_latent_signs,
    read_latent_variables,
    read_samples_with_latents,
)
from .pair_counts import PairCounts
from .parameters import ParameterEstimator
from .sufficient_statistics import SufficientStatistics
from .training_data import open_training_data
from .tree_estimation import fit_parameters


def moment_match(
    data: TableLike | PairCounts | ModelLike,
    tree: Any,
    *,
    fields: bool = True,
    smoothing: float | str = "auto",
    weights: Any = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    hidden: Iterable[Hashable] = (),
    seed: Any = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> TreeIsing:
    """Fit the model on a known tree whose edge marginals are those of ``data``.

    Parameters
    ----------
    data : TableLike, PairCounts or ModelLike
        Rows may have missing values. A model is projected onto the tree.
    tree : list of edges, networkx graph, pgmpy network or TreeIsing
        Its nodes are the variables, in the order of the data's columns or of a `TreeIsing`.
    fields : bool, default=True
        Whether to fit external fields. False matches only the edge correlations, which is the
        paper's estimator.
    smoothing : float or "auto", default="auto"
        A number s adds s/4 to each entry of each edge's contingency table. "auto" adds nothing if
        no such entry is zero, and otherwise at most one pseudo-row, distributed so that it
        introduces no dependence.
    weights : array-like of shape (row_count,), optional
        A non-negative weight for each row.
    weight_type : {"frequency", "sampling"}, optional
        Frequency weights count identical observations. Sampling weights are relative, and the
        sample size is Kish's. With None, fractional weights are sampling weights, and integers are
        frequencies if the smallest positive one is 1, or if the rows are distinct and list at least
        half of the possible patterns. Other integers raise ValueError.
    states : (negative, positive) or dict of such pairs, optional
        The two states of the variables whose values do not determine them.
    hidden : list of variables, default=()
        Latent variables: nodes of the tree that have no column. They come last in the model, and
        by default have the most frequent pair of states among the columns.
    seed : int or Generator, optional
        For the random initializations of EM with latent variables.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    TreeIsing
        The fitted model.

    Raises
    ------
    ValueError
        If ``tree`` has a cycle or a collider, or a node that is neither a column nor in ``hidden``.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgm_treeising import moment_match
    >>> rows = pd.DataFrame({"a": [0, 0, 1, 1, 1], "b": [0, 1, 0, 1, 1]})
    >>> moment_match(rows, [("a", "b")]).query(["b"], {"a": 1}).values.round(3)
    array([0.333, 0.667])
    """
    validate_fit_options(fields, smoothing)
    executor = ParallelExecutor(n_jobs, show_progress)
    weighting = WeightArguments(weights, weight_type)
    training = open_training_data(data, weighting, states, smoothing=smoothing)
    latents = read_latent_variables(hidden, training.data)
    structure = read_tree(tree, training.data, latents)
    if training.distribution is not None:
        return project_distribution(training.distribution, structure, fields)
    if latents:
        rows = read_samples_with_latents(
            training.data, structure.variables, len(latents), weighting, states, executor
        )
        statistics = SufficientStatistics.from_samples(rows, structure.forest, executor)
        estimator = ParameterEstimator(statistics, fields, smoothing, executor, seed)
        fitted_tree = canonicalize_latent_signs(estimator.fit_mle(structure.forest), len(latents))
    else:
        statistics = training.read_statistics(structure, executor)
        estimator = ParameterEstimator(statistics, fields, smoothing, executor)
        fitted_tree = fit_parameters(estimator, structure.forest)
    return wrap_tree(statistics.labels, fitted_tree)


def project_distribution(source: Distribution, tree: NamedForest, fields: bool) -> TreeIsing:
    """Return the paper's Π_T(P): the model on ``tree`` with the edge marginals of ``source``."""
    indices = source.labels.get_indices(list(tree.variables))
    labels = source.labels.select_variables(indices)
    require_two_states(labels)
    log_joints = source.compute_log_pair_joints(indices[tree.forest.families])
    if not fields:
        log_joints = np.logaddexp(log_joints, log_joints[:, ::-1, ::-1])
    return wrap_tree(labels, build_tree_from_joints(tree.forest, log_joints))
