"""`PairCounts`: a table's sufficient statistics with its schema, so that chunks can be added."""

import copy
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from ..data import (
    UNWEIGHTED,
    MarginalCounts,
    Table,
    TableLike,
    WeightArguments,
    WeightType,
    open_table,
    read_weights,
)
from ..data.schema import Schema
from ..data.weights import WeightSummary, summarize_weights
from ..formatting import format_count
from ..limits import validate_variable_count
from ..parallel import ParallelExecutor, split_row_range
from . import serialization
from .arguments import NamedForest, read_tree
from .subsample import Subsample
from .sufficient_statistics import IncompleteSamples, SufficientStatistics

PICKLE_VERSION = 1  # of the dict that `restore_pair_counts` takes
_BLOCK_ELEMENT_COUNT = 1 << 29  # values read at a time: 200 MB when bit-packed


class PairCounts:
    """Pairwise counts of a table, which can be added to fit a model on data in chunks.

    Fitting the sum of the chunks' counts gives the same model as fitting the entire table. Complete
    rows are reduced to counts. Rows with missing values cannot be, so they are stored, at two bits
    for each value, beside a uniform sample of all rows of at most 16 MB. Counts can be pickled, and
    later releases can load them.

    Parameters
    ----------
    data : TableLike
        One chunk of rows. It may be empty, and its columns may be constant.
    tree : iterable of pairs, graph or TreeIsing, optional
        Count only the pairs that `moment_match` needs for this tree. By default all pairs are
        counted, as `chow_liu` needs.
    weights : array-like of shape (rows,), optional
        A non-negative weight for each row.
    weight_type : {"frequency", "sampling"}, optional
        Whether the weights count identical rows or are relative. By default it is inferred when
        fitting, from the weights of all the chunks.
    states : pair or dict, optional
        The (negative, positive) states of all variables, or ``{variable: pair}``. By default they
        are inferred from the values of all the chunks.
    n_jobs : int, optional
        The number of threads, as for `moment_match`.
    show_progress : bool, default=True
        Whether to show a progress bar if counting is slow.

    Raises
    ------
    ValueError
        If a column is not binary, or when adding counts with different variables, states or trees.

    Examples
    --------
    >>> from pgm_treeising import PairCounts, TreeIsing, chow_liu
    >>> rows = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}).sample(1000, seed=0)
    >>> counts = PairCounts(rows[:400]) + PairCounts(rows[400:])
    >>> chow_liu(counts) == chow_liu(rows)
    True
    """

    def __init__(
        self,
        data: TableLike,
        *,
        tree: Any = None,
        weights: Any = None,
        weight_type: WeightType | None = None,
        states: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> None:
        table = open_table(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        named_forest = None if tree is None else read_tree(tree, table)
        weighting = WeightArguments(weights, weight_type)
        counts = _count_table(table, named_forest, weighting, states, executor)
        self._schema = counts.schema
        self._statistics = counts.statistics
        self._weight_summary = counts.weight_summary
        self._edges = None if named_forest is None else _get_undirected_edges(named_forest)

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The names of the counted variables.

        Examples
        --------
        >>> from pgm_treeising import PairCounts
        >>> PairCounts([{"rain": 0, "wet": 1}, {"rain": 1, "wet": 1}]).variables
        ('rain', 'wet')
        """
        return self._schema.variables

    @property
    def total(self) -> float:
        """The total weight of the rows that have at least one observed value.

        Examples
        --------
        >>> from pgm_treeising import PairCounts
        >>> PairCounts([[0, 1], [1, None], [None, None]]).total
        2.0
        """
        return self._statistics.marginals.total_weight

    def __add__(self, other: PairCounts) -> PairCounts:
        if not isinstance(other, PairCounts):
            return NotImplemented
        schema = self._schema.merge_schema(other._schema)
        if self._edges != other._edges:
            raise ValueError("the counts are over different trees. Give each the same tree=.")
        self_statistics = self._statistics.align_labels(schema.labels)
        other_statistics = other._statistics.align_labels(schema.labels)
        merged = copy.copy(self)
        merged._schema = schema
        merged._statistics = self_statistics.merge_counts(other_statistics)
        merged._weight_summary = self._weight_summary.merge_summary(other._weight_summary)
        return merged

    def __radd__(self, other: int) -> PairCounts:
        return self if other == 0 else NotImplemented  # sum() starts from 0

    def __copy__(self) -> PairCounts:
        duplicate = object.__new__(type(self))  # the default would serialize through __reduce__
        vars(duplicate).update(vars(self))
        return duplicate

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            "version": PICKLE_VERSION,
            "schema": serialization.serialize_schema(self._schema),
            "statistics": serialization.serialize_statistics(self._statistics),
            "weight_summary": serialization.serialize_weight_summary(self._weight_summary),
            "edges": self._edges,
        }
        return restore_pair_counts, (state,)

    def __repr__(self) -> str:
        rows = format_count(self._statistics.marginals.row_count, "row")
        return f"<PairCounts of {rows} over {format_count(len(self.variables), 'variable')}>"

    def _replace_rows(
        self, incomplete: IncompleteSamples, subsample: Subsample | None
    ) -> PairCounts:
        """Return a copy with other stored rows, such as rows that stay on remote workers."""
        counts = copy.copy(self)
        counts._statistics = self._statistics._replace(incomplete=incomplete, subsample=subsample)
        return counts


def restore_pair_counts(state: dict[str, Any]) -> PairCounts:
    """Return the `PairCounts` that a pickle holds as built-in types and NumPy arrays.

    Pickles refer to this function, so its name, its module and the keys of `state` must stay valid.
    A new optional key needs no new `PICKLE_VERSION`.
    """
    if state["version"] > PICKLE_VERSION:
        raise ValueError(
            f"these PairCounts have format version {state['version']}, newer than the "
            f"{PICKLE_VERSION} that this release reads. Upgrade pgm_treeising."
        )
    schema = serialization.deserialize_schema(state["schema"])
    statistics = serialization.deserialize_statistics(state["statistics"], schema.variables)
    weight_summary = serialization.deserialize_weight_summary(state["weight_summary"])
    return assemble_pair_counts(schema, statistics, weight_summary, state["edges"])


def assemble_pair_counts(
    schema: Schema,
    statistics: SufficientStatistics,
    weight_summary: WeightSummary,
    edges: set[frozenset[Hashable]] | None,
) -> PairCounts:
    """Return a `PairCounts` from stored parts. `edges` is None if all pairs were counted."""
    counts = object.__new__(PairCounts)
    counts._schema = schema
    # The release that stored the parts may have inferred another order for the same states.
    counts._statistics = statistics.align_labels(schema.labels)
    counts._weight_summary = weight_summary
    counts._edges = edges
    return counts


class _TableCounts(NamedTuple):
    """The result of counting a table, before its states and weight type are validated."""

    schema: Schema
    statistics: SufficientStatistics
    weight_summary: WeightSummary

    def resolve_statistics(self) -> SufficientStatistics:
        """Return the statistics with the weight type that `weight_summary` determines."""
        is_frequency = self.weight_summary.is_frequency()
        marginals = self.statistics.marginals._replace(is_frequency=is_frequency)
        return self.statistics._replace(marginals=marginals)


def read_statistics(
    data: TableLike | PairCounts,
    tree: NamedForest | None,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
) -> SufficientStatistics:
    """Return the validated statistics of `data` for `tree`, or for all pairs if that is None."""
    if not isinstance(data, PairCounts):
        counts = _count_table(open_table(data), tree, weighting, states, executor)
    elif weighting.weights is None and states is None:
        weight_summary = data._weight_summary.declare_type(weighting.weight_type)
        counts = _TableCounts(data._schema, data._statistics, weight_summary)
    else:
        raise ValueError("with PairCounts as data, give weights= and states= to PairCounts itself.")
    statistics = counts.resolve_statistics()
    counts.schema.validate_states(statistics.marginals)
    labels = counts.schema.get_complete_labels()
    if tree is None:
        _require_all_pairs(statistics)
        return statistics
    if tree.variables != labels.variables:
        indices = labels.get_indices(list(tree.variables))
        statistics = statistics.align_labels(labels.select_variables(indices))
    if not statistics.complete.has_pairs(tree.forest.families).all():
        raise ValueError("these counts lack an edge of this tree. Count with the same tree=.")
    return statistics


def read_group_statistics(
    groups: Sequence[TableLike | PairCounts], states: Any, executor: ParallelExecutor
) -> list[SufficientStatistics]:
    """Return the statistics of all pairs for each group, with states inferred from all groups."""
    group_counts = [
        _TableCounts(group._schema, group._statistics, group._weight_summary)
        if isinstance(group, PairCounts)
        else _count_table(open_table(group), None, UNWEIGHTED, states, executor)
        for group in groups
    ]
    for counts in group_counts:
        _require_all_pairs(counts.statistics)
    schema = reduce(Schema.merge_schema, (counts.schema for counts in group_counts))
    aligned = [counts.resolve_statistics().align_labels(schema.labels) for counts in group_counts]
    group_marginals = [statistics.marginals for statistics in aligned]
    schema.validate_states(reduce(MarginalCounts.merge_counts, group_marginals))
    return aligned


def _require_all_pairs(statistics: SufficientStatistics) -> None:
    if statistics.complete.pairs is not None:
        raise ValueError("these counts hold one tree's edges only. Count without tree= instead.")


def _get_undirected_edges(tree: NamedForest) -> set[frozenset[Hashable]]:
    names = tree.variables
    return {frozenset((names[u], names[v])) for u, v in tree.forest.edges.tolist()}


def _count_table(
    table: Table,
    tree: NamedForest | None,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
) -> _TableCounts:
    """Count the pairs that `tree` needs, or all pairs, reading one block of rows at a time."""
    if tree is None:
        validate_variable_count(len(table.columns), "counting without a tree")
    variables = None if tree is None else tree.variables
    forest = None if tree is None else tree.forest
    weights = read_weights(weighting.weights, table)
    schema = Schema.from_table(table, variables, states)
    weight_summary = summarize_weights(weights, weighting.weight_type, table, schema.variables)
    reader = schema.create_reader(table)

    def count_block(rows: slice) -> SufficientStatistics:
        samples = reader.read_samples(weights, executor, rows)
        return SufficientStatistics.from_samples(samples, forest, executor)

    blocks = split_row_range(table.row_count, len(reader.labels), _BLOCK_ELEMENT_COUNT)
    blocks = blocks or [slice(0, 0)]  # an empty table gives zero counts
    block_statistics = executor.track_progress(map(count_block, blocks), len(blocks))
    statistics = reduce(SufficientStatistics.merge_counts, block_statistics)
    return _TableCounts(schema, statistics, weight_summary)
