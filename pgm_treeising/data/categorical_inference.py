"""Inference of a training table's categorical columns, one-hot blocks and state orders."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.bit_planes import unpack_bits
from ..labels import Labels, States
from ..labels.variables import read_declared_states
from ..limits import MAX_CATEGORIES, MAX_PAIRWISE_REPEATED, validate_variable_count
from ..parallel import ParallelExecutor
from .categorical import TableEncoder
from .column_blocks import factorize_declared_categories
from .discrete_states import (
    describe_duplicate_category,
    describe_stray_value,
    find_discrete_states,
    find_missing_markers,
)
from .errors import ColumnProblem, raise_column_problems
from .factorization import count_codes
from .one_hot import find_one_hot_blocks
from .reader import TableReader
from .samples import Samples
from .schema import get_variables, read_samples, require_rows
from .state_inference import create_value_counts
from .state_order import find_state_orders
from .table import Table
from .weights import WeightArguments, resolve_weights


class _UndeclaredColumnReader(TableReader):
    """A reader of binary columns, whose errors say how to declare a categorical one."""

    declaration_advice = (
        'If the column is categorical, declare it with astype("category"), a Polars Enum or an '
        "Arrow dictionary, or list its states in states={column: (...)}. Otherwise, recode the "
        "third value, or drop the column."
    )


def read_encoded_samples(
    table: Table, weighting: WeightArguments, states: Any, executor: ParallelExecutor
) -> tuple[Samples, TableEncoder | None]:
    """Read a training table whose columns may be categorical or form one-hot blocks.

    If none does, return the result of `read_samples`, and None. Otherwise, return the spins and
    their encoder.
    """
    categorical_states = find_categorical_states(table, states)
    if categorical_states:
        weights, is_frequency = resolve_weights(weighting, table, table.columns)
        resolved = WeightArguments(weights, "frequency" if is_frequency else "sampling")
        column_labels, blocks = _read_mixed_columns(
            table, resolved, states, categorical_states, executor
        )
    else:
        samples = read_samples(table, None, weighting, states, executor, _UndeclaredColumnReader)
        column_labels = samples.labels
        is_too_wide = len(column_labels) > MAX_PAIRWISE_REPEATED  # for a mixture, but not a tree
        blocks = [] if is_too_wide else find_one_hot_blocks(samples, np.arange(len(column_labels)))
        if not blocks:
            return samples, None
        weights = samples.weights
        is_frequency = samples.is_frequency

    encoder = TableEncoder(column_labels, blocks)
    samples = encoder.build_samples(encoder.read_rows(table, executor), weights, is_frequency)
    encoder = TableEncoder(column_labels, blocks, _choose_state_orders(samples, executor))
    samples = encoder.build_samples(encoder.read_rows(table, executor), weights, is_frequency)
    return samples, encoder


def find_categorical_states(table: Table, states: Any) -> dict[int, States]:
    """Return the states of the columns for which `states` or a dtype declares more than two.

    The keys are column indices.
    """
    declared_states = read_declared_states(states, table.columns, allow_multistate=True)
    categorical_states = {
        index: declared
        for index, declared in enumerate(declared_states if states is not None else ())
        if declared and len(declared) > 2
    }
    problems = {}
    for block in table.column_blocks:
        factorization = factorize_declared_categories(block)
        if factorization is None or declared_states[block.column_indices[0]]:
            continue
        index = int(block.column_indices[0])
        counts = count_codes(*factorization, categorical=True)
        # A missing-value marker that was replaced with None may remain among the categories.
        markers = find_missing_markers(counts.values)
        categories = tuple(
            value
            for value, count in zip(counts.values, counts.counts)
            if count or value not in markers
        )
        # Spellings of two states are a binary column.
        if len(find_discrete_states(create_value_counts(categories, categorical=True))) > 2:
            categorical_states[index] = categories
            name = table.columns[index]
            problem = describe_stray_value(name, counts, categories)
            if problem := problem or describe_duplicate_category(name, categories):
                problems[index] = problem
    if categorical_states:
        table.validate_parsing()  # dtype="category" accepts any misparsed file
    for index, column_states in categorical_states.items():
        if len(column_states) > MAX_CATEGORIES:
            problems[index] = ColumnProblem(
                f"column {table.columns[index]!r} has {len(column_states):,} categories, and the "
                f"limit is {MAX_CATEGORIES}.",
                "Merge rare categories, remove unused ones, or drop the column.",
            )
    raise_column_problems(problems, table.columns)
    return categorical_states


def _read_mixed_columns(
    table: Table,
    weighting: WeightArguments,
    states: Any,
    categorical_states: dict[int, States],
    executor: ParallelExecutor,
) -> tuple[Labels, list[range]]:
    """Return the labels of all columns, and the one-hot blocks among the binary ones."""
    names = get_variables(table, None)
    binary_indices = np.setdiff1d(np.arange(len(names)), list(categorical_states))
    states_by_index = dict(categorical_states)
    blocks = []
    if len(binary_indices):
        binary_names = tuple(names[index] for index in binary_indices)
        declared_states = read_declared_states(states, names, allow_multistate=True)
        pairs = {
            name: declared
            for name, declared in zip(names, declared_states)
            if declared and len(declared) == 2
        }
        samples = read_samples(
            table.name_columns(),
            binary_names,
            weighting,
            pairs,
            executor,
            _UndeclaredColumnReader,
        )
        states_by_index.update(zip(binary_indices.tolist(), samples.labels.states))
        blocks = find_one_hot_blocks(samples, binary_indices, has_categorical_column=True)
    return Labels(names, (states_by_index[index] for index in range(len(names)))), blocks


def _choose_state_orders(samples: Samples, executor: ParallelExecutor) -> list[Sequence[int]]:
    """Return the order of each variable's chain, from `samples` whose chains are ascending."""
    encoding = samples.encoding
    validate_variable_count(
        len(samples.labels),
        "a model of categorical columns, each with one variable for every state but the first,",
        MAX_PAIRWISE_REPEATED,
        "Merge rare categories, or use fewer columns.",
    )
    marginals = samples.count_marginals()
    require_rows(marginals)
    codes = encoding.decode(samples.bits.planes[1], len(samples))
    codes -= unpack_bits(~samples.bits.observed_mask[encoding.offsets[:-1]], len(samples))
    weights = None if samples.weights is None else samples.weights / marginals.effective_row_weight

    # The search is too slow for the widest one-hot blocks.
    cardinalities = np.array(encoding.cardinalities)
    indices = np.flatnonzero(cardinalities <= MAX_CATEGORIES)
    orders: list[Sequence[int]] = list(map(range, encoding.cardinalities))
    if len(indices):
        found = find_state_orders(
            codes[indices], cardinalities[indices].tolist(), weights, executor
        )
        for index, order in zip(indices, found):
            orders[index] = order.tolist()
    return orders
