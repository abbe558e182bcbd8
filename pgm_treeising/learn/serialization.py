"""Conversion of the parts of a `PairCounts` to and from built-in types and NumPy arrays.

Pickles hold these dicts, so the keys are a stored format, independent of the attribute names.
Arrays are not copied, because Dask pickles counts to send them between workers.
"""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from ..core.bit_planes import BitPlanes
from ..core.counting.cooccurrence import CooccurrenceCounts
from ..data import MarginalCounts, Samples, Schema
from ..data.state_inference import ValueCounts, create_value_counts
from ..data.weights import WeightSummary
from ..labels import Labels, States
from ..labels.states import UnobservedState
from .subsample import Subsample
from .sufficient_statistics import IncompleteSamples, SufficientStatistics

type State = dict[str, Any]


def serialize_schema(schema: Schema) -> State:
    """Return the state of `schema`. A column is stored as (values, counts, is_categorical)."""
    # Equal columns share one tuple, which pickle then writes once.
    stored_columns: dict[ValueCounts | None, Any] = {None: None}
    for column in {*schema.value_counts, *schema.context.values()}:
        if column is not None:
            stored_columns[column] = (column.values, column.counts, column.is_categorical)
    return {
        "variables": schema.variables,
        "declared_states": schema.declared_states,
        "columns": [stored_columns[column] for column in schema.value_counts],
        "context": {name: stored_columns[column] for name, column in schema.context.items()},
    }


def deserialize_schema(state: State) -> Schema:
    """Invert `serialize_schema`."""
    value_counts = [create_value_counts(*column) for column in state["columns"]]
    context = {
        name: None if column is None else create_value_counts(*column)
        for name, column in state["context"].items()
    }
    return Schema(state["variables"], state["declared_states"], value_counts, context)


def serialize_statistics(statistics: SufficientStatistics) -> State:
    """Return the state of `statistics`, without the variable names, which the schema holds."""
    complete = statistics.complete
    marginals = statistics.marginals
    subsample = statistics.subsample
    return {
        "states": list(map(_serialize_states, statistics.labels.states)),
        "complete_weight": float(complete.total),
        "complete_positive_counts": complete.marginal_counts,
        "complete_joint_counts": complete.joint_counts,
        "pairs": complete.pairs,
        "state_counts": marginals.state_counts,
        "row_count": marginals.row_count,
        "total_weight": float(marginals.total_weight),
        "empty_row_weight": float(marginals.empty_row_weight),
        "is_frequency": bool(marginals.is_frequency),
        "weight_norm": marginals.weight_norm,
        "incomplete_chunks": _serialize_chunks(statistics.incomplete.chunks),
        "subsample_chunks": subsample and _serialize_chunks(subsample.chunks),
        "subsample_fraction": subsample and subsample.fraction,
    }


def deserialize_statistics(state: State, variables: tuple[Hashable, ...]) -> SufficientStatistics:
    """Invert `serialize_statistics`."""
    labels = Labels(variables, map(_deserialize_states, state["states"]))
    complete = CooccurrenceCounts(
        total=state["complete_weight"],
        marginal_counts=state["complete_positive_counts"],
        joint_counts=state["complete_joint_counts"],
        pairs=state["pairs"],
    )
    marginals = MarginalCounts(
        state_counts=state["state_counts"],
        row_count=state["row_count"],
        total_weight=state["total_weight"],
        empty_row_weight=state["empty_row_weight"],
        is_frequency=state["is_frequency"],
        weight_norm=state["weight_norm"],
    )
    incomplete = IncompleteSamples(_deserialize_chunks(state["incomplete_chunks"], labels))
    subsample = None
    if state.get("subsample_chunks"):
        chunks = _deserialize_chunks(state["subsample_chunks"], labels)
        subsample = Subsample(chunks, state["subsample_fraction"])
    return SufficientStatistics(labels, complete, marginals, incomplete, subsample)


def serialize_weight_summary(summary: WeightSummary) -> State:
    """Return the state of `summary`."""
    patterns = summary.patterns
    return {
        "declared_type": summary.declared_type,
        "is_integer": summary.is_integer,
        "minimum": summary.minimum,
        "total": summary.total,
        "pattern_columns": None if patterns is None else list(patterns.columns),
        "patterns": None if patterns is None else patterns.to_numpy(object),
    }


def deserialize_weight_summary(state: State) -> WeightSummary:
    """Invert `serialize_weight_summary`."""
    patterns = None
    if state["patterns"] is not None:
        patterns = pd.DataFrame(state["patterns"], columns=state["pattern_columns"])
    return WeightSummary(
        declared_type=state["declared_type"],
        is_integer=state["is_integer"],
        minimum=state["minimum"],
        total=state["total"],
        patterns=patterns,
    )


def _serialize_chunks(chunks: tuple[Samples, ...]) -> list[State]:
    return [
        {"planes": chunk.bits.planes, "row_count": len(chunk), "weights": chunk.weights}
        for chunk in chunks
    ]


def _deserialize_chunks(states: list[State], labels: Labels) -> tuple[Samples, ...]:
    return tuple(
        Samples(labels, BitPlanes(state["planes"], state["row_count"]), state["weights"])
        for state in states
    )


def _serialize_states(states: States) -> States:
    """Replace each `UnobservedState` by None, which is never a state."""
    # Only a pair without a positive state can lack its negative state.
    if states[1] is not UnobservedState.POSITIVE:
        return states
    return tuple(None if isinstance(state, UnobservedState) else state for state in states)


def _deserialize_states(states: States) -> States:
    if states[1] is not None:
        return states
    return tuple(
        UnobservedState(index) if state is None else state for index, state in enumerate(states)
    )
