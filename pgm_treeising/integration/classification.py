"""A generative classifier: mixtures of trees for each class, combined by Bayes' rule."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from ..core import Mixture
from ..core.tree import compute_log
from ..data import Samples, TableLike, open_table
from ..data.categorical_inference import read_encoded_samples
from ..data.weights import read_sample_weight
from ..distributions import MixtureDistribution
from ..learn.classification.class_models import fit_fixed_size_mixtures
from ..learn.classification.stacking import WeightedModels, fit_stacked_classifier
from ..learn.tree_mixture import read_components, validate_mixture_width
from ..model import CategoricalMixture, TreeMixture
from ..parallel import ParallelExecutor

_BLOCK_VALUE_COUNT = 1 << 20  # of one task, which then takes milliseconds for each model

type ClassModel = TreeMixture | CategoricalMixture

#: A weight w and a model of each class c, for the factor P(x | c)^w of the posterior. It is a
#: built-in tuple, so that pickles do not name this module.
type LikelihoodFactor = tuple[float, list[ClassModel]]


class ClassConditionalFit(NamedTuple):
    """The result of `fit_class_models`."""

    factors: list[LikelihoodFactor]  #: the first has the mixture fitted to each class's rows
    prior: np.ndarray  #: P(class)


def fit_class_models(
    data: TableLike,
    class_indices: np.ndarray,
    *,
    components: int | str,
    sample_weight: Any,
    states: Any,
    seed: int,
    n_jobs: int,
) -> ClassConditionalFit:
    """Fit the calibrated stack, or for an integer ``components`` one mixture to each class.

    The states and the weight type are inferred from the entire table, so all classes share them.

    Parameters
    ----------
    data : TableLike
        The features.
    class_indices : ndarray of shape (row_count,)
        The class of each row, from 0 to the number of classes minus 1.
    components, states, seed, n_jobs
        As in `pgm_treeising.tree_mixture`.
    sample_weight : array-like, float or None
        Row weights, with scikit-learn's meaning.
    """
    table = open_table(data)
    component_count = read_components(components)
    validate_mixture_width(len(table.columns))
    weight_arguments = read_sample_weight(sample_weight, table)
    executor = ParallelExecutor(n_jobs)
    samples, encoder = read_encoded_samples(table, weight_arguments, states, executor)
    class_weights = np.bincount(class_indices, weights=samples.weights)
    prior = class_weights / class_weights.sum()
    if component_count is None:
        weighted_models = fit_stacked_classifier(samples, class_indices, prior, seed, executor)
    else:
        mixtures = fit_fixed_size_mixtures(samples, class_indices, component_count, seed, executor)
        weighted_models = [WeightedModels(1.0, mixtures)]

    def build_model(mixture: Mixture) -> ClassModel:
        distribution = MixtureDistribution.from_fitted_mixture(samples.labels, mixture)
        if encoder is None:
            return TreeMixture._from_distribution(distribution)
        return CategoricalMixture._from_distribution(encoder, distribution)

    factors = [(weight, list(map(build_model, mixtures))) for weight, mixtures in weighted_models]
    return ClassConditionalFit(factors, prior)


def compute_class_log_posteriors(
    factors: Sequence[LikelihoodFactor], prior: np.ndarray, data: TableLike, *, n_jobs: int
) -> np.ndarray:
    """Return ln P(class | the observed values of a row), of shape (row_count, class_count)."""
    executor = ParallelExecutor(n_jobs)
    _, (first_model, *_) = factors[0]

    def apply_bayes_rule(score_rows: Callable[[Any], np.ndarray]) -> np.ndarray:
        log_likelihoods = sum(
            weight * np.column_stack([score_rows(model._distribution) for model in models])
            for weight, models in factors
        )
        return log_softmax(compute_log(prior) + log_likelihoods, axis=1)

    if isinstance(first_model, CategoricalMixture):
        rows = first_model._read_rows(data, executor)
        return apply_bayes_rule(lambda each: each.compute_log_likelihoods(rows, executor))

    def compute_block_log_posteriors(block: Samples) -> np.ndarray:
        return apply_bayes_rule(lambda each: each.compute_log_likelihoods(block.bits))

    samples = first_model._create_reader(data).read_samples(None, executor)
    blocks = executor.map(compute_block_log_posteriors, samples.split_rows(_BLOCK_VALUE_COUNT))
    return np.concatenate([np.empty((0, len(prior))), *blocks])
