"""A test of whether values are missing completely at random (MCAR)."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ...core import Forest
from ...core.bit_planes import transpose_bits
from ...core.counting.cooccurrence import count_pairs
from ...data import Samples
from ...labels import Labels
from ...limits import MAX_PAIRWISE_REPEATED
from ...parallel import ParallelExecutor
from ..constraints import NO_CONSTRAINTS
from ..contingency import ContingencyTables
from ..pair_tables import iter_pair_blocks
from ..state_planes import build_state_planes
from ..sufficient_statistics import SufficientStatistics
from .available_case import AvailableCaseEstimate, estimate_available_case_counts

_FAMILYWISE_LEVEL = 0.001  # small, since a false rejection makes a fit about 100 times as slow


class Missingness(NamedTuple):
    """The properties of a table's missing values that determine how it is fitted."""

    has_ample_overlap: bool  #: as in `AvailableCaseEstimate`
    #: For each variable whose missingness depends on a feature, the bit masks of the rows in each
    #: state of the strongest such feature: (states, words). The key is the variable's first spin.
    strata: dict[int, np.ndarray]

    @property
    def is_mcar(self) -> bool:
        """Whether the test accepts that values are missing completely at random."""
        return not self.strata

    @property
    def allows_available_case(self) -> bool:
        """Whether available-case estimates are both unbiased and precise."""
        return self.is_mcar and self.has_ample_overlap


class _Tests(NamedTuple):
    """G-tests of a feature's value against whether a variable is observed."""

    deviances: np.ndarray
    features: np.ndarray  #: indices into `_build_feature_planes`; broadcast against `deviances`
    variables: np.ndarray  #: likewise, the variables' indices


class _Rejections(NamedTuple):
    """The tests that reject MCAR, and the features that they index."""

    tests: list[tuple[float, int, int]]  #: (deviance, feature, variable), in increasing order
    feature_planes: np.ndarray  #: from `_build_feature_planes`
    feature_columns: np.ndarray  #: (features, 2): the columns of a pair, or one column twice


def diagnose_samples(samples: Samples, executor: ParallelExecutor) -> Missingness:
    """Return `diagnose_missingness` for all pairs of variables."""
    if not len(samples.select_incomplete_rows()):
        return Missingness(has_ample_overlap=True, strata={})
    if samples.categorical_encoding is not None:
        return _diagnose_categorical_samples(samples, executor)
    return diagnose_missingness(samples, _estimate_all_pairs(samples, executor), None, executor)


def diagnose_missingness(
    samples: Samples,
    estimate: AvailableCaseEstimate,
    forest: Forest | None,
    executor: ParallelExecutor,
) -> Missingness:
    """Test the missingness of each variable of a binary table, as in `_find_rejections`."""
    tests, feature_planes, _ = _find_rejections(samples, estimate, forest, executor)
    # A variable's strongest feature is sorted last, so it replaces the others.
    strata = {variable: feature_planes[:, feature] for _, feature, variable in tests}
    return Missingness(estimate.has_ample_overlap, strata)


def _diagnose_categorical_samples(samples: Samples, executor: ParallelExecutor) -> Missingness:
    """Test the missingness of each original variable, whose spins are missing together.

    No spin isolates a middle state, so each such state gets an indicator. If the strongest feature
    involves a single variable, the strata are all the states of that variable.
    """
    encoding = samples.encoding
    state_planes = build_state_planes(samples)
    planes_by_variable = np.split(state_planes, np.cumsum(encoding.cardinalities)[:-1])
    # Middle state k is the lower state of spin k, for each spin but the first of its chain.
    inner_spins = np.flatnonzero(encoding.thresholds > 0)
    middle_planes = state_planes[inner_spins + encoding.variable_indices[inner_spins]]
    other_planes = samples.bits.observed_mask[inner_spins] & ~middle_planes
    planes = np.concatenate([samples.bits.planes, [other_planes, middle_planes]], axis=1)
    source_variables = np.append(encoding.variable_indices, encoding.variable_indices[inner_spins])
    column_count = len(source_variables)
    indicators = replace(
        samples,
        labels=Labels(range(column_count), [(0, 1)] * column_count),
        bits=samples.bits._replace(planes=planes),
        categorical_encoding=None,
    )
    estimate = _estimate_all_pairs(indicators, executor)
    tests, feature_planes, feature_columns = _find_rejections(indicators, estimate, None, executor)
    strata = {}
    for _, feature, column in tests:
        first_spin = int(encoding.offsets[source_variables[column]])
        u, v = source_variables[feature_columns[feature]]
        if u == v:
            strata[first_spin] = planes_by_variable[u]
        else:
            strata[first_spin] = feature_planes[:, feature]
    return Missingness(estimate.has_ample_overlap, strata)


def _estimate_all_pairs(samples: Samples, executor: ParallelExecutor) -> AvailableCaseEstimate:
    statistics = SufficientStatistics.from_samples(samples, None, executor)
    return estimate_available_case_counts(statistics, None, executor)


