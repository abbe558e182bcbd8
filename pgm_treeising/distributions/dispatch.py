"""Convert the models, pgmpy networks and tables that users pass into `Distribution` objects."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from ..data import (
    MarginalCounts,
    Schema,
    Table,
    TableLike,
    TableReader,
    WeightArguments,
    is_table,
    open_table,
)
from ..data.context import merge_contexts, read_context
from ..data.discrete import probe_binary_schema, read_discrete_codes
from ..data.reader import NonBinaryTableError, ProbingReader
from ..data.schema import get_variables
from ..data.state_inference import UNKNOWN_STATES
from ..labels import Labels
from ..parallel import ParallelExecutor
from .empirical import (
    REQUIRE_COMPLETE_ROWS,
    BinaryEmpiricalDistribution,
    EmpiricalDistribution,
    EmpiricalOptions,
    VariableSelector,
    read_empirical,
    read_integer_weights,
    validate_rows,
)
from .marginal import MarginalDistribution
from .pgmpy_io import is_network, read_network
from .protocol import Distribution
from .tractable import TractableDistribution
from .tree import TreeDistribution

type ModelLike = Any
"""A model of this package, or a discrete pgmpy network or joint factor."""


def is_model(value: object) -> bool:
    """Return whether `read_model` accepts ``value``."""
    return isinstance(_unwrap_model(value), Distribution) or is_network(value)


def read_model(value: ModelLike) -> Any:
    """Return the `ParametricDistribution` of ``value``: a `TreeDistribution` if it is a tree."""
    distribution = _unwrap_model(value)
    if isinstance(distribution, Distribution):
        return distribution.simplify()
    if not is_network(value):
        raise TypeError(
            "expected a TreeIsing, a TreeMixture, or a pgmpy DiscreteBayesianNetwork or "
            f"DiscreteMarkovNetwork, not {type(value).__name__}."
        )
    return read_network(value).simplify()


def read_tractable(value: ModelLike) -> TractableDistribution:
    """Return ``value`` as a tree or a mixture, or raise an error that says why it is neither."""
    distribution = read_model(value)
    if isinstance(distribution, TractableDistribution):
        return distribution
    network = read_network(value)
    return TreeDistribution(network.labels, network.to_tree())


def read_tree_model(value: ModelLike) -> TreeDistribution:
    """Return ``value`` as a single tree, or raise an error that says why it is not one."""
    distribution = read_tractable(value)
    if isinstance(distribution, TreeDistribution):
        return distribution
    raise TypeError(
        f"expected a single tree, not a mixture of {len(distribution.log_weights)} trees. Pass "
        "one of its .components, or project it onto a tree with chow_liu(mixture)."
    )


def read_models(p: ModelLike, q: ModelLike) -> tuple[Distribution, Distribution]:
    """Return the distributions of two models, both with the labels of ``p``."""
    p_distribution = read_model(p)
    q_distribution = read_model(q).align_labels(p_distribution.labels)
    return p_distribution, q_distribution


def read_table(
    data: TableLike,
    labels: Labels,
    executor: ParallelExecutor,
    options: EmpiricalOptions = REQUIRE_COMPLETE_ROWS,
) -> EmpiricalDistribution:
    """Return the empirical distribution of ``data`` over the variables and states of ``labels``."""
    allow_absent_columns = options.select_variables is not None
    reader = TableReader(open_table(data), labels, partial=allow_absent_columns)
    return read_empirical(reader, executor, options)


def read_model_and_table(
    model: Distribution, table: Table, executor: ParallelExecutor, options: EmpiricalOptions
) -> tuple[Distribution, EmpiricalDistribution]:
    """Return ``model`` and the empirical distribution of ``table``, with the same labels.

    Unless ``options`` selects the variables, those without a column are summed out of ``model``.
    """
    labels = model.labels
    if options.select_variables is None:
        column_variable_indices = table.match_columns(labels.variables, partial=True)
        matched_indices = np.unique(column_variable_indices)
        matched_indices = matched_indices[matched_indices >= 0]
        if 0 < len(matched_indices) < len(labels):
            model = MarginalDistribution(model, labels.select_variables(matched_indices))
    return model, read_table(table, model.labels, executor, options)


def read_discrete_table(
    table: Table,
    variables: tuple[Hashable, ...] | None,
    weighting: WeightArguments,
    states: Any,
    executor: ParallelExecutor,
) -> EmpiricalDistribution:
    """Return the empirical distribution of the columns ``variables``, or of all if that is None.

    Columns may have missing values and any number of states. If all are binary, the result is a
    `BinaryEmpiricalDistribution`, in which `UnobservedState` may complete a constant's states.
    """
    options = EmpiricalOptions(allow_missing=True, weighting=weighting)
    (distribution,) = read_tables([table], states, executor, options, variables)
    return distribution


def read_tables(
    tables: Sequence[Table],
    states: Any,
    executor: ParallelExecutor,
    options: EmpiricalOptions = REQUIRE_COMPLETE_ROWS,
    variables: tuple[Hashable, ...] | None = None,
) -> list[EmpiricalDistribution]:
    """Return the empirical distribution of each of ``tables``, all with the same labels.

    States that ``states`` does not declare are inferred from all the tables together.
    """
    is_selected = None
    if options.select_variables is not None:
        variables, is_selected = _select_shared_columns(tables, options.select_variables)
    with suppress(NonBinaryTableError):
        schema = probe_binary_schema(tables, variables, states)
        return _read_with_schema(tables, schema, ProbingReader, executor, options, is_selected)

    names = get_variables(tables[0], variables)
    weights, is_frequency = read_integer_weights(options.weighting, tables[0], names)
    frequencies = weights if is_frequency else None
    labels, codes = read_discrete_codes(tables, variables, states, frequencies, is_selected)
    distributions = [
        EmpiricalDistribution(labels, table_codes, weights, is_frequency) for table_codes in codes
    ]
    for table, distribution in zip(tables, distributions):
        validate_rows(distribution, table, options)
    return distributions


def read_binary_table(
    table: Table, states: Any, executor: ParallelExecutor
) -> BinaryEmpiricalDistribution:
    """Return the empirical distribution of a table that must be binary and complete."""
    schema = Schema.from_table(table, None, states)
    (distribution,) = _read_with_schema(
        [table], schema, TableReader, executor, REQUIRE_COMPLETE_ROWS, is_selected=None
    )
    return distribution


def read_distribution_pair(
    p: ModelLike | TableLike,
    q: ModelLike | TableLike,
    executor: ParallelExecutor,
    options: EmpiricalOptions = REQUIRE_COMPLETE_ROWS,
) -> tuple[Distribution, Distribution]:
    """Return the distributions of two models or tables, with the same labels."""
    is_p_table = is_table(p)
    is_q_table = is_table(q)
    if options.weighting.weights is not None and is_p_table == is_q_table:
        operand_type = "tables" if is_p_table else "models"
        raise ValueError(f"weights requires one table and one model, not two {operand_type}.")
    if is_p_table and is_q_table:
        tables = [open_table(p), open_table(q)]
        p_empirical, q_empirical = read_tables(
            tables, states=None, executor=executor, options=options
        )
        return p_empirical, q_empirical
    if is_p_table:
        model, empirical = read_model_and_table(read_model(q), open_table(p), executor, options)
        return empirical, model
    if is_q_table:
        return read_model_and_table(read_model(p), open_table(q), executor, options)
    return read_models(p, q)


def _read_with_schema(
    tables: Sequence[Table],
    schema: Schema,
    reader_type: type[TableReader],
    executor: ParallelExecutor,
    options: EmpiricalOptions,
    is_selected: np.ndarray | None,
) -> list[Any]:
    """Return the `BinaryEmpiricalDistribution` of each table, and validate their states."""
    readers = (schema.create_reader(table, reader_type) for table in tables)
    distributions: list[Any] = [read_empirical(reader, executor, options) for reader in readers]
    marginal_counts = (distribution.samples.count_marginals() for distribution in distributions)
    schema.validate_states(reduce(MarginalCounts.merge_counts, marginal_counts), is_selected)
    return distributions


def _select_shared_columns(
    tables: Sequence[Table], select_variables: VariableSelector
) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """Return the shared columns that are selected or binary, and a mask of the selected ones.

    The other binary columns distinguish an incomplete row from an empty row, which is ignored.
    """
    column_sets = [set(table.columns) for table in tables]
    shared_set = set.intersection(*column_sets)
    shared_names = [name for name in dict.fromkeys(tables[0].columns) if name in shared_set]
    if not shared_names:
        raise ValueError("the tables have no column name in common.")
    shared_labels = Labels(shared_names, [UNKNOWN_STATES] * len(shared_names))
    selected_names = tuple(shared_labels.get_names(select_variables(shared_labels)))
    context = reduce(merge_contexts, (read_context(table, selected_names) for table in tables))
    binary_names = tuple(name for name in shared_names if context.get(name) is not None)
    variables = selected_names + binary_names
    return variables, np.arange(len(variables)) < len(selected_names)


def _unwrap_model(value: object) -> object:
    """Return the distribution of a public model, whose class is in a higher layer, or ``value``."""
    return getattr(value, "_distribution", value)
