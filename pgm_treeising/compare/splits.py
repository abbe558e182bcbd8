"""Training and test data for `compare_learners`, sampled from a model or split from a table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data import TableLike, TableReader, WeightArguments, WeightType, open_table
from ..distributions import ParametricDistribution
from ..distributions.dispatch import read_tables
from ..distributions.empirical import EmpiricalDistribution, EmpiricalOptions, read_empirical
from ..distributions.network import add_unobserved_states, find_unobserved_states
from ..labels import Labels
from ..parallel import ParallelExecutor

_TEST_ROW_COUNT = 10_000  # the mean log-likelihood then has 1% of a row's standard deviation


class TrainTestSplit(NamedTuple):
    """The data for one repeat."""

    training_tables: Iterator[TableLike]  #: one for each training size, created on demand
    reference: ParametricDistribution | EmpiricalDistribution  #: the true model or the test rows
    test_reader: TableReader

    def include_declared_states(self, model_labels: Labels) -> TrainTestSplit:
        """Return the split with the states that only `model_labels` has, at probability zero.

        A learner can declare such states, for example from the unused categories of a column.
        """
        labels = self.test_reader.labels
        extended_states = []
        for name, states in zip(labels.variables, labels.states):
            model_states = model_labels.states[model_labels.variable_indices[name]]
            extended_states.append(states + find_unobserved_states(states, model_states))
        extended_labels = Labels(labels.variables, extended_states)
        if extended_labels == labels:
            return self
        reference: ParametricDistribution | EmpiricalDistribution
        if isinstance(self.reference, EmpiricalDistribution):
            reference = self.reference.extend_states(extended_labels)
        else:
            reference = add_unobserved_states(self.reference, extended_labels)
        test_reader = TableReader(self.test_reader.table, extended_labels, partial=False)
        return self._replace(reference=reference, test_reader=test_reader)


def sample_split(
    model: ParametricDistribution, sizes: list[int], rng: np.random.Generator
) -> TrainTestSplit:
    """Draw a test table, and an independent training table of each size, from `model`."""
    executor = ParallelExecutor(None, show_progress=False)
    test_table = open_table(model.sample(_TEST_ROW_COUNT, rng, executor))
    test_reader = TableReader(test_table, model.labels, partial=False)
    training_tables = (model.sample(size, rng, executor) for size in sizes)
    return TrainTestSplit(training_tables, model, test_reader)


def split_table(
    data: TableLike, options: EmpiricalOptions, sizes: list[int], rng: np.random.Generator
) -> TrainTestSplit:
    """Draw nested training tables from `data`, and hold out the rows beyond the largest."""
    table = open_table(data)
    executor = ParallelExecutor(None, show_progress=False)
    (empirical,) = read_tables([table], None, executor, options)
    is_frequency = empirical.is_frequency
    row_count = empirical.total_weight if is_frequency else np.count_nonzero(empirical.is_nonempty)
    if max(sizes) >= row_count:
        raise ValueError(
            f"sizes must be less than the table's {row_count:,} rows, so that test rows remain; "
            f"got {max(sizes):,}."
        )
    row_weights = 1.0 if empirical.weights is None else empirical.weights
    weights = row_weights * empirical.is_nonempty
    split_rows = _split_by_frequency if is_frequency else _split_by_sampling_weight
    training_indices, test_weights = split_rows(weights, sizes, rng)
    test_indices = np.flatnonzero(test_weights)
    test_table = open_table(table.select_rows(test_indices))
    test_reader = TableReader(test_table, empirical.labels, partial=False)
    if empirical.weights is not None:
        weight_type: WeightType = "frequency" if is_frequency else "sampling"
        weighting = WeightArguments(test_weights[test_indices], weight_type)
        options = options._replace(weighting=weighting)
    reference = read_empirical(test_reader, executor, options)
    return TrainTestSplit(map(table.select_rows, training_indices), reference, test_reader)


def _split_by_frequency(
    weights: np.ndarray, sizes: list[int], rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """Draw observations without replacement.

    Return the row indices for each training size, and the weights that remain for testing.
    """
    observations = rng.choice(int(weights.sum()), max(sizes), replace=False)
    indices = weights.cumsum().searchsorted(observations, "right")
    test_weights = weights - np.bincount(indices, minlength=len(weights))
    return [indices[:size] for size in sizes], test_weights


def _split_by_sampling_weight(
    weights: np.ndarray, sizes: list[int], rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """Draw rows without replacement, and resample each training set in proportion to `weights`.

    Return the row indices for each training size, and the weights that remain for testing.
    """
    indices = rng.choice(np.flatnonzero(weights), max(sizes), replace=False)
    resamples = []
    for size in sizes:
        candidate_indices = indices[:size]
        probabilities = weights[candidate_indices] / weights[candidate_indices].sum()
        resamples.append(rng.choice(candidate_indices, size, p=probabilities))
    test_weights = weights.copy()
    test_weights[indices] = 0
    return resamples, test_weights
