"""Estimators of P(features | class). Each returns a list with a mixture for each class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import Mixture, Tree
from ...core.bit_planes import BitPlanes, concatenate_rows, pack_bits
from ...core.domain_wall import DomainWallEncoding
from ...core.estimation.m_step import build_independent_mixture
from ...core.forest import build_forest_from_parents
from ...core.inference.sampling import spawn_generators
from ...core.mixture import condition_mixture, stack_trees
from ...core.tree import compute_log
from ...data import Samples
from ...parallel import ParallelExecutor
from ..mixture.ensemble import ENSEMBLE_SIZE
from ..mixture.resampling import Resample, remove_weights
from ..mixture.stochastic_em import DEFAULT_RUN_SIZE, DEFAULT_SHRINKAGE, StochasticEM
from ..tree_mixture import MixtureOptions, fit_mixture

_PSEUDO_ROWS = 2.0  # for a marginal probability, as in Laplace's rule of succession
_UNIFORM_PSEUDO_ROWS = 1.0  # for a pooled marginal, shared equally among the variable's states


def split_by_class(samples: Samples, class_indices: np.ndarray) -> list[Samples]:
    """Return the rows of each class, from class 0 up. Rows with the index -1 are omitted."""
    class_count = class_indices.max() + 1
    return [samples.select_rows(np.flatnonzero(class_indices == c)) for c in range(class_count)]


def resample_classes(
    samples: Samples, class_indices: np.ndarray, rng: np.random.Generator
) -> list[Resample]:
    """Return unweighted training rows for each class.

    A feature that only other classes observe is drawn from its pooled marginal. Its distribution
    in the class is otherwise not identified, and would drift during EM.
    """
    encoding = samples.encoding
    pooled_means = _estimate_pooled_means(_count_observations(samples), encoding)
    is_observed = samples.bits.observed_mask.any(axis=1)
    resamples = []
    for class_samples in _select_training_rows(samples, class_indices):
        resample = remove_weights(class_samples, rng)
        bits = resample.samples.bits
        planes = bits.planes.copy()
        is_unidentified = is_observed & ~bits.observed_mask.any(axis=1)
        for variable in np.unique(encoding.variable_indices[is_unidentified]):
            spins = encoding.variable_indices == variable
            # The spins of a chain share one quantile for each row, so they encode a valid state.
            is_positive = rng.random(bits.row_count) < pooled_means[spins, None]
            planes[:, spins] = pack_bits(np.stack([~is_positive, is_positive]))
        imputed = replace(resample.samples, bits=bits._replace(planes=planes))
        copy_ratio = max(resample.copy_ratio, 1.0)  # a subsample has only its own rows' precision
        resamples.append(Resample(imputed, resample.observation_ids, copy_ratio))
    return resamples


def fit_fixed_size_mixtures(
    samples: Samples,
    class_indices: np.ndarray,
    component_count: int,
    seed: Any,
    executor: ParallelExecutor,
) -> list[Mixture]:
    """Return `tree_mixture`'s fit to each class, with at most one component for each row."""
    log_evidence = _compute_marginal_evidence(_count_observations(samples), samples.encoding)
    class_samples = _select_training_rows(samples, class_indices)
    mixtures = []
    for rows, rng in zip(class_samples, spawn_generators(seed, len(class_samples))):
        marginals = rows.count_marginals()
        options = MixtureOptions(min(component_count, marginals.row_count))
        mixture = fit_mixture(rows, options, None, rng, executor).mixture
        # A feature that the class never observes is fitted as uniform: give it the pooled marginal.
        is_unobserved = ~marginals.state_counts.any(axis=0)
        mixtures.append(condition_mixture(mixture, log_evidence * is_unobserved[:, None]))
    return mixtures


def fit_separate_mixtures(
    resamples: Sequence[Resample], rng: np.random.Generator, executor: ParallelExecutor
) -> list[Mixture]:
    """Return an ensemble for each class, fitted to the rows of that class alone."""
    mixtures = []
    for resample in resamples:
        em = StochasticEM(resample.samples.bits, resample.samples.encoding, None, executor)
        shrinkage = DEFAULT_SHRINKAGE * resample.copy_ratio
        mixtures.append(em.fit_ensemble(ENSEMBLE_SIZE, DEFAULT_RUN_SIZE, shrinkage, rng))
    return mixtures


def fit_naive_bayes(resamples: Sequence[Resample]) -> list[Mixture]:
    """Return independent features for each class, with means shrunk towards the pooled means."""
    state_counts = np.array(
        [_count_observations(resample.samples) / resample.copy_ratio for resample in resamples]
    )
    encoding = resamples[0].samples.encoding
    pooled_means = _estimate_pooled_means(state_counts.sum(axis=0), encoding)
    positive_counts = state_counts[:, 1] + _PSEUDO_ROWS * pooled_means
    class_means = positive_counts / (state_counts.sum(axis=1) + _PSEUDO_ROWS)
    return [build_independent_mixture(means[None], np.ones(1), encoding) for means in class_means]


