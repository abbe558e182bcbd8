"""Loading of the pickles that releases 0.1 and 0.2 wrote.

A pickle refers to each class and function by module and name. `register_legacy_names` makes the
names of those releases resolve, to the current object or to a class that reads the old layout.
"""

import math
import sys
from collections.abc import Hashable
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .compare import LocalBounds, LocalDistance
from .core.bit_planes import BitPlanes
from .core.counting.cooccurrence import CooccurrenceCounts, count_states
from .data import MarginalCounts, Samples, Schema
from .data.state_inference import NO_VALUES, ValueCounts, create_value_counts, find_states
from .data.weights import WeightSummary
from .labels import Labels, States
from .labels.states import UnobservedState
from .learn.pair_counts import PairCounts, assemble_pair_counts
from .learn.sufficient_statistics import IncompleteSamples, SufficientStatistics
from .limits import TooMuchWork, TooWide
from .model.parameters import EdgeValues, FrozenMapping
from .model.tree_ising import wrap_tree
from .stats.certificate import Certificate
from .stats.goodness_of_fit import FitResult
from .stats.intervals import PosteriorInterval
from .stats.two_sample import TwoSampleResult


class _LegacyObject(SimpleNamespace):
    """Receives the attributes of an instance of a removed class."""


class _LegacyTally(NamedTuple):
    """The values of a column in release 0.1."""

    values: tuple[Any, ...]
    counts: tuple[int, ...]
    is_categorical: bool


class _LegacyBatch(NamedTuple):
    """A chunk of incomplete rows in release 0.1."""

    bits: BitPlanes
    weights: np.ndarray


class _LegacyStatistics(NamedTuple):
    """The sufficient statistics of release 0.2."""

    labels: Labels
    complete: CooccurrenceCounts
    marginals: MarginalCounts
    incomplete: _LegacyObject


