"""The empirical distribution of a table.

With missing values, the marginal of each subset is estimated from its available cases: the rows
in which all of its variables are observed.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core import CooccurrenceCounts
from ..core.bit_planes import pack_bits, unpack_bits
from ..core.distance.joints import OneHotBits, build_one_hot_bits, count_joints
from ..core.distance.moment_providers import MomentProvider, SampleMoments
from ..core.tree import compute_log
from ..data import UNWEIGHTED, Samples, Table, TableReader, WeightArguments
from ..data.weights import resolve_weights
from ..formatting import format_list
from ..labels import Alignment, Labels
from ..limits import validate_variable_count
from ..parallel import ParallelExecutor
from .protocol import Distribution

type VariableSelector = Callable[[Labels], np.ndarray]

_MISSING_CODE = -1

# The counting kernel takes integer weights. At this scale, rounding keeps a float's precision.
_SAMPLING_WEIGHT_SCALE = 2.0**52

# Cost model. `compute_joint` passes over each variable's codes and once more to count them.
_COST_PER_CODE = 4
# `fill_joints` writes each pair of states once, and counts its bits with vector instructions.
_COST_PER_STATE_PAIR = 3
_WORDS_PER_OPERATION = 32


class EmpiricalOptions(NamedTuple):
    """Options for reading a table as an empirical distribution."""

    #: Whether incomplete rows are accepted.
    allow_missing: bool = False
    weighting: WeightArguments = UNWEIGHTED
    #: Returns the indices of the variables that the caller requires. None means all of them.
    select_variables: VariableSelector | None = None
    #: The last sentence of the error for an incomplete row.
    advice: str = (
        'If values are missing completely at random, pass gaps="unrelated" to use the rows in '
        "which each subset is observed."
    )
    #: Whether a table without any observed value is accepted.
    allow_empty: bool = False

    @staticmethod
    def from_arguments(
        gaps: object, weighting: WeightArguments, select_variables: VariableSelector | None = None
    ) -> EmpiricalOptions:
        """Validate the ``gaps`` argument of a public distance function and return the options."""
        allow_missing = isinstance(gaps, str) and gaps == "unrelated"
        if gaps is not None and not allow_missing:
            raise ValueError(
                f'gaps must be None or "unrelated", not {gaps!r}. For an arbitrary missingness '
                "mechanism, certify returns an interval."
            )
        return EmpiricalOptions(allow_missing, weighting, select_variables)

    def get_required_indices(self, labels: Labels) -> np.ndarray:
        """Return the indices of the variables that the caller requires."""
        if self.select_variables is None:
            return np.arange(len(labels))
        return self.select_variables(labels)


REQUIRE_COMPLETE_ROWS = EmpiricalOptions(
    advice="If values are missing completely at random, select the complete rows with dropna()."
)


class EmpiricalDistribution(Distribution):
    """The empirical distribution of variables with any number of states.

    Parameters
    ----------
    labels : Labels
        The variables and their states.
    codes : ndarray of shape (variable_count, row_count)
        State indices, with −1 for a missing value.
    weights : ndarray of shape (row_count,) or None
        Integer-valued row weights. None gives each row the weight 1.
    is_frequency : bool
        Whether the weights are frequencies, as opposed to rescaled sampling weights.

    Attributes
    ----------
    is_nonempty : ndarray of shape (row_count,)
        Mask of the rows that have an observed value and a positive weight.
    """

    def __init__(
        self, labels: Labels, codes: np.ndarray, weights: np.ndarray | None, is_frequency: bool
    ) -> None:
        self.labels = labels
        self.weights = weights
        self.is_frequency = is_frequency
        self.is_nonempty = (codes != _MISSING_CODE).any(axis=0)
        if weights is not None:
            self.is_nonempty &= weights > 0
        self._codes = codes

    @cached_property
    def total_weight(self) -> int:
        """The total weight of the non-empty rows."""
        return self.sum_weights(self.is_nonempty)

    @cached_property
    def is_incomplete(self) -> np.ndarray:
        """Mask of the non-empty rows that have a missing value."""
        return self.is_nonempty & (self._codes == _MISSING_CODE).any(axis=0)

    def sum_weights(self, row_mask: np.ndarray) -> int:
        """Return the total weight of the rows that ``row_mask`` selects."""
        if self.weights is None:
            return int(np.count_nonzero(row_mask))
        return int(self.weights[row_mask].sum())

    def get_state_codes(self, variable_index: int) -> np.ndarray:
        """Return one variable's state index in each row, with −1 for a missing value."""
        return self._codes[variable_index]

    def compute_joint(self, subset: Sequence[int]) -> np.ndarray:
        shape = self.get_joint_shape(subset)
        codes = np.array([self.get_state_codes(v) for v in subset])
        is_available = self.is_nonempty & (codes != _MISSING_CODE).all(axis=0)
        if not is_available.any():
            names = format_list(self.labels.get_names(subset))
            raise ValueError(f"no row has observed values for all of {names}.")
        entry_indices = np.ravel_multi_index(tuple(codes[:, is_available]), shape)
        weights = None if self.weights is None else self.weights[is_available]
        counts = np.bincount(entry_indices, weights, minlength=math.prod(shape))
        return counts.reshape(shape) / self.sum_weights(is_available)

    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        return compute_log(self.compute_joint(subset))

    def permute_labels(self, alignment: Alignment) -> EmpiricalDistribution:
        codes = []
        for source_index, state_order in zip(alignment.source_indices, alignment.state_orders):
            # The missing code indexes the last entry, and so maps to itself.
            code_map = np.append(np.argsort(state_order), _MISSING_CODE)
            codes.append(code_map[self.get_state_codes(source_index)])
        return EmpiricalDistribution(
            alignment.labels, np.array(codes), self.weights, self.is_frequency
        )

    def extend_states(self, labels: Labels) -> EmpiricalDistribution:
        """Return the distribution with ``labels``, which append unobserved states to its own."""
        codes = np.array([self.get_state_codes(index) for index in range(len(labels))])
        return EmpiricalDistribution(labels, codes, self.weights, self.is_frequency)

    def estimate_joint_cost(self, subset: Sequence[int]) -> int:
        row_count = len(self.is_nonempty)
        entry_count = math.prod(self.get_joint_shape(subset))
        return _COST_PER_CODE * row_count * (len(subset) + 1) + entry_count

    def fill_joints(self, fixed: np.ndarray, start: int, out: np.ndarray) -> None:
        count_joints(self._one_hot_bits, fixed, start, out)

    def estimate_joints_cost(self, free_state_count: int, pairs: bool) -> float:
        _, word_count = self._one_hot_bits.planes.shape
        cost_per_pair = _COST_PER_STATE_PAIR + word_count / _WORDS_PER_OPERATION
        return free_state_count * word_count + pairs * free_state_count**2 * cost_per_pair

    @cached_property
    def _one_hot_bits(self) -> OneHotBits:
        planes = self.pack_state_indicators()
        return build_one_hot_bits(planes, self.labels.cardinalities, self.weights)

    def pack_state_indicators(self) -> np.ndarray:
        """Return the bit-packed row mask of each state of each variable: (states, words)."""
        return np.array(
            [
                pack_bits(self.get_state_codes(variable_index) == state)
                for variable_index, cardinality in enumerate(self.labels.cardinalities)
                for state in range(cardinality)
            ]
        )


