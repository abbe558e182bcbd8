"""Cross-validation of the candidates: their hyperparameters, and their weights by stacking."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core import Forest, Mixture
from ...core.bit_planes import BitPlanes
from ...core.counting.cooccurrence import count_states
from ...core.inference.mixture_queries import score_mixture
from ...core.mixture import average_mixtures
from ...core.tree import compute_log
from ...parallel import ParallelExecutor
from .candidates import SYNTHETIC_ROWS_PER_COMPONENT, Candidate, CandidateFitter, wrap_as_mixture
from .resampling import Resample
from .stacking import compute_stacking_weights
from .stochastic_em import DEFAULT_RUN_SIZE, StochasticEM

_FOLD_COUNT = 4
_MIN_VALIDATION_ROWS = 150  # later folds are skipped once this many rows have been scored
_MAX_VALIDATION_ROWS = 25_000  # in one fold: more rows would not change the choice
_VALIDATION_COMPONENTS = 32  # half of the default ensemble, which ranks the settings alike
_PROBIT_SHRINKAGES = (0.02, 0.2, 0.55, 0.8)  # from strongly dependent to nearly independent
_MIN_EXPECTED_COUNT = 5  # Cochran's rule: in sparser tables, structural EM selects on chance
_MAX_TREE_LOSS = 0.01  # the fraction of the log-likelihood that a single tree may give up


class Fold(NamedTuple):
    """One split of the observations."""

    training: Resample
    validation: BitPlanes
    validation_ids: np.ndarray  #: the observation of each validation row


class EnsembleSettings(NamedTuple):
    """The hyperparameters of stochastic EM."""

    run_size: int  #: the number of components in each run
    shrinkage: float  #: in pseudo-rows


class CrossValidation:
    """Tune the ensemble on the first fold, and stack the candidates on all folds.

    Parameters
    ----------
    resample : Resample
    forest : Forest or None
        The edges of every component, if they are fixed.
    component_count : int
        The size of the final mixture.
    rng : Generator
    executor : ParallelExecutor

    Attributes
    ----------
    settings : EnsembleSettings
    probit_shrinkage : float
    weights : ndarray
        The stacking weight of each `Candidate`.
    """

    def __init__(
        self,
        resample: Resample,
        forest: Forest | None,
        component_count: int,
        rng: np.random.Generator,
        executor: ParallelExecutor,
    ) -> None:
        encoding = resample.samples.encoding
        self._is_binary = resample.samples.categorical_encoding is None
        self._folds = split_folds(resample, rng)
        self.settings, ensemble = tune_ensemble(
            self._folds[0], forest, component_count, rng, executor
        )
        ensembles = [ensemble]
        for fold in self._folds[1:]:
            em = StochasticEM(fold.training.samples.bits, encoding, forest, executor)
            ensembles.append(em.fit_ensemble(_VALIDATION_COMPONENTS, *self.settings, rng))
        self._fitters = [
            CandidateFitter(fold.training, ensemble, forest, rng, executor)
            for fold, ensemble in zip(self._folds, ensembles)
        ]

        ensemble_scores = self._score_folds(ensembles)
        independent_scores = self._score_folds(each.fit_independent() for each in self._fitters)
        # An edge between two chains has rank one, so a single tree is no candidate for them.
        tree_scores = np.full_like(ensemble_scores, -np.inf)
        if self._is_binary:
            trees = (fitter.fit_tree() for fitter in self._fitters)
            tree_scores = self._score_folds(map(wrap_as_mixture, trees))
        self._scores = np.array([tree_scores, independent_scores, ensemble_scores])
        self.probit_shrinkage = 0.0
        # Synthetic rows cannot regularize a table that has more rows than they do.
        if resample.effective_size < SYNTHETIC_ROWS_PER_COMPONENT * _VALIDATION_COMPONENTS:
            self._add_probit_candidate(min_weight=1 / component_count)
        self.weights = _weight_candidates(self._scores)

    def prefers_tree(self, forest: Forest | None) -> bool:
        """Return whether the maximum-likelihood tree validates as well as the stack.

        The stack must gain more than two standard errors, plus the 1/n for each value that any
        estimate of a true tree loses. A gain of over 1% of the log-likelihood always suffices.

        Parameters
        ----------
        forest : Forest or None
            The tree's edges, if they are fixed.
        """
        if not self._is_binary:
            return False
        training = self._folds[0].training
        state_counts = count_states(training.samples.bits, None) / training.copy_ratio
        values_per_row = state_counts.sum() / training.effective_size
        # The mean count of a variable's rarer state among the rows that observe a given other.
        expected_count = state_counts.min(axis=0).mean() * values_per_row / state_counts.shape[1]
        tree_scores = self._scores[Candidate.TREE]
        if not training.samples.is_complete.all():
            if forest is None and expected_count < _MIN_EXPECTED_COUNT:
                return False
            trees = (fitter.fit_mle_tree(forest) for fitter in self._fitters)
            tree_scores = self._score_folds(map(wrap_as_mixture, trees))
        log_weights = compute_log(self.weights[: len(self._scores), None])
        gains = np.logaddexp.reduce(self._scores + log_weights, axis=0) - tree_scores

        observation_ids = np.concatenate([fold.validation_ids for fold in self._folds])
        deviations = np.bincount(observation_ids, gains - gains.mean())
        standard_error = np.linalg.norm(deviations) / len(gains)
        tolerance = 2 * standard_error + values_per_row / training.effective_size
        return bool(gains.mean() <= min(tolerance, _MAX_TREE_LOSS * abs(tree_scores.mean())))

    def _add_probit_candidate(self, min_weight: float) -> None:
        """Raise the probit's shrinkage while its score rises and it has at least ``min_weight``."""
        other_scores = self._scores
        best_score = -np.inf
        for shrinkage in _PROBIT_SHRINKAGES:
            scores = self._score_folds(
                fitter.fit_probit(_VALIDATION_COMPONENTS // 2, shrinkage)
                for fitter in self._fitters
            )
            if scores.mean() <= best_score:
                return
            best_score = scores.mean()
            self.probit_shrinkage = shrinkage
            self._scores = np.vstack([other_scores, scores])
            if _weight_candidates(self._scores)[Candidate.PROBIT] < min_weight:
                return

    def _score_folds(self, mixtures: Iterable[Mixture]) -> np.ndarray:
        """Return each validation row's log-likelihood under its fold's mixture."""
        pairs = zip(mixtures, self._folds)
        return np.concatenate([score_mixture(mixture, fold.validation) for mixture, fold in pairs])


def _weight_candidates(scores: np.ndarray) -> np.ndarray:
    """Return the weight of each `Candidate`, from the validation scores of the first three or all.

    The tree is left out if the ensemble scores higher, because its large errors on the pairs that
    it does not join would raise the stack's L^(2).
    """
    indices = np.arange(len(scores))
    if scores[Candidate.ENSEMBLE].mean() > scores[Candidate.TREE].mean():
        indices = indices[indices != Candidate.TREE]
    weights = np.zeros(len(Candidate))
    weights[indices] = compute_stacking_weights(scores[indices])
    return weights


def split_folds(resample: Resample, rng: np.random.Generator) -> list[Fold]:
    """Return as many folds as validation needs. Copies of an observation stay together."""
    observation_count = int(resample.observation_ids.max()) + 1
    ranks = rng.permutation(observation_count)[resample.observation_ids]
    is_used = ranks < _FOLD_COUNT * _MAX_VALIDATION_ROWS
    needed_fold_count = -(-_FOLD_COUNT * _MIN_VALIDATION_ROWS // observation_count)
    folds = []
    for index in range(min(_FOLD_COUNT, needed_fold_count, observation_count)):
        is_validation = ranks % _FOLD_COUNT == index
        is_training = ~is_validation | (observation_count == 1)  # one observation has both roles
        validation = resample.select_rows(np.flatnonzero(is_validation & is_used))
        training = resample.select_rows(np.flatnonzero(is_training & is_used))
        folds.append(Fold(training, validation.samples.bits, validation.observation_ids))
    return folds


def tune_ensemble(
    fold: Fold,
    forest: Forest | None,
    component_count: int,
    rng: np.random.Generator,
    executor: ParallelExecutor,
) -> tuple[EnsembleSettings, Mixture]:
    """Return the best settings for an ensemble of ``component_count``, and their fit to the fold.

    The default run size competes with a large one, and with half of itself if that fails. The score
    is flat between them. The final ensemble has at least two runs.
    """
    training = fold.training.samples
    em = StochasticEM(training.bits, training.encoding, forest, executor)
    scores = {}
    results = {}

    def evaluate_run_size(run_size: int) -> float:
        run_count = max(_VALIDATION_COMPONENTS // max(run_size, DEFAULT_RUN_SIZE), 2)
        runs, shrinkage = em.tune_shrinkage([run_size] * run_count, fold.validation, rng)
        ensemble = average_mixtures([run.mixture for run in runs])
        run_score = np.mean([score_mixture(run.mixture, fold.validation) for run in runs])
        # Averaging r runs gains about 1 − 1/r of what infinitely many would.
        ensemble_gain = score_mixture(ensemble, fold.validation).mean() - run_score
        max_gain = ensemble_gain / (1 - 1 / run_count)
        scores[run_size] = run_score + max_gain * (1 - run_size / component_count)
        results[run_size] = (EnsembleSettings(run_size, shrinkage), ensemble)
        return scores[run_size]

    default_score = evaluate_run_size(DEFAULT_RUN_SIZE)
    large_run_size = min(_VALIDATION_COMPONENTS, component_count // 2)
    if large_run_size <= DEFAULT_RUN_SIZE or evaluate_run_size(large_run_size) <= default_score:
        evaluate_run_size(DEFAULT_RUN_SIZE // 2)
    return results[max(scores, key=scores.__getitem__)]
