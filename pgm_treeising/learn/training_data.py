"""Dispatch on a learner's ``data`` argument, which is a table, `PairCounts` or a model."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from ..data import Samples, TableLike, WeightArguments, open_table, read_samples
from ..distributions import ModelLike, ParametricDistribution, is_model, read_model
from ..parallel import ParallelExecutor
from .arguments import NamedForest
from .pair_counts import PairCounts, read_statistics
from .sufficient_statistics import SufficientStatistics


class TrainingData(NamedTuple):
    """A learner's ``data``, and the arguments that say how to read it.

    Each method covers the variables of ``tree``, or all variables if ``tree`` is None.
    """

    data: Any  #: a `Table`, `PairCounts`, or the model as it was passed
    distribution: ParametricDistribution | None  #: of the model; None for a table or counts
    weighting: WeightArguments
    states: Any

    def get_variables(self) -> tuple[Hashable, ...]:
        """Return all variables of a table or a model, without reading any rows."""
        if self.distribution is None:
            return self.data.columns
        return self.distribution.labels.variables

    def count_variables(self, tree: NamedForest | None) -> int:
        """Return the number of variables of a table or a model, without reading any rows."""
        return len(self.get_variables() if tree is None else tree.variables)

    def read_samples(self, tree: NamedForest | None, executor: ParallelExecutor) -> Samples:
        """Return the rows of a table."""
        variables = None if tree is None else tree.variables
        return read_samples(self.data, variables, self.weighting, self.states, executor)

    def read_statistics(
        self, tree: NamedForest | None, executor: ParallelExecutor
    ) -> SufficientStatistics:
        """Return the sufficient statistics of a table or `PairCounts`."""
        return read_statistics(self.data, tree, self.weighting, self.states, executor)


def open_training_data(
    data: TableLike | PairCounts | ModelLike,
    weighting: WeightArguments,
    states: Any,
    *,
    smoothing: float | str = "auto",
    rows_required_by: str | None = None,
) -> TrainingData:
    """Open ``data``, and raise if an argument does not apply to its type.

    Parameters
    ----------
    data, weighting, states, smoothing
        The learner's arguments. A model's states are reordered to match ``states``.
    rows_required_by : str, optional
        The name of the calling learner, if it cannot use `PairCounts`.
    """
    if isinstance(data, PairCounts):
        if rows_required_by is not None:
            raise TypeError(
                f"{rows_required_by} needs individual rows, so data must be a table or a model, "
                "not PairCounts."
            )
        return TrainingData(data, None, weighting, states)
    if not is_model(data):
        return TrainingData(open_table(data), None, weighting, states)
    if weighting.weights is not None:
        raise ValueError("weights must be None when data is a model, which has no rows.")
    if smoothing not in ("auto", 0):
        raise ValueError(f'smoothing must be "auto" or 0 when data is a model, not {smoothing!r}.')
    distribution = read_model(data)
    labels = distribution.labels.rename_variables({}, states)
    return TrainingData(data, distribution.align_labels(labels), weighting, states)
