"""`Schema`: inference and validation of a table's states, mergeable across its chunks."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..formatting import format_list
from ..labels import Labels
from ..labels.states import States, UnobservedState, find_state_index
from ..labels.variables import read_declared_states, require_distinct, require_same_variables
from ..parallel import ParallelExecutor
from .ambiguity import describe_ambiguous_constants
from .context import Context, merge_contexts, read_context
from .errors import ColumnProblem, raise_column_problems
from .missing_codes import describe_missing_code, find_missing_codes, is_standard_pair
from .reader import TableReader, select_column_blocks
from .samples import MarginalCounts, Samples
from .state_inference import NO_VALUES, UNKNOWN_STATES, ValueCounts, find_states, infer_states
from .table import Table
from .weights import WeightArguments, resolve_weights

type _ColumnSchema = tuple[States | None, ValueCounts]  # declared states and observed values


class Schema:
    """The information from which the states of a table's variables are determined.

    Attributes
    ----------
    variables : tuple
    declared_states : list
        For each variable, the pair from ``states=``, or None if its states are inferred.
    value_counts : list of ValueCounts
        For each variable, the values of its column; `NO_VALUES` if its states are declared.
    context : Context
        The values of the table's other columns, if they can affect the inference.
    """

    def __init__(
        self,
        variables: tuple[Hashable, ...],
        declared_states: list[States | None],
        value_counts: list[ValueCounts],
        context: Context,
    ) -> None:
        self.variables = variables
        self.declared_states = declared_states
        self.value_counts = value_counts
        self.context = context

    @classmethod
    def from_table(
        cls,
        table: Table,
        variables: tuple[Hashable, ...] | None,
        states: Any,
        reader_type: type[TableReader] = TableReader,
    ) -> Schema:
        """Scan the columns of `variables`, or all columns if that is None.

        `reader_type` builds the error for a column that is not binary.
        """
        variables = get_variables(table, variables)
        declared_states = read_declared_states(states, variables)
        if None in declared_states:
            table.validate_parsing()
        value_counts = _count_values(table, variables, declared_states)
        context: Context = {}
        if len(variables) < len(table.columns) and _needs_context(declared_states, value_counts):
            context = read_context(table, variables)
        schema = cls(variables, declared_states, value_counts, context)
        pairs, _ = schema.labels.unique_state_pairs
        # Unknown states come from an empty column, which is valid in a chunk, or a non-binary one.
        if UNKNOWN_STATES in pairs and None in map(find_states, set(value_counts)):
            raise schema.create_reader(table, reader_type).build_error()
        return schema

    @cached_property
    def labels(self) -> Labels:
        """The declared or inferred states, with `UnobservedState` for any that is unknown."""
        inferred_states = infer_states([*self.value_counts, *self._get_binary_context().values()])
        states = [
            declared or inferred
            for declared, inferred in zip(self.declared_states, inferred_states)
        ]
        return Labels(self.variables, states)

    def include_binary_columns(self, table: Table, states: Any) -> Schema:
        """Return the schema of the variables, followed by the other binary columns of `table`."""
        context = read_context(table, self.variables)
        names = tuple(name for name, column in context.items() if column is not None)
        variables = self.variables + names
        if isinstance(states, Mapping):
            declared = read_declared_states(
                {name: states[name] for name in variables if name in states},
                variables,
                allow_multistate=True,
            )
            # A column with two values is not binary if more states are declared for it.
            pair_by_name = {
                name: pair for name, pair in zip(variables, declared) if not pair or len(pair) == 2
            }
            variables = tuple(pair_by_name)
            states = {name: pair for name, pair in pair_by_name.items() if pair}
        elif states is not None:  # one pair for all variables leaves nothing to infer
            return self
        return Schema.from_table(table, variables, states)

    def validate_states(
        self, marginals: MarginalCounts, selected: np.ndarray | None = None
    ) -> None:
        """Raise one ValueError for all the columns whose states are ambiguous or unobserved.

        `marginals` must cover the entire table. `selected` is a mask of the variables to validate,
        by default all.
        """
        require_rows(marginals)
        if selected is None:
            selected = np.ones(len(self.variables), bool)
        columns = self._get_inferred_columns()
        problems = dict(describe_ambiguous_constants(self.labels, columns, marginals, selected))
        for index, code in self._find_missing_codes().items():
            if selected[index]:
                row_counts = [
                    round(weight / marginals.effective_row_weight)
                    for weight in marginals.state_counts[:, index]
                ]
                value_counts = Counter(dict(zip(self.labels.states[index], row_counts)))
                problems[index] = describe_missing_code(self.variables[index], code, value_counts)
        is_observed = marginals.state_counts.any(axis=0)
        for index in np.flatnonzero(selected & ~is_observed).tolist():
            if not self.declared_states[index]:
                problems[index] = describe_unobserved_column(self.variables[index])
        raise_column_problems(problems, self.variables)

    def get_complete_labels(self, selected: np.ndarray | None = None) -> Labels:
        """Return `labels`, or raise ValueError if a variable has an unknown state.

        `selected` is a mask of the variables to validate, by default all.
        """
        pairs, pair_indices = self.labels.unique_state_pairs
        is_incomplete_pair = np.array([pair[1] is UnobservedState.POSITIVE for pair in pairs])
        problems = {}
        for index in np.flatnonzero(is_incomplete_pair[pair_indices]).tolist():
            if selected is None or selected[index]:
                name = self.variables[index]
                problems[index] = describe_incomplete_states(name, self.labels.states[index])
        raise_column_problems(problems, self.variables)
        return self.labels

    def create_reader(
        self, table: Table, reader_type: type[TableReader] = TableReader
    ) -> TableReader:
        """Return a reader for the `table` from which this schema was built."""
        return reader_type(
            table, self.labels, partial=False, inferred_from=self._get_inferred_columns()
        )

    def merge_schema(self, other: Schema) -> Schema:
        """Return the schema of the rows of both tables, in this schema's variable order."""
        require_same_variables(self.variables, other.variables, "the two sets of rows")
        self_columns = zip(self.declared_states, self.value_counts)
        other_columns = dict(zip(other.variables, zip(other.declared_states, other.value_counts)))
        # Most columns have equal values, so each distinct combination is merged once.
        cache: dict[tuple[_ColumnSchema, _ColumnSchema], _ColumnSchema] = {}
        declared_states = []
        value_counts = []
        for name, self_column in zip(self.variables, self_columns):
            key = (self_column, other_columns[name])
            if key not in cache:
                cache[key] = _merge_columns(name, *key)
            declared, counts = cache[key]
            declared_states.append(declared)
            value_counts.append(counts)
        context = merge_contexts(self.context, other.context)
        return Schema(self.variables, declared_states, value_counts, context)

    def _get_inferred_columns(self) -> list[ValueCounts | None]:
        """Return each variable's values, or None for a variable whose states are declared."""
        return [
            None if declared else column
            for declared, column in zip(self.declared_states, self.value_counts)
        ]

    def _get_binary_context(self) -> dict[Hashable, ValueCounts]:
        return {name: column for name, column in self.context.items() if column}

    def _find_missing_codes(self) -> dict[int, Any]:
        """Return suspected missing-value codes by variable index, using the context columns too."""
        labels = self.labels
        columns = self._get_inferred_columns()
        context = self._get_binary_context()
        if context:
            columns += context.values()
            context_states = infer_states(list(context.values()))
            labels = Labels([*self.variables, *context], [*labels.states, *context_states])
        codes = find_missing_codes(labels, columns)
        return {index: code for index, code in codes.items() if index < len(self.variables)}