def fit_joint_mixtures(
    resamples: Sequence[Resample], rng: np.random.Generator, executor: ParallelExecutor
) -> list[list[Mixture]]:
    """Fit runs to the features and the class together, and condition each run on each class.

    The class is dummy-coded: each class but the first has an indicator variable.
    """
    class_count = len(resamples)
    class_codes = np.eye(class_count, dtype=bool)[:, 1:]
    class_states = np.stack([~class_codes, class_codes], axis=1)  # (class, state, indicator)
    tables = []
    for resample, states in zip(resamples, class_states):
        planes, row_count = resample.samples.bits
        indicator_planes = pack_bits(states[:, :, None].repeat(row_count, axis=2))
        tables.append(BitPlanes(np.concatenate([planes, indicator_planes], axis=1), row_count))
    cardinalities = resamples[0].samples.encoding.cardinalities + (2,) * (class_count - 1)
    em = StochasticEM(concatenate_rows(tables), DomainWallEncoding(cardinalities), None, executor)
    run_sizes = [DEFAULT_RUN_SIZE] * (ENSEMBLE_SIZE // DEFAULT_RUN_SIZE)
    runs = em.fit_runs(run_sizes, DEFAULT_SHRINKAGE, rng)
    return [_condition_on_classes(run.mixture, class_codes) for run in runs]


def _condition_on_classes(joint: Mixture, class_codes: np.ndarray) -> list[Mixture]:
    """Return the mixture over the features, given each row of ``class_codes``.

    The indicators are the last variables of ``joint``. Their children become roots.
    """
    feature_count = joint.parent.shape[1] - class_codes.shape[1]
    parents = joint.parent[:, :feature_count]
    has_indicator_parent = parents >= feature_count
    feature_parents = np.where(has_indicator_parent, -1, parents)
    forests = [build_forest_from_parents(parent) for parent in feature_parents]
    mixtures = []
    for code in class_codes:
        is_allowed = np.vstack([np.ones((feature_count, 2)), np.column_stack([~code, code])])
        posterior = condition_mixture(joint, compute_log(is_allowed))
        log_tables = posterior.log_table[:, :feature_count].copy()
        parent_states = code[parents[has_indicator_parent] - feature_count].astype(np.intp)
        log_marginals = log_tables[(*np.nonzero(has_indicator_parent), parent_states)]
        log_tables[has_indicator_parent] = log_marginals[:, None]
        trees = [Tree(forest, log_table) for forest, log_table in zip(forests, log_tables)]
        mixtures.append(stack_trees(trees, posterior.log_weights))
    return mixtures


def _select_training_rows(samples: Samples, class_indices: np.ndarray) -> list[Samples]:
    """Return the rows of each class, or all rows for a class that has no non-empty row."""
    return [
        class_samples if class_samples.is_nonempty.any() else samples
        for class_samples in split_by_class(samples, class_indices)
    ]


def _estimate_pooled_means(state_counts: np.ndarray, encoding: DomainWallEncoding) -> np.ndarray:
    """Return the smoothed mean of each spin, from the (2, p) counts of all classes."""
    positive_counts = state_counts[1] + _UNIFORM_PSEUDO_ROWS * encoding.uniform_means
    return positive_counts / (state_counts.sum(axis=0) + _UNIFORM_PSEUDO_ROWS)


def _compute_marginal_evidence(
    state_counts: np.ndarray, encoding: DomainWallEncoding
) -> np.ndarray:
    """Return the (p, 2) log-likelihoods that turn uniform variables into the pooled marginals.

    Spin j of a chain gets the smoothed counts of the states j and j + 1. The product over the
    chain is then proportional to the count of the state that it encodes.
    """
    counts = state_counts.copy()
    inner_spins = np.flatnonzero(encoding.thresholds > 0)
    counts[0, inner_spins] -= state_counts[0, inner_spins - 1]
    counts[1, inner_spins - 1] -= state_counts[1, inner_spins]
    cardinalities = np.take(encoding.cardinalities, encoding.variable_indices)
    return np.log(counts.clip(min=0) + _UNIFORM_PSEUDO_ROWS / cardinalities).T


def _count_observations(samples: Samples) -> np.ndarray:
    """Return the (2, p) state counts, in units of one independent observation."""
    marginals = samples.count_marginals()
    return marginals.state_counts / marginals.effective_row_weight