def _find_rejections(
    samples: Samples,
    estimate: AvailableCaseEstimate,
    forest: Forest | None,
    executor: ParallelExecutor,
) -> _Rejections:
    """Test each variable's missingness against binary features of the observed values.

    These are G-tests with Bonferroni's correction. The features are each variable's state, and the
    agreement of two variables that are near in ``forest`` (or else in the Chow-Liu tree), or whose
    agreement predicts a row's number of missing values.
    """
    forest = forest or NO_CONSTRAINTS.find_best_forest(estimate.counts, smoothing=0.0)
    variable_count = len(samples.labels)
    test_count = variable_count * (variable_count + 2)  # about as many as are made
    critical_value = NormalDist().inv_cdf(_FAMILYWISE_LEVEL / (2 * test_count)) ** 2

    pairs = np.concatenate([forest.families, forest.distance_two_pairs])
    test_indices = _list_neighborhood_tests(forest)
    batches: list[_Tests] = []
    if variable_count <= MAX_PAIRWISE_REPEATED:
        batches, screened_pairs = _test_all_pairs(samples, critical_value, executor)
        features = variable_count + len(pairs) + np.arange(len(screened_pairs))
        grids = np.meshgrid(features, np.arange(variable_count))
        test_indices = np.concatenate([test_indices, np.stack(grids, axis=2).reshape(-1, 2)])
        pairs = np.concatenate([pairs, screened_pairs])
    feature_planes = _build_feature_planes(samples, pairs)
    batches.append(_count_listed_tests(samples, feature_planes, test_indices))
    rejections: list[tuple[float, int, int]] = []
    for tests in batches:
        columns = np.broadcast_arrays(*tests)
        is_rejected = columns[0] > critical_value
        rejections += zip(*(column[is_rejected].tolist() for column in columns))
    single_columns = np.arange(variable_count)[:, None].repeat(2, axis=1)
    return _Rejections(sorted(rejections), feature_planes, np.concatenate([single_columns, pairs]))


def _build_feature_planes(samples: Samples, pairs: np.ndarray) -> np.ndarray:
    """Return the bit planes of each variable, followed by those of each pair's agreement."""
    planes = samples.bits.planes
    u, v = pairs.T
    disagreement = np.bitwise_or(*(planes[:, u] & planes[::-1, v]))
    agreement = np.bitwise_or(*(planes[:, u] & planes[:, v]))
    return np.concatenate([planes, [disagreement, agreement]], axis=1)


def _list_neighborhood_tests(forest: Forest) -> np.ndarray:
    """Return the (feature, variable) tests of each variable against its neighbors in ``forest``.

    Feature j is x_j, feature p + j is the agreement of j with its parent, and feature 2p + j is
    the agreement of j with its partner in `Forest.distance_two_pairs`.
    """
    parent, child = forest.families.T
    partner = forest.distance_two_pairs[:, 0]
    p = len(parent)
    lower_end = np.where(forest.parent[partner] == parent, partner, parent)  # of partner–parent
    edge_tests = [(parent, child), (child, parent)]
    path_tests = [(2 * p + child, parent), (p + child, partner), (p + lower_end, child)]
    return np.concatenate(
        [np.column_stack(test)[parent != child] for test in edge_tests]
        + [np.column_stack(test)[partner != child] for test in path_tests]
    )


def _count_listed_tests(
    samples: Samples, feature_planes: np.ndarray, indices: np.ndarray
) -> _Tests:
    """Return the tests of the (feature, variable) pairs in ``indices``."""
    observed_mask = samples.bits.observed_mask
    row_weight = samples.count_marginals().effective_row_weight
    entries = [
        count_pairs(feature_plane, indicator, indices, samples.weights) / row_weight
        for feature_plane in feature_planes
        for indicator in (~observed_mask, observed_mask)
    ]
    tables = ContingencyTables(*entries)
    return _Tests(tables.deviance, *indices.T)


def _test_all_pairs(
    samples: Samples, critical_value: float, executor: ParallelExecutor
) -> tuple[list[_Tests], np.ndarray]:
    """Return the tests of each variable against each other's state, and pairs to test further.

    Those pairs agree more or less often in the rows with many missing values than in the others.
    There is at most one for each variable.
    """
    marginals = samples.count_marginals()
    state_counts = marginals.state_counts / marginals.effective_row_weight
    indices = np.arange(len(samples.labels))

    def build_tests(features: np.ndarray, variables: np.ndarray, *observed: np.ndarray) -> _Tests:
        missing = (state_counts[:, features] - observed).clip(min=0)
        tables = ContingencyTables(missing[0], observed[0], missing[1], observed[1])
        return _Tests(tables.deviance, features, variables)

    group_blocks = []
    for group in _split_by_missing_count(samples):
        statistics = SufficientStatistics.from_samples(group, None, executor)
        statistics = statistics._replace(marginals=marginals)  # for a common effective row weight
        group_blocks.append(iter_pair_blocks(statistics, executor))
    tests = []
    screened_pairs = []
    for (block, first), (_, second) in zip(*group_blocks):
        n00, n01, n10, n11 = np.add(first, second)
        u = indices[block, None]
        v = indices[None, block.start :]
        tests += [build_tests(u, v, n00 + n01, n10 + n11), build_tests(v, u, n00 + n10, n01 + n11)]
        agreements = [(group.n01 + group.n10, group.n00 + group.n11) for group in (first, second)]
        deviances = ContingencyTables(*agreements[0], *agreements[1]).deviance
        best_pairs = np.column_stack([indices[block], block.start + deviances.argmax(axis=1)])
        screened_pairs.append(best_pairs[deviances.max(axis=1) > critical_value])
    return tests, np.concatenate(screened_pairs)


def _split_by_missing_count(samples: Samples) -> list[Samples]:
    """Return the rows with at most the mean number of observed values, and the other rows."""
    row_words = transpose_bits(samples.bits.observed_mask, len(samples))
    observed_counts = np.bitwise_count(row_words).sum(axis=1)
    mean_count = np.average(observed_counts, weights=samples.row_weights * samples.is_nonempty)
    is_low = observed_counts <= mean_count
    return [samples.select_rows(np.flatnonzero(mask)) for mask in (is_low, ~is_low)]