def read_samples(
    table: Table,
    variables: tuple[Hashable, ...] | None,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
    reader_type: type[TableReader] = TableReader,
) -> Samples:
    """Read an entire training table, inferring and validating its states and weight type."""
    schema = Schema.from_table(table, variables, states, reader_type)
    weights, is_frequency = resolve_weights(weighting, table, schema.variables)
    reader = schema.create_reader(table, reader_type)
    samples = reader.read_samples(weights, executor).set_weight_type(is_frequency)
    schema.validate_states(samples.count_marginals())
    schema.get_complete_labels()  # rejects unknown states
    return samples


def require_rows(marginals: MarginalCounts) -> None:
    """Raise ValueError unless a row has an observed value and a positive weight."""
    if not marginals.row_count:
        raise ValueError("the table is empty: no row has a value and a weight above zero.")


def get_variables(table: Table, variables: tuple[Hashable, ...] | None) -> tuple[Hashable, ...]:
    """Return `variables`, or the validated column names of `table` if that is None."""
    if variables is None:
        variables = table.columns
        _validate_column_names(variables)
    if not variables:
        raise ValueError("there are no variables to learn: the table or the tree is empty.")
    return variables


def _validate_column_names(names: tuple[Hashable, ...]) -> None:
    require_distinct(names, "column")
    if any(isinstance(name, float) and math.isnan(name) for name in names):
        raise ValueError(f"a column has no name, among {format_list(names)}. Name it.")


