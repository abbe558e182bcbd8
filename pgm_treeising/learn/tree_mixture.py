"""Learning a mixture of trees, as an ensemble for prediction or as latent classes."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..core import Forest
from ..core.forest import build_forest_from_parents
from ..core.inference.sampling import spawn_generators
from ..data import Samples, TableLike, TableReader, WeightArguments, WeightType, open_table
from ..distributions import MixtureDistribution, ModelLike, ParametricDistribution
from ..formatting import format_count
from ..labels import require_two_states
from ..limits import (
    MAX_COMPONENTS,
    MAX_PAIRWISE_REPEATED,
    TooMuchWork,
    TooWide,
    validate_variable_count,
)
from ..model import TreeMixture
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .arguments import NamedForest, read_tree, validate_fit_options
from .chow_liu import project_onto_tree
from .convergence import DEFAULT_MAX_ITER
from .missing.mcar import diagnose_samples
from .mixture.ensemble import ENSEMBLE_SIZE, EnsembleLearner
from .mixture.latent_classes import fit_latent_classes
from .sufficient_statistics import SufficientStatistics
from .training_data import open_training_data
from .tree_estimation import fit_default_tree

_MAX_LATENT_CLASSES = 16  # a larger mixture is an ensemble, whose components are not identifiable
_MODEL_SAMPLE_COUNT = 50_000  # rows drawn when data is a model


class MixtureOptions(NamedTuple):
    """The validated arguments of `tree_mixture` that control the fit."""

    component_count: int | None = None  #: None for "auto"
    smoothing: float | str = "auto"
    n_init: int | None = None
    max_iter: int = DEFAULT_MAX_ITER


def tree_mixture(
    data: TableLike | ModelLike,
    *,
    components: int | str = "auto",
    tree: Any = None,
    smoothing: float | str = "auto",
    n_init: int | None = None,
    max_iter: int | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    seed: Any = None,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> TreeMixture:
    """Learn a mixture of tree models, for a source that is not a tree. Inference stays exact.

    Parameters
    ----------
    data : TableLike or ModelLike
        Rows may have missing values. From a model or binary network, 50,000 rows are drawn.
    components : int or "auto", default="auto"
        "auto" is for prediction: a stacked ensemble of 64 components, or `chow_liu`'s tree alone if
        cross-validation prefers it. 2 to 16 gives latent classes, by exact EM. 17 to 1,024 gives
        a stacked ensemble of that size, and 1 gives `chow_liu`'s tree.
    tree : list of edges, networkx graph, pgmpy network or TreeIsing, optional
        A fixed structure for all components. An empty list means no edges, on all columns.
    smoothing : float or "auto", default="auto"
        For latent classes, the number of pseudo-rows, spread over the classes; "auto" is 1, and 0
        is maximum likelihood. For one component, as for `chow_liu`. An ensemble's smoothing is
        always cross-validated.
    n_init : int, optional
        The number of starting points for latent classes.
    max_iter : int, optional
        The maximum number of EM iterations in a run; 1,000 by default. Reaching it raises
        scikit-learn's ``ConvergenceWarning``.
    weights : array-like of shape (row_count,), optional
        A non-negative weight for each row.
    weight_type : {"frequency", "sampling"}, optional
        The meaning of ``weights``. See `moment_match` for how it is inferred by default.
    states : (negative, positive) or dict of such pairs, optional
        The two states of the variables whose values do not determine them.
    seed : int or Generator, optional
        For an ensemble's folds and runs. Latent classes do not depend on it.
    n_jobs : int, optional
        The maximum number of threads; all cores by default. The result does not depend on it.
    show_progress : bool, default=True
        Whether to show a progress bar during long computations.

    Returns
    -------
    TreeMixture
        The fitted mixture, with its components in descending order of weight.

    Raises
    ------
    ValueError
        If ``components`` exceeds the number of non-empty rows.
    TooWide
        If there are more than 3,000 variables or 1,024 components.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from pgm_treeising import chow_liu, tree_mixture
    >>> pixels = load_digits().data > 7
    >>> models = [chow_liu(pixels[::2]), tree_mixture(pixels[::2], seed=0)]
    >>> [round(model.log_prob(pixels[1::2]).mean()) for model in models]
    [-21, -17]
    """
    options = read_mixture_options(components, smoothing, n_init, max_iter)
    executor = ParallelExecutor(n_jobs, show_progress)
    weighting = WeightArguments(weights, weight_type)
    training = open_training_data(data, weighting, states, rows_required_by="tree_mixture")
    structure = read_mixture_structure(tree, training.data, training.get_variables())
    validate_mixture_width(training.count_variables(structure))
    source = training.distribution
    if source is None:
        rows = training.read_samples(structure, executor)
    else:
        rows = _draw_samples(source, structure, seed, executor)
    distribution = fit_mixture(rows, options, structure and structure.forest, seed, executor)
    model = TreeMixture._from_distribution(distribution)
    if source is not None and len(model.components) == 1:
        with suppress(TooMuchWork, TooWide):  # an exact projection has no sampling error
            return TreeMixture([project_onto_tree(source, structure)])
    return model


def read_mixture_options(
    components: object, smoothing: Any = "auto", n_init: object = None, max_iter: object = None
) -> MixtureOptions:
    """Return the validated options. Raise if one does not apply to ``components``."""
    component_count = read_components(components)
    validate_fit_options(True, smoothing)
    is_ensemble = component_count is None or component_count > _MAX_LATENT_CLASSES
    if is_ensemble and (smoothing != "auto" or n_init is not None):
        name, value = ("smoothing", smoothing) if n_init is None else ("n_init", n_init)
        raise ValueError(
            f"{name}={value!r} applies to components from 1 to {_MAX_LATENT_CLASSES}. With "
            f"components={components!r}, cross-validation chooses it."
        )
    return MixtureOptions(
        component_count,
        smoothing,
        None if n_init is None else validate_integer("n_init", n_init, 1),
        DEFAULT_MAX_ITER if max_iter is None else validate_integer("max_iter", max_iter, 1),
    )


def read_mixture_structure(
    tree: Any, data: Any, variables: Sequence[Hashable]
) -> NamedForest | None:
    """Return the ``tree`` argument. An empty list means no edges on all ``variables``."""
    if tree is None:
        return None
    if isinstance(tree, (list, tuple)) and not tree:
        return NamedForest(tuple(variables), build_forest_from_parents(np.full(len(variables), -1)))
    return read_tree(tree, data)


def read_components(components: object) -> int | None:
    """Return the validated number of components, or None for "auto"."""
    if isinstance(components, str) and components == "auto":
        return None
    component_count = validate_integer('components, unless "auto",', components, 1)
    if component_count > MAX_COMPONENTS:
        raise TooWide(f"components is {component_count:,}, and the limit is {MAX_COMPONENTS:,}.")
    return component_count


def validate_mixture_width(variable_count: int, caller_name: str = "tree_mixture") -> None:
    """Raise `TooWide`, naming the caller, if there are too many variables to fit a mixture."""
    validate_variable_count(variable_count, caller_name, MAX_PAIRWISE_REPEATED, "Use chow_liu.")


def fit_mixture(
    samples: Samples,
    options: MixtureOptions,
    forest: Forest | None,
    seed: Any,
    executor: ParallelExecutor,
) -> MixtureDistribution:
    """Return the mixture that `tree_mixture` fits to ``samples``.

    If the samples encode categorical variables, ``forest`` must contain their chains.
    """
    component_count = options.component_count
    marginals = samples.count_marginals()
    row_count = int(marginals.total_weight) if marginals.is_frequency else marginals.row_count
    if component_count is not None and component_count > row_count:
        raise ValueError(
            f"components is {component_count}, but the table has "
            f"{format_count(row_count, 'row')} with an observed value."
        )
    if component_count == 1 and samples.categorical_encoding is None:
        return _fit_single_tree(samples, forest, options.smoothing, executor)
    if component_count is not None and component_count <= _MAX_LATENT_CLASSES:
        mixture = fit_latent_classes(
            samples,
            component_count,
            forest,
            smoothing=options.smoothing,
            n_init=options.n_init,
            max_iter=options.max_iter,
            executor=executor,
        )
        return MixtureDistribution.from_fitted_mixture(samples.labels, mixture)

    (rng,) = spawn_generators(seed, 1)
    missingness = diagnose_samples(samples, executor)
    learner = EnsembleLearner(
        samples,
        missingness,
        rng,
        executor,
        forest,
        component_count or ENSEMBLE_SIZE,
        options.max_iter,
    )
    if component_count is None and learner.validation.prefers_tree(forest):
        return _fit_single_tree(samples, forest, "auto", executor)
    return MixtureDistribution.from_fitted_mixture(samples.labels, learner.fit_stack())


def _fit_single_tree(
    samples: Samples, forest: Forest | None, smoothing: float | str, executor: ParallelExecutor
) -> MixtureDistribution:
    statistics = SufficientStatistics.from_samples(samples, forest, executor)
    tree = fit_default_tree(statistics, forest, executor, smoothing)
    return MixtureDistribution.from_trees(samples.labels, [tree], np.zeros(1))


def _draw_samples(
    source: ParametricDistribution, tree: NamedForest | None, seed: Any, executor: ParallelExecutor
) -> Samples:
    """Return training rows from ``source``, over the variables of ``tree`` or over all."""
    labels = source.labels
    if tree is not None:
        labels = labels.select_variables(labels.get_indices(list(tree.variables)))
    require_two_states(labels)
    _, sampling_rng = spawn_generators(seed, 2)  # `fit_mixture` uses the first
    table = open_table(source.sample(_MODEL_SAMPLE_COUNT, sampling_rng, executor))
    return TableReader(table, labels, partial=False).read_samples(None, executor)