class _LegacyPairCounts:
    """Receives the attributes of an old `PairCounts`, and becomes a current one."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        counts = _migrate_counts_0_1(state) if "_survey" in state else _migrate_counts_0_2(state)
        # pickle has already created the instance, so it must be converted in place.
        self.__class__ = PairCounts  # type: ignore[assignment]
        vars(self).update(vars(counts))


# Keys are "module:name" within the package. A named tuple is pickled by position, so one that is
# mapped to a current class needs a legacy class here as soon as the order of its fields changes.
_LEGACY_NAMES: dict[str, object] = {
    # Both releases
    "compare.bracket:LocalBounds": LocalBounds,
    "compare.total_variation:LocalDistance": LocalDistance,
    "core.bits:Bits": BitPlanes,
    "learn.counts:PairCounts": _LegacyPairCounts,
    "theory.goodness:FitResult": FitResult,
    # Release 0.1
    "compare.total_variation:TooMuchWork": TooMuchWork,
    "core.counting:Counts": CooccurrenceCounts,
    "core.factors:TooWide": TooWide,
    "learn.sample:Batch": _LegacyBatch,
    "model:wrap": wrap_tree,
    "parameters:EdgeValues": EdgeValues,
    "parameters:Frozen": FrozenMapping,
    "states:Tally": _LegacyTally,
    "states:Unseen": UnobservedState,
    "tables.survey:Survey": _LegacyObject,
    "theory.guarantees:Certificate": Certificate,
    # Release 0.2
    "core.tables.counting:Counts": CooccurrenceCounts,
    "labels.states:Unseen": UnobservedState,
    "learn.statistics:Gaps": _LegacyObject,
    "learn.statistics:Statistics": _LegacyStatistics,
    "model.parameters:EdgeValues": EdgeValues,
    "model.parameters:Frozen": FrozenMapping,
    "tables.rows:Margins": MarginalCounts,
    "tables.rows:Rows": _LegacyObject,
    "tables.schema:Schema": _LegacyObject,
    "tables.values:ValueCounts": ValueCounts,
    "theory.certificate:Certificate": Certificate,
    "theory.intervals:PosteriorInterval": PosteriorInterval,
    "theory.two_samples:TwoSampleResult": TwoSampleResult,
}


def register_legacy_names() -> None:
    """Bind each legacy name in its module, adding removed modules to `sys.modules`.

    Call this after importing the package's modules, so that no placeholder shadows one of them.
    """
    for path, value in _LEGACY_NAMES.items():
        module_path, name = path.split(":")
        module_name = __package__
        for component in module_path.split("."):  # importing a module imports its parents first
            module_name = f"{module_name}.{component}"
            module = sys.modules.setdefault(module_name, ModuleType(module_name))
        setattr(module, name, value)


def _migrate_counts_0_1(state: dict[str, Any]) -> PairCounts:
    """Convert the attributes of a `PairCounts` of release 0.1."""
    survey = state["_survey"]
    labels = survey.labels
    complete = state["_complete"]
    declared_states = []
    value_counts = []
    for column in survey._known:  # a tally, or else a declared pair
        is_inferred = isinstance(column, _LegacyTally)
        declared_states.append(None if is_inferred else column)
        value_counts.append(create_value_counts(*column) if is_inferred else NO_VALUES)
    chunks = tuple(Samples(labels, batch.bits, batch.weights) for batch in state["_gaps"])
    marginals = _reconstruct_marginals(complete, chunks, state["_rows"])
    statistics = SufficientStatistics(labels, complete, marginals, IncompleteSamples(chunks))
    edges = None
    if complete.pairs is not None:  # (parent, child), in which a root is its own parent
        edges = {frozenset(labels.get_names((u, v))) for u, v in complete.pairs.tolist() if u != v}
    return _build_pair_counts(declared_states, value_counts, statistics, edges)


def _reconstruct_marginals(
    complete: CooccurrenceCounts, chunks: tuple[Samples, ...], row_count: int
) -> MarginalCounts:
    """Return the marginal counts, which release 0.1 did not store.

    It stored only sums of the complete rows' weights. The weights are taken to be frequencies if
    every stored value allows that, and the complete rows are taken to have equal weights.
    """
    incomplete_weights = np.concatenate([np.empty(0), *(chunk.row_weights for chunk in chunks)])
    complete_row_count = row_count - len(incomplete_weights)
    complete_norm = complete.total / math.sqrt(max(complete_row_count, 1))
    stored_weights = (complete.total, complete.marginal_counts, complete.joint_counts)
    are_integers = all(np.all(values % 1 == 0) for values in (*stored_weights, incomplete_weights))
    incomplete_counts = sum(count_states(chunk.bits, chunk.weights) for chunk in chunks)
    return MarginalCounts(
        state_counts=complete.state_counts + incomplete_counts,
        row_count=row_count,
        total_weight=float(complete.total + incomplete_weights.sum()),
        empty_row_weight=0.0,
        is_frequency=are_integers and complete.total >= complete_row_count,
        weight_norm=float(np.hypot.reduce(incomplete_weights, initial=complete_norm)),
    )


def _migrate_counts_0_2(state: dict[str, Any]) -> PairCounts:
    """Convert the attributes of a `PairCounts` of release 0.2."""
    schema = state["_schema"]
    labels, complete, marginals, incomplete = state["_statistics"]
    chunks = tuple(Samples(labels, chunk.bits, chunk.weights) for chunk in incomplete.pieces)
    statistics = SufficientStatistics(labels, complete, marginals, IncompleteSamples(chunks))
    return _build_pair_counts(schema._given, schema._seen, statistics, state["_edges"])


def _build_pair_counts(
    declared_states: list[States | None],
    value_counts: list[ValueCounts],
    statistics: SufficientStatistics,
    edges: set[frozenset[Hashable]] | None,
) -> PairCounts:
    """Return counts from the parts that both releases stored."""
    labels = statistics.labels
    for index, column in enumerate(value_counts):
        if find_states(column) is None:  # accepted when counted, but not by the current inference
            declared_states[index] = labels.states[index]
            value_counts[index] = NO_VALUES
    schema = Schema(labels.variables, declared_states, value_counts, context={})
    marginals = statistics.marginals
    # A minimum of 1 keeps integer weights as frequencies, which is how both releases read them.
    weight_summary = WeightSummary(
        declared_type=None,
        is_integer=marginals.is_frequency,
        minimum=1.0,
        total=marginals.total_weight,
    )
    return assemble_pair_counts(schema, statistics, weight_summary, edges)