def _count_values(
    table: Table, variables: tuple[Hashable, ...], declared_states: list[States | None]
) -> list[ValueCounts]:
    """Return the values of each variable's column, or `NO_VALUES` if its states are declared."""
    value_counts = [NO_VALUES] * len(variables)
    targets = table.match_columns(variables, partial=False)
    for block, block_targets in select_column_blocks(table, targets):
        variable_by_column = {
            column_index: variable_index
            for column_index, variable_index in enumerate(block_targets.tolist())
            if variable_index >= 0 and not declared_states[variable_index]
        }
        block_counts = block.count_values() if variable_by_column else []
        for column_index, variable_index in variable_by_column.items():
            value_counts[variable_index] = block_counts[column_index]
    return value_counts


def _needs_context(declared_states: list[States | None], value_counts: list[ValueCounts]) -> bool:
    """Return whether the table's other columns can affect any variable's states or validity."""
    columns = {column for declared, column in zip(declared_states, value_counts) if not declared}
    return any(not is_standard_pair(find_states(column) or ()) for column in columns)


def describe_unobserved_column(name: Hashable) -> ColumnProblem:
    return ColumnProblem(
        f"column {name!r} is never observed, so nothing can be learned about it.",
        "Drop it from the table and from any tree, or pass its states= to keep it with a uniform "
        "distribution.",
    )


def describe_incomplete_states(name: Hashable, states: States) -> ColumnProblem:
    if states == UNKNOWN_STATES:
        return describe_unobserved_column(name)
    return ColumnProblem(
        f"column {name!r} holds only {states[0]!r}, so its other state is unknown.",
        "Name both with states={column: (negative, positive)}.",
    )


def _merge_columns(name: Hashable, first: _ColumnSchema, second: _ColumnSchema) -> _ColumnSchema:
    """Return the schema of a column over two chunks, or raise ValueError if they conflict."""
    first_declared, first_counts = first
    second_declared, second_counts = second
    first_values = first_declared or tuple(first_counts.observed_counts)
    second_values = second_declared or tuple(second_counts.observed_counts)
    declared = first_declared or second_declared
    if declared:
        counts = NO_VALUES
        values = first_values + second_values
        is_consistent = all(find_state_index(value, declared) is not None for value in values)
    else:
        counts = first_counts.merge_counts(second_counts)
        is_consistent = find_states(counts) is not None
    if not is_consistent:
        raise ValueError(
            f"the two sets of rows have different states: {name!r} has {first_values!r} and "
            f"{second_values!r}."
        )
    return declared, counts
