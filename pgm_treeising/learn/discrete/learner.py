"""Chow-Liu and tree-augmented naive Bayes for variables with any number of states.

With missing values, the pairwise-complete rows estimate the complete table's mutual information,
whatever the source, provided that values are missing completely at random (MCAR). If a test rejects
that, structural EM (Friedman, 1997) maximizes the likelihood, which needs only MAR. EM rarely
leaves a poor forest, so it starts from post-stratified pair counts.
"""

import numpy as np

from ...core import Forest
from ...core.bit_planes import take_rows
from ...core.counting.all_pairs import count_all_pairs
from ...core.distance.divergence import compute_table_information
from ...core.estimation.spanning_tree import find_maximum_weight_forest
from ...distributions.empirical import EmpiricalDistribution
from ...labels import Labels
from ...limits import MAX_TOTAL_STATES, TooWide
from ...parallel import ParallelExecutor
from ..constraints import EdgeConstraints
from .em import DEFAULT_SMOOTHING, CodedRows, compute_expected_pair_counts, fit_conditional_tables
from .missingness import NO_PREDICTOR, find_missingness_predictors, poststratify_counts
from .pair_statistics import PairStatistics, compute_pair_gains, compute_state_offsets


class DiscreteTreeLearner:
    """A learner of one forest for all classes, with separate parameters for each class.

    Parameters
    ----------
    data : EmpiricalDistribution
        The rows, without the class variable.
    class_indices : ndarray of shape (row_count,) or None
        Each row's class, or -1 to omit the row. None puts all rows in one class.
    executor : ParallelExecutor
        Runs the counting kernel.

    Attributes
    ----------
    labels : Labels
        The variables of ``data``.
    """

    def __init__(
        self,
        data: EmpiricalDistribution,
        class_indices: np.ndarray | None,
        executor: ParallelExecutor,
    ) -> None:
        if class_indices is None:
            class_indices = np.zeros(len(data.is_nonempty), int)
        _validate_state_count(data.labels, class_count=int(class_indices.max()) + 1)
        self.labels = data.labels
        self._data = data
        self._executor = executor
        self._cardinalities = data.labels.cardinalities
        self._planes = data.pack_state_indicators()

        is_labeled = class_indices >= 0
        is_used = data.is_nonempty & is_labeled
        weights = _convert_to_effective_rows(data, is_used)
        codes = np.array([data.get_state_codes(v) for v in range(len(data.labels))])
        self._rows = CodedRows(self._cardinalities, codes, weights)
        # Unlike the row indices, these include the rows that observe only the class.
        self._class_weights = np.bincount(class_indices[is_labeled], weights[is_labeled])
        self._class_row_indices = [
            np.flatnonzero(is_used & (class_indices == class_index))
            for class_index in range(len(self._class_weights))
        ]
        self._total = float(weights[is_used].sum())
        self._summarize_pairs()

    def find_forest(self, constraints: EdgeConstraints) -> Forest:
        """Return the best forest that ``constraints`` allow."""
        forest = self._select_forest(self._estimated_gains, constraints)
        visited = set[bytes]()
        while self._needs_structural_em and forest.parent.tobytes() not in visited:
            visited.add(forest.parent.tobytes())
            forest = self._select_forest(self._compute_expected_gains(forest), constraints)
        return forest

    def fit_tables(self, forest: Forest, smoothing: float) -> list[np.ndarray]:
        """Return each variable's table, indexed by [class, parent state, state].

        The ``smoothing`` pseudo-rows are divided equally among the classes.
        """
        class_smoothing = smoothing / len(self._class_weights)
        class_tables = [
            fit_conditional_tables(
                self._rows.select_rows(row_indices), forest, class_smoothing, self._executor
            )
            for row_indices in self._class_row_indices
        ]
        return [np.array(tables) for tables in zip(*class_tables)]

    def fit_class_prior(self, smoothing: float) -> np.ndarray:
        """Return the probability of each class, with ``smoothing`` pseudo-rows in total."""
        counts = self._class_weights + smoothing / len(self._class_weights)
        return counts / counts.sum()

    def compute_total_information(self) -> np.ndarray:
        """Return Σ_v I(x_u; x_v) + I(x_u; class) for each variable u."""
        if len(self._class_weights) == 1:
            return self._estimated_gains.clip(min=0).sum(axis=0) / self._total
        _, pooled = self._summarize_rows(np.concatenate(self._class_row_indices))
        feature_gains = pooled.estimate_complete_gains().clip(min=0).sum(axis=0)
        boundaries = compute_state_offsets(self._cardinalities)[1:-1]
        class_tables = np.split(self._class_state_counts, boundaries, axis=1)
        class_gains = np.array([compute_table_information(table) for table in class_tables])
        return (feature_gains + class_gains) / self._total

    def _summarize_pairs(self) -> None:
        """Sum the statistics of all pairs over the classes, and test each class for MCAR."""
        p = len(self._cardinalities)
        class_count = len(self._class_weights)
        self._observed_gains = np.zeros((p, p))
        self._estimated_gains = np.zeros((p, p))
        self._degrees_of_freedom = np.zeros((p, p))
        self._is_pair_observed = np.zeros((p, p), bool)
        self._needs_structural_em = False
        class_state_counts = []
        for row_indices in self._class_row_indices:
            counts, statistics = self._summarize_rows(row_indices)
            self._observed_gains += statistics.gains
            self._degrees_of_freedom += statistics.degrees_of_freedom
            self._is_pair_observed |= statistics.pair_totals > 0
            class_state_counts.append(statistics.state_counts)
            if self._data.is_incomplete[row_indices].any():
                predictors = find_missingness_predictors(counts, self._cardinalities, class_count)
                if (predictors != NO_PREDICTOR).any():
                    self._needs_structural_em = True
                    rows = self._rows.select_rows(row_indices)
                    planes = take_rows(self._planes, row_indices)
                    counts = poststratify_counts(counts, predictors, rows, planes, self._executor)
                    gains = compute_pair_gains(counts, self._cardinalities)
                    statistics = statistics._replace(gains=gains)
            self._estimated_gains += statistics.estimate_complete_gains()
        self._class_state_counts = np.array(class_state_counts)

    def _summarize_rows(self, row_indices: np.ndarray) -> tuple[np.ndarray, PairStatistics]:
        """Return the count matrix of the rows at ``row_indices``, and its statistics."""
        weights = self._rows.weights[row_indices]
        kernel_weights = None if self._data.weights is None else weights
        planes = take_rows(self._planes, row_indices)
        counts = count_all_pairs(planes, kernel_weights, self._executor)
        return counts, PairStatistics.from_counts(counts, self._cardinalities, weights.sum())

    def _select_forest(self, gains: np.ndarray, constraints: EdgeConstraints) -> Forest:
        """Return the maximum spanning forest over the pairs that some row observes."""
        is_candidate = self._is_pair_observed
        if constraints.use_bic:
            penalties = self._degrees_of_freedom * max(np.log(self._total) / 2, 0.0)
            # An edge must also pass on its observed rows, because imputed values are no evidence.
            has_evidence = np.minimum(gains, self._observed_gains) > penalties
            is_candidate = has_evidence & (self._degrees_of_freedom > 0)
            gains = gains - penalties
        edge_weights = np.where(is_candidate, gains, np.nan)
        return find_maximum_weight_forest(edge_weights, constraints.required, constraints.forbidden)

    def _compute_expected_gains(self, forest: Forest) -> np.ndarray:
        """Return the gains of all pairs in the table that a model on ``forest`` completes."""
        gains = np.zeros(self._estimated_gains.shape)
        for row_indices in self._class_row_indices:
            rows = self._rows.select_rows(row_indices)
            tables = fit_conditional_tables(rows, forest, DEFAULT_SMOOTHING, self._executor)
            counts = compute_expected_pair_counts(rows, forest, tables, self._executor)
            gains += compute_pair_gains(counts, self._cardinalities)
        return gains


