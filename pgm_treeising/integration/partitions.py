"""Learning from a table whose partitions are stored on other workers.

The host library supplies the scheduling, as a `DistributedCollection`.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..data import Samples, TableReader, WeightArguments, WeightType, open_table, read_weights
from ..labels import Labels
from ..learn.arguments import NamedForest, read_tree, validate_fit_options
from ..learn.chow_liu import chow_liu
from ..learn.moment_match import moment_match
from ..learn.pair_counts import PairCounts, read_statistics
from ..learn.subsample import Subsample
from ..learn.sufficient_statistics import IncompleteSamples, PartialSums
from ..learn.tree_mixture import (
    fit_mixture,
    read_mixture_options,
    read_mixture_structure,
    validate_mixture_width,
)
from ..model import TreeIsing, TreeMixture
from ..parallel import ParallelExecutor

WORKER_OPTIONS: dict[str, Any] = {"n_jobs": 1, "show_progress": False}  # the host runs the threads


class DistributedCollection[Item](Protocol):
    """An ordered, non-empty collection whose items are computed lazily on workers."""

    def map[Result](self, function: Callable[[Item], Result]) -> DistributedCollection[Result]:
        """Return the lazy collection of ``function(item)``."""

    def reduce(self, combine: Callable[[Item, Item], Item]) -> Item:
        """Combine the items in order on the workers, and return the result."""

    def persist(self) -> DistributedCollection[Item]:
        """Compute the items, and keep them on the workers."""

    def collect(self) -> Sequence[Item]:
        """Compute the items, and send them to this process."""


class Partition(NamedTuple):
    """Consecutive rows of a table, and their weights."""

    rows: pd.DataFrame
    weights: pd.Series | None


class PartitionedTable(NamedTuple):
    """A table that is stored as partitions."""

    columns: Sequence[Hashable]
    partitions: DistributedCollection[Partition]


def fit_moment_match(
    table: PartitionedTable,
    tree: Any,
    *,
    fields: bool,
    smoothing: float | str,
    states: Any,
    **options: Any,
) -> TreeIsing:
    """Run `pgm_treeising.moment_match` on the summed counts of the partitions."""
    validate_fit_options(fields, smoothing)  # before the pass over the data
    named_forest = read_tree(tree, table)
    counts = _count_table(table, named_forest, states)
    return moment_match(counts, named_forest, fields=fields, smoothing=smoothing, **options)


def fit_chow_liu(
    table: PartitionedTable, *, fields: bool, smoothing: float | str, states: Any, **options: Any
) -> TreeIsing:
    """Run `pgm_treeising.chow_liu` on the summed counts of the partitions."""
    validate_fit_options(fields, smoothing)  # before the pass over the data
    counts = _count_table(table, None, states)
    return chow_liu(counts, fields=fields, smoothing=smoothing, **options)


def fit_tree_mixture(
    table: PartitionedTable,
    *,
    tree: Any,
    weight_type: WeightType | None,
    states: Any,
    seed: Any,
    show_progress: bool,
    **arguments: Any,
) -> TreeMixture:
    """Collect the bit-packed rows in this process, and fit `pgm_treeising.tree_mixture` to them."""
    options = read_mixture_options(**arguments)
    named_forest = read_mixture_structure(tree, table, table.columns)
    variables = table.columns if named_forest is None else named_forest.variables
    validate_mixture_width(len(variables))
    executor = ParallelExecutor(None, show_progress)
    # The counts determine the states and the weight type for all partitions together.
    counts = _count_table(table, named_forest, states)
    weight_arguments = WeightArguments(weight_type=weight_type)
    statistics = read_statistics(counts, named_forest, weight_arguments, None, executor)
    chunks = table.partitions.map(partial(_read_samples, statistics.labels)).collect()
    samples = Samples.concatenate(chunks).set_weight_type(statistics.marginals.is_frequency)
    distribution = fit_mixture(
        samples, options, named_forest and named_forest.forest, seed, executor
    )
    return TreeMixture._from_distribution(distribution)


class _RemoteIncompleteSamples(IncompleteSamples):
    """Incomplete rows that stay on the workers, bit-packed. They cannot be merged or relabeled."""

    def __init__(self, partitions: DistributedCollection[IncompleteSamples]) -> None:
        self._partitions = partitions

    def __bool__(self) -> bool:
        return True  # it is created only for a table that has incomplete rows

    def sum_over_batches(
        self, function: Callable[[Samples], PartialSums], executor: ParallelExecutor
    ) -> PartialSums:
        return self._partitions.map(partial(_sum_partition, function)).reduce(_add_partial_sums)

    def apply_to_all(
        self,
        function: Callable[[Samples, ParallelExecutor], PartialSums],
        executor: ParallelExecutor,
    ) -> PartialSums:
        def apply_on_worker(samples: Samples) -> PartialSums:
            return function(samples, _create_worker_executor())

        return self.sum_over_batches(apply_on_worker, executor)


def _count_table(table: PartitionedTable, tree: NamedForest | None, states: Any) -> PairCounts:
    """Sum the counts of the partitions. Incomplete rows take a second pass, if there are any."""
    counts = table.partitions.map(partial(_count_partition, tree, states)).reduce(operator.add)
    statistics = counts._statistics
    if not statistics.incomplete:
        return counts
    samples = table.partitions.map(partial(_read_samples, statistics.labels)).persist()
    subsample = samples.map(Subsample.from_samples).reduce(Subsample.merge_subsample)
    incomplete = samples.map(_select_incomplete_samples)
    return counts._replace_rows(_RemoteIncompleteSamples(incomplete.persist()), subsample)


def _count_partition(tree: NamedForest | None, states: Any, partition: Partition) -> PairCounts:
    """Return counts that are cheap to send: empty chunks replace those of incomplete rows."""
    counts = PairCounts(
        partition.rows, tree=tree, weights=partition.weights, states=states, **WORKER_OPTIONS
    )
    no_rows = np.arange(0)
    chunks = counts._statistics.incomplete.chunks
    empty_chunks = tuple(chunk.select_rows(no_rows) for chunk in chunks)
    return counts._replace_rows(IncompleteSamples(empty_chunks), subsample=None)


def _read_samples(labels: Labels, partition: Partition) -> Samples:
    table = open_table(partition.rows)
    reader = TableReader(table, labels, partial=False)
    weights = read_weights(partition.weights, table)
    return reader.read_samples(weights, _create_worker_executor())


def _select_incomplete_samples(samples: Samples) -> IncompleteSamples:
    samples = samples.select_incomplete_rows()
    return IncompleteSamples((samples,) if len(samples) else ())


def _sum_partition(
    function: Callable[[Samples], PartialSums], samples: IncompleteSamples
) -> PartialSums:
    """Sum ``function`` over one partition's incomplete rows. Return () if it has none."""
    if not samples:
        return ()
    return samples.sum_over_batches(function, _create_worker_executor())


def _add_partial_sums(left: PartialSums, right: PartialSums) -> PartialSums:
    """Add entry by entry. An empty tuple stands for zeros."""
    if not left or not right:
        return left or right
    return tuple(map(operator.add, left, right))


def _create_worker_executor() -> ParallelExecutor:
    return ParallelExecutor(**WORKER_OPTIONS)
