"""One error for all the invalid columns of a table."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..formatting import format_count, format_list
from ..labels.states import States, find_state_index, is_missing_marker, to_stripped_text
from .state_inference import ValueCounts

# These three limits keep an error within about one screen, for any table.
MAX_LISTED_COLUMNS = 20
_MAX_LISTED_VALUES = 5
_MAX_VALUE_LENGTH = 40

_BINARY_ADVICE = (
    "A variable has two states: recode a third value, or drop the column. For categorical "
    "columns, use TreeIsingDensity for a model, or ChowLiuSearch for a graph."
)


class ColumnProblem(NamedTuple):
    """Why a column is rejected, and how to correct it."""

    description: str
    advice: str = ""


def build_table_error(
    problems: Sequence[ColumnProblem], omitted_names: Sequence[Hashable] = ()
) -> ValueError:
    """Return an error with one line for each problem. Each distinct advice appears once."""
    lines = []
    included_advice = {""}
    for description, advice in problems:
        lines.append(description if advice in included_advice else f"{description} {advice}")
        included_advice.add(advice)
    if omitted_names:
        lines.append(f"Also invalid: {format_list(omitted_names)}.")
    return ValueError("\n".join(lines))


def raise_column_problems(problems: dict[int, ColumnProblem], names: Sequence[Hashable]) -> None:
    """Raise one ValueError for the `problems`, keyed by index in `names`, if there are any."""
    if problems:
        indices = sorted(problems)
        listed_problems = [problems[index] for index in indices[:MAX_LISTED_COLUMNS]]
        omitted_names = [names[index] for index in indices[MAX_LISTED_COLUMNS:]]
        raise build_table_error(listed_problems, omitted_names)


def describe_non_binary_column(
    name: Hashable, column: ValueCounts, declaration_advice: str = ""
) -> ColumnProblem:
    """Describe a column without inferable states. No value is singled out, as any may be valid."""
    value_counts = column.observed_counts
    quantity = format_count(len(value_counts), "different value")
    description = f"column {name!r} has {quantity}: {format_value_counts(value_counts)}."
    advice = _get_marker_advice(value_counts)
    if advice and len(value_counts) <= 2:
        advice += " If it is a state, pass states=."
    return ColumnProblem(description, advice or declaration_advice or _BINARY_ADVICE)


def describe_unknown_values(name: Hashable, column: ValueCounts, states: States) -> ColumnProblem:
    """Describe the values of a column that are not among its known `states`."""
    unknown_counts = Counter(
        {
            value: count
            for value, count in column.observed_counts.items()
            if find_state_index(value, states) is None
        }
    )
    values = format_value_counts(unknown_counts) or "an unknown value"
    state_names = " and ".join(map(repr, states)) if len(states) == 2 else format_list(states)
    description = f"column {name!r} holds {values}, but its states are {state_names}."
    return ColumnProblem(description, _get_marker_advice(unknown_counts))


def format_value_counts(value_counts: Counter[Any]) -> str:
    """Format the most frequent values, each with its row count."""
    entries = [
        f"{_format_value(value)} ({format_count(count, 'row')})"
        for value, count in value_counts.most_common(_MAX_LISTED_VALUES)
    ]
    omitted_count = len(value_counts) - len(entries)
    return ", ".join(entries) + (f" and {omitted_count:,} more" if omitted_count else "")


def _format_value(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "..."


def _get_marker_advice(value_counts: Counter[Any]) -> str:
    """Return advice on the first listed value that is a missing-value marker, if there is one."""
    for value, _ in value_counts.most_common(_MAX_LISTED_VALUES):
        if is_missing_marker(value):
            marker = to_stripped_text(value)
            return f'If "{marker}" marks missing values, read the file with na_values="{marker}".'
    return ""