def _validate_state_count(labels: Labels, class_count: int) -> None:
    """Raise `TooWide` if the count matrix, or the tables of all classes, could be too large."""
    state_count = sum(labels.cardinalities)
    max_cardinality = max(labels.cardinalities)
    name = labels.variables[labels.cardinalities.index(max_cardinality)]
    advice = f"Drop columns or merge states: column {name!r} has the most, {max_cardinality:,}."
    if state_count > MAX_TOTAL_STATES:
        raise TooWide(
            f"the columns have {state_count:,} states in total, and the limit of structure search "
            f"is {MAX_TOTAL_STATES:,}. {advice}"
        )
    entry_count = class_count * max_cardinality * state_count
    if entry_count > MAX_TOTAL_STATES**2:
        raise TooWide(
            f"with the {class_count:,} classes of class_node, the CPDs could have {entry_count:,} "
            f"entries, and the limit is {MAX_TOTAL_STATES**2:,}. {advice}"
        )


def _convert_to_effective_rows(data: EmpiricalDistribution, is_used: np.ndarray) -> np.ndarray:
    """Return row weights whose sum over ``is_used`` is the row count, or Kish's effective one."""
    if data.weights is None:
        return np.ones(len(is_used))
    weights = data.weights.astype(float)
    if data.is_frequency:
        return weights
    used_weights = weights[is_used]
    return weights * (used_weights.sum() / (used_weights**2).sum())
