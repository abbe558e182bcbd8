"""A calibrated classifier: P(c | x) ∝ P(c) Π_m P_m(x | c)^w_m, with cross-validated weights w.

The members m are a separate mixture for each class, naive Bayes, and a joint mixture of the
features and the class. The weights need not sum to 1, so they also act as an inverse temperature.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core import Mixture
from ...core.inference.mixture_queries import score_mixture
from ...core.inference.sampling import spawn_generators
from ...core.tree import compute_log
from ...data import Samples
from ...parallel import ParallelExecutor
from ..mixture.resampling import Resample
from .class_models import (
    fit_joint_mixtures,
    fit_naive_bayes,
    fit_separate_mixtures,
    resample_classes,
)

_FOLD_COUNT = 4  # each fit has 3/4 of the rows, so it is about as overconfident as the final one
_MIN_VALIDATION_ROWS = 2000  # ample for three weights: later folds are then skipped
# The standard deviation of each weight's Gaussian prior, whose mean gives the members' average.
# It matters where the classes are nearly separable, and the likelihood has no finite maximum.
_WEIGHT_PRIOR_SCALE = 0.2

#: One or more runs, each with a mixture for each class. Their log-likelihoods are averaged.
type Member = list[list[Mixture]]


class WeightedModels(NamedTuple):
    """A factor P(x | c)^weight of the posterior."""

    weight: float
    mixtures: list[Mixture]  #: P(x | c) for each class c


class _Fold(NamedTuple):
    """One stratified split. Both fields have an entry for each class."""

    training: list[Resample]
    validation: list[Samples]


def fit_stacked_classifier(
    samples: Samples,
    class_indices: np.ndarray,
    prior: np.ndarray,
    seed: Any,
    executor: ParallelExecutor,
) -> list[WeightedModels]:
    """Return the factors of the posterior. The first has the separate mixture of each class."""
    (rng,) = spawn_generators(seed, 1)
    resamples = resample_classes(samples, class_indices, rng)

    def fit_members(training: Sequence[Resample]) -> list[Member]:
        return [
            [fit_separate_mixtures(training, rng, executor)],
            [fit_naive_bayes(training)],
            fit_joint_mixtures(training, rng, executor),
        ]

    members = fit_members(resamples)
    scores = [np.empty((len(members), len(prior), 0))]
    labels = [np.empty(0, np.intp)]
    for fold in _split_folds(resamples, rng):
        validation = Samples.concatenate(fold.validation)
        fold_members = fit_members(fold.training)
        scores.append(
            np.array([_score_member(each, validation, executor) for each in fold_members])
        )
        labels.append(np.arange(len(prior)).repeat([len(rows) for rows in fold.validation]))

    # The resampled rows of a class share its weight, in units of one independent observation.
    class_weights = np.bincount(class_indices, samples.row_weights * samples.is_nonempty)
    class_sizes = class_weights / samples.count_marginals().effective_row_weight
    class_row_weights = class_sizes / [len(resample.samples) for resample in resamples]
    row_labels = np.concatenate(labels)
    weights = fit_member_weights(
        np.concatenate(scores, axis=2), row_labels, class_row_weights[row_labels], prior
    )
    return [
        WeightedModels(float(weight) / len(member), mixtures)
        for weight, member in zip(weights, members)
        for mixtures in member
    ]


def fit_member_weights(
    scores: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Return the non-negative weights of a penalized conditional logit.

    They are then multiplied by (χ² − 1) / χ², where χ² is the likelihood-ratio statistic against
    the prior. This removes the gain expected by chance.

    The likelihood is conditional on the classes that have validation rows, as in a case-control
    study. A class with a single observation has none, which is no evidence against its model.

    Parameters
    ----------
    scores : ndarray of shape (member_count, class_count, row_count)
        The out-of-fold ln P_m(x | c).
    labels, row_weights : ndarray of shape (row_count,)
        Each row's class index, and the number of observations that it represents.
    prior : ndarray of shape (class_count,)
        P(c), whose logarithm is the offset.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    member_count, class_count, row_count = scores.shape
    equal_weights = np.full(member_count, 1 / member_count)
    is_validated = np.bincount(labels, row_weights, minlength=class_count) > 0
    if np.count_nonzero(is_validated) < 2:  # the conditional likelihood is constant
        return equal_weights
    row_indices = np.arange(row_count)
    score_differences = scores - scores[:, labels, row_indices][:, None]
    log_prior = compute_log(prior * is_validated)[:, None]
    total_weight = row_weights.sum()

    def compute_log_posteriors(weights: np.ndarray) -> np.ndarray:
        logits = log_prior + np.einsum("m,mci->ci", weights, score_differences)
        return log_softmax(logits, axis=0)

    def compute_log_loss(log_posteriors: np.ndarray) -> float:
        # A row whose class is excluded has weight zero, and must not contribute 0 · ∞.
        row_terms = np.where(is_validated[labels], log_posteriors[labels, row_indices], 0)
        return -(row_weights * row_terms).sum()

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_posteriors = compute_log_posteriors(weights)
        z_scores = (weights - equal_weights) / _WEIGHT_PRIOR_SCALE
        loss = compute_log_loss(log_posteriors) + (z_scores**2).sum() / 2
        gradient = np.einsum("mci,ci->m", score_differences, row_weights * np.exp(log_posteriors))
        return loss / total_weight, (gradient + z_scores / _WEIGHT_PRIOR_SCALE) / total_weight

    bounds = [(0, None)] * member_count
    weights = minimize(compute_loss_and_gradient, equal_weights, jac=True, bounds=bounds).x
    null_loss = compute_log_loss(compute_log_posteriors(np.zeros(member_count)))
    chi_square = 2 * (null_loss - compute_log_loss(compute_log_posteriors(weights)))
    return weights * (1 - 1 / max(chi_square, 1))


def _split_folds(resamples: Sequence[Resample], rng: np.random.Generator) -> Iterator[_Fold]:
    """Yield as many non-empty folds as validation needs."""
    class_fold_indices = [_assign_folds(resample, rng) for resample in resamples]
    validated_count = 0
    for fold_index in range(_FOLD_COUNT):
        fold = _Fold(training=[], validation=[])
        for resample, fold_indices in zip(resamples, class_fold_indices):
            is_validation = fold_indices == fold_index
            fold.training.append(resample.select_rows(np.flatnonzero(~is_validation)))
            fold.validation.append(resample.samples.select_rows(np.flatnonzero(is_validation)))
        row_count = sum(map(len, fold.validation))
        if row_count == 0 or validated_count >= _MIN_VALIDATION_ROWS:
            return
        validated_count += row_count
        yield fold


def _assign_folds(resample: Resample, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold, which copies share, or -1 if training needs the only observation."""
    observation_count = int(resample.observation_ids.max()) + 1
    ranks = rng.permutation(observation_count)[resample.observation_ids]
    return np.where(observation_count > 1, ranks % _FOLD_COUNT, -1)


def _score_member(member: Member, samples: Samples, executor: ParallelExecutor) -> np.ndarray:
    """Return the (class_count, row_count) log-likelihoods, averaged over the member's runs."""
    total = np.zeros((len(member[0]), len(samples)))
    for mixtures in member:
        total += list(executor.map(lambda mixture: score_mixture(mixture, samples.bits), mixtures))
    return total / len(member)