class BinaryEmpiricalDistribution(EmpiricalDistribution):
    """The empirical distribution of binary variables, stored as bit-packed `Samples`."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.labels = samples.labels
        self.weights = samples.weights
        self.is_frequency = samples.is_frequency
        self.is_nonempty = samples.is_nonempty

    @cached_property
    def is_incomplete(self) -> np.ndarray:
        return self.is_nonempty & ~self.samples.is_complete

    def get_state_codes(self, variable_index: int) -> np.ndarray:
        planes = self.samples.bits.planes[:, variable_index]
        is_negative, is_positive = unpack_bits(planes, len(self.samples)).view(np.int8)
        return _MISSING_CODE + is_negative + 2 * is_positive

    def compute_pair_moments(self, executor: ParallelExecutor) -> CooccurrenceCounts:
        validate_variable_count(len(self.labels), "a table of moments")
        return self.samples.count_complete_rows(None, executor)

    def build_moment_provider(self) -> MomentProvider | None:
        if self.weights is not None or self.is_incomplete.any():
            return None
        positive_plane = self.samples.bits.planes[1]
        nonempty_bits = pack_bits(self.is_nonempty)
        row_probability = 1 / self.total_weight
        return SampleMoments(positive_plane, nonempty_bits, row_probability, nonempty_bits.copy())

    def pack_state_indicators(self) -> np.ndarray:
        return self.samples.bits.interleave_states()


def read_empirical(
    reader: TableReader,
    executor: ParallelExecutor,
    options: EmpiricalOptions = REQUIRE_COMPLETE_ROWS,
) -> EmpiricalDistribution:
    """Return the empirical distribution of the table of ``reader``, validated by ``options``."""
    labels = reader.labels
    weights, is_frequency = read_integer_weights(options.weighting, reader.table, labels.variables)
    required_indices = options.get_required_indices(labels)
    absent_names = labels.get_names(np.setdiff1d(required_indices, reader.variable_indices))
    if absent_names:
        raise ValueError(f"the table has no column for {format_list(absent_names)}.")

    distribution: EmpiricalDistribution
    if set(labels.cardinalities) == {2}:
        samples = reader.read_samples(weights, executor).set_weight_type(is_frequency)
        distribution = BinaryEmpiricalDistribution(samples)
    else:
        codes = np.array([reader.read_state_codes(index) for index in range(len(labels))])
        distribution = EmpiricalDistribution(labels, codes, weights, is_frequency)
    validate_rows(distribution, reader.table, options)
    return distribution


def read_integer_weights(
    weighting: WeightArguments, table: Table, variables: Sequence[Hashable]
) -> tuple[np.ndarray | None, bool]:
    """Return the `weights` and `is_frequency` of the `EmpiricalDistribution` of ``table``."""
    weights, is_frequency = resolve_weights(weighting, table, variables)
    if weights is not None and not is_frequency and weights.any():
        weights = (weights / weights.max() * _SAMPLING_WEIGHT_SCALE).round()
    return weights, is_frequency


def validate_rows(
    distribution: EmpiricalDistribution, table: Table, options: EmpiricalOptions
) -> None:
    """Raise ``ValueError`` if ``table`` is empty, or has a missing value that is not allowed."""
    if not options.allow_missing:
        required_indices = options.get_required_indices(distribution.labels)
        _validate_complete_columns(distribution, required_indices, table, options.advice)
    if not options.allow_empty and distribution.total_weight == 0:
        raise ValueError("the table is empty: no row has an observed value.")


def _validate_complete_columns(
    distribution: EmpiricalDistribution, variable_indices: np.ndarray, table: Table, advice: str
) -> None:
    """Raise ``ValueError`` if one of the variables is missing in a non-empty row."""
    if not distribution.is_incomplete.any():
        return
    for index in variable_indices.tolist():
        codes = distribution.get_state_codes(index)
        is_missing = distribution.is_incomplete & (codes == _MISSING_CODE)
        if is_missing.any():
            row_label = table.get_row_label(int(is_missing.argmax()))
            name = distribution.labels.variables[index]
            raise ValueError(
                f"row {row_label!r} has a missing value in column {name!r}, so the table does not "
                f"define an empirical distribution. {advice}"
            )
