"""The input of the tree learners: counts of the complete rows, and the incomplete rows."""

import operator
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from ..core import Forest
from ..core.counting.cooccurrence import CooccurrenceCounts, count_states
from ..data import MarginalCounts, Samples
from ..labels import Alignment, Labels
from ..limits import MAX_PAIRWISE_INCOMPLETE, validate_variable_count
from ..parallel import ParallelExecutor
from .subsample import Subsample

_BATCH_ELEMENT_COUNT = 1 << 22  # fixed, so that sums do not depend on the number of threads
_MIN_BATCH_ROW_COUNT = 1024  # with fewer rows, adding the batches' results would dominate the time

PartialSums = tuple[Any, ...]  # arrays or scalars that add, term by term, across batches of rows


class IncompleteSamples:
    """The rows with missing values. They cannot be reduced to counts, so each EM step reads them.

    `chunks` holds `Samples`. A subclass may hold references to remote rows instead, and override
    `sum_over_batches` and `apply_to_all`.
    """

    def __init__(self, chunks: tuple[Any, ...]) -> None:
        self.chunks = chunks

    def __bool__(self) -> bool:
        return bool(self.chunks)

    def align_labels(self, alignment: Alignment) -> IncompleteSamples:
        """Return the rows with the variables and the state order of ``alignment.labels``."""
        return IncompleteSamples(tuple(chunk.align_labels(alignment) for chunk in self.chunks))

    def sum_over_batches(
        self, function: Callable[[Samples], PartialSums], executor: ParallelExecutor
    ) -> PartialSums:
        """Apply `function` to each batch of rows in parallel, and add the results term by term."""
        return reduce(_add_in_place, executor.map(function, self._batches))

    def apply_to_all(
        self,
        function: Callable[[Samples, ParallelExecutor], PartialSums],
        executor: ParallelExecutor,
    ) -> PartialSums:
        """Apply an additive `function` that runs its own threads to all rows in one call."""
        return function(self._samples, executor)

    @cached_property
    def _samples(self) -> Samples:
        return Samples.concatenate(self.chunks)

    @cached_property
    def _batches(self) -> list[Samples]:
        """The rows, split at boundaries that do not depend on those of `chunks`."""
        min_element_count = _MIN_BATCH_ROW_COUNT * len(self._samples.labels)
        return self._samples.split_rows(max(_BATCH_ELEMENT_COUNT, min_element_count))


class SufficientStatistics(NamedTuple):
    """The statistics that determine a tree's likelihood. They merge across chunks of rows."""

    labels: Labels
    complete: CooccurrenceCounts  #: of the complete rows
    marginals: MarginalCounts  #: of all rows
    incomplete: IncompleteSamples
    subsample: Subsample | None = None  #: of all rows; None if they were counted without one

    @staticmethod
    def from_samples(
        samples: Samples, forest: Forest | None, executor: ParallelExecutor
    ) -> SufficientStatistics:
        """Count the edges of `forest`, or all pairs if it is None."""
        incomplete_rows = samples.select_incomplete_rows()
        pairs = None
        if forest is not None:
            pairs = forest.families
        elif len(incomplete_rows):
            description = "learning from rows with missing values"
            validate_variable_count(len(samples.labels), description, MAX_PAIRWISE_INCOMPLETE)
        complete = samples.count_complete_rows(pairs, executor)
        state_counts = complete.state_counts
        incomplete = IncompleteSamples(())
        if len(incomplete_rows):
            incomplete_counts = count_states(incomplete_rows.bits, incomplete_rows.weights)
            state_counts = state_counts + incomplete_counts
            incomplete = IncompleteSamples((incomplete_rows,))
        marginals = samples.count_marginals(state_counts)
        return SufficientStatistics(
            samples.labels, complete, marginals, incomplete, Subsample.from_samples(samples)
        )

    def get_subsample(self) -> Samples | None:
        """Return the rows of `subsample`, with the weight type of the entire table."""
        if self.subsample is None:
            return None
        samples = Samples.concatenate(self.subsample.chunks)
        return samples.set_weight_type(self.marginals.is_frequency)

    def align_labels(self, labels: Labels) -> SufficientStatistics:
        """Return the statistics with the variables and the state order of `labels`.

        `labels` may select a subset of the variables, and may replace guessed states.
        """
        if labels == self.labels:
            return self
        alignment = self.labels.complete_states(labels).build_alignment(labels)
        is_flipped = alignment.is_flipped
        state_counts = self.marginals.state_counts[:, alignment.source_indices]
        state_counts = np.where(is_flipped, state_counts[::-1], state_counts)
        marginals = self.marginals._replace(state_counts=state_counts)
        complete = self.complete.select_variables(alignment.source_indices).flip_states(is_flipped)
        incomplete = self.incomplete.align_labels(alignment)
        subsample = self.subsample and self.subsample.align_labels(alignment)
        return SufficientStatistics(labels, complete, marginals, incomplete, subsample)

    def merge_counts(self, other: SufficientStatistics) -> SufficientStatistics:
        """Return the statistics of both sets of rows, which must have the same labels."""
        complete = self.complete.merge_counts(other.complete)
        marginals = self.marginals.merge_counts(other.marginals)
        incomplete = IncompleteSamples(self.incomplete.chunks + other.incomplete.chunks)
        subsample = (
            self.subsample and other.subsample and self.subsample.merge_subsample(other.subsample)
        )
        return SufficientStatistics(self.labels, complete, marginals, incomplete, subsample)


def _add_in_place(total: PartialSums, addend: PartialSums) -> PartialSums:
    return tuple(map(operator.iadd, total, addend))  # avoids copying a p × p term
