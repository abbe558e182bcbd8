"""The stacked mixture for prediction, fitted to all rows as cross-validation chose."""

import numpy as np

from ...core import Forest, Mixture
from ...core.mixture import average_mixtures
from ...data import Samples
from ...parallel import ParallelExecutor
from ..convergence import DEFAULT_MAX_ITER
from ..missing.mcar import Missingness
from .balancing import create_stochastic_em
from .candidates import Candidate, CandidateFitter, wrap_as_mixture
from .exact_em import build_uniform_log_tables
from .model_selection import CrossValidation
from .resampling import remove_weights
from .stochastic_em import DEFAULT_RUN_SIZE, MIN_SHRINKAGE, split_components

ENSEMBLE_SIZE = 64  # components by default; four times as many gain 0 to 2% in log-likelihood
_MIN_RUN_COUNT = 4  # the largest run of a large ensemble has at most a quarter of the components


class EnsembleLearner:
    """Cross-validate on construction, and then fit the chosen mixture to all rows.

    Parameters
    ----------
    samples : Samples
    missingness : Missingness
        The diagnosis of ``samples``.
    rng : Generator
    executor : ParallelExecutor
    forest : Forest, optional
        The edges of every component.
    component_count : int
        The size of the stacked mixture.
    max_iter : int
        For stochastic EM on all rows.
    """

    def __init__(
        self,
        samples: Samples,
        missingness: Missingness,
        rng: np.random.Generator,
        executor: ParallelExecutor,
        forest: Forest | None = None,
        component_count: int = ENSEMBLE_SIZE,
        max_iter: int = DEFAULT_MAX_ITER,
    ) -> None:
        self._rng = rng
        self._executor = executor
        self._forest = forest
        self._component_count = component_count
        self.resample = remove_weights(samples, rng)
        self.validation = CrossValidation(self.resample, forest, component_count, rng, executor)
        self._em = create_stochastic_em(
            self.resample.samples, forest, missingness.is_mcar, rng, executor, max_iter=max_iter
        )

    def fit_single_run(self) -> Mixture:
        """Return one converged run of the default size."""
        shrinkage = self.validation.settings.shrinkage
        return self._em.fit_ensemble(DEFAULT_RUN_SIZE, DEFAULT_RUN_SIZE, shrinkage, self._rng)

    def fit_stack(self) -> Mixture:
        """Return the candidates' weighted sum, with exactly ``component_count`` components."""
        validation = self.validation
        sizes = _allocate_components(validation.weights, self._component_count)
        # The ensemble completes the rows for the other candidates, even if it is not included.
        ensemble_size = int(sizes[Candidate.ENSEMBLE]) or DEFAULT_RUN_SIZE
        ensemble = self._fit_ensemble(ensemble_size)
        if ensemble_size == self._component_count:
            return self._isolate_unobserved(ensemble)

        fitter = CandidateFitter(self.resample, ensemble, self._forest, self._rng, self._executor)
        fit_functions = [
            lambda: wrap_as_mixture(fitter.fit_tree()),
            fitter.fit_independent,
            lambda: ensemble,
            lambda: fitter.fit_probit(sizes[Candidate.PROBIT], validation.probit_shrinkage),
        ]
        weights = validation.weights / validation.weights[sizes > 0].sum()
        terms = []
        for candidate in np.flatnonzero(sizes):
            mixture = fit_functions[candidate]()
            log_weights = mixture.log_weights + np.log(weights[candidate])
            terms.append(mixture._replace(log_weights=log_weights))
        return self._isolate_unobserved(Mixture(*map(np.concatenate, zip(*terms))))

    def _fit_ensemble(self, component_count: int) -> Mixture:
        """Return the average of runs with ``component_count`` components in total.

        Averaging removes variance, so an ensemble above the default size can afford members with
        less bias. It adds larger runs with the least shrinkage, whose components have few rows.
        """
        run_size, shrinkage = self.validation.settings
        large_run_sizes = []
        if self._component_count > ENSEMBLE_SIZE:
            large_run_sizes = _choose_large_run_sizes(component_count, run_size)
        run_sizes = split_components(component_count - sum(large_run_sizes), run_size)
        runs = self._em.fit_runs(run_sizes, shrinkage, self._rng)
        if large_run_sizes:
            runs += self._em.fit_runs(large_run_sizes, MIN_SHRINKAGE, self._rng)
        return average_mixtures([run.mixture for run in runs])

    def _isolate_unobserved(self, mixture: Mixture) -> Mixture:
        """Make each variable that is never observed uniform and independent, as it is a priori."""
        indices = self._em.unobserved_indices
        log_table = mixture.log_table.copy()
        is_child = np.isin(mixture.parent, indices)
        log_table[is_child] = np.log(np.exp(log_table[is_child]).mean(axis=1, keepdims=True))
        uniform_tables = build_uniform_log_tables(mixture.parent, self._em.encoding)
        log_table[:, indices] = uniform_tables[:, indices]
        return mixture._replace(log_table=log_table)


def _choose_large_run_sizes(component_count: int, tuned_size: int) -> list[int]:
    """Return run sizes that are ``tuned_size`` times 2, 4, 8 and so on.

    Each size, and ``tuned_size`` itself, gets about equally many of the components.
    """
    size_count = max(component_count // (_MIN_RUN_COUNT * tuned_size), 1).bit_length()
    run_sizes: list[int] = []
    for exponent in reversed(range(1, size_count)):
        run_size = tuned_size << exponent
        share = (component_count - sum(run_sizes)) / (exponent + 1)
        run_sizes += [run_size] * max(round(share / run_size), 1)
    return run_sizes


def _allocate_components(weights: np.ndarray, component_count: int) -> np.ndarray:
    """Return each candidate's number of components.

    A single tree is included if its weight is at least that of an average component. The two
    ensembles divide the rest in proportion to their weights, in whole runs.
    """
    sizes = (weights * component_count >= 1).astype(np.int64)
    remaining_count = component_count - sizes[Candidate.TREE] - sizes[Candidate.INDEPENDENT]
    probit_fraction = weights[Candidate.PROBIT] / weights[Candidate.ENSEMBLE :].sum()
    run_count = max(round(remaining_count / DEFAULT_RUN_SIZE), 1)
    sizes[Candidate.PROBIT] = remaining_count * round(run_count * probit_fraction) // run_count
    sizes[Candidate.ENSEMBLE] = remaining_count - sizes[Candidate.PROBIT]
    return sizes
