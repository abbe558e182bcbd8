"""Weighted counts of the rows in which variables, and pairs of them, are in the positive state."""

from typing import NamedTuple

import numpy as np

from ...parallel import ParallelExecutor
from ..bit_planes import BitPlanes, group_weights_by_word, is_bit_set
from ..jit.intrinsics import count_set_bits
from ..jit.kernel import kernel, summing_kernel
from .all_pairs import count_all_pairs

_INT32_LIMIT = 2**31  # unweighted joint counts are int32, and become floats before they overflow
_ZERO_TOLERANCE = 1e-13  # bound on the rounding error of a count, relative to the total weight
_TILE_WORDS = 64  # the weights of this many words stay in cache


class CooccurrenceCounts(NamedTuple):
    """The sufficient statistics of a tree model, from complete rows.

    Attributes
    ----------
    total : float
        Total weight of the rows.
    marginal_counts : ndarray of shape (variable_count,)
        Weight of the rows in which each variable is positive.
    joint_counts : ndarray of shape (variable_count, variable_count) or (pair_count,)
        Weight of the rows in which both variables of a pair are positive.
    pairs : ndarray of shape (pair_count, 2) or None
        The pairs that `joint_counts` lists. None means all pairs, as a matrix.
    """

    total: float
    marginal_counts: np.ndarray
    joint_counts: np.ndarray
    pairs: np.ndarray | None = None

    @property
    def state_counts(self) -> np.ndarray:
        """The weight of each state of each variable, with shape (2, variable_count)."""
        negative_counts = self.total - self.marginal_counts
        return self._zero_rounding_errors(np.array([negative_counts, self.marginal_counts]))

    def merge_counts(self, other: CooccurrenceCounts) -> CooccurrenceCounts:
        """Return the counts of the rows of `self` and `other` together, for the pairs of `self`."""
        total = self.total + other.total
        marginal_counts = self.marginal_counts + other.marginal_counts
        if self.pairs is None:
            other_joint_counts = other.joint_counts
        else:
            other_joint_counts = other._get_joint_counts(self.pairs)
        dtype = None if total < _INT32_LIMIT else float
        joint_counts = np.add(self.joint_counts, other_joint_counts, dtype=dtype)
        return CooccurrenceCounts(total, marginal_counts, joint_counts, self.pairs)

    def flip_states(self, flipped: np.ndarray) -> CooccurrenceCounts:
        """Return the counts after swapping the two states of the variables in mask `flipped`."""
        if not flipped.any():
            return self
        old_marginals = self.marginal_counts
        new_marginals = np.where(flipped, self.total - old_marginals, old_marginals)
        # Flip the first variable of each pair, then the second.
        if self.pairs is None:
            joint_counts = self.joint_counts.copy()
            joint_counts[flipped] = old_marginals - joint_counts[flipped]
            joint_counts[:, flipped] = new_marginals[:, None] - joint_counts[:, flipped]
        else:
            u, v = self.pairs.T
            joint_counts = self.joint_counts
            joint_counts = np.where(flipped[u], old_marginals[v] - joint_counts, joint_counts)
            joint_counts = np.where(flipped[v], new_marginals[u] - joint_counts, joint_counts)
        return CooccurrenceCounts(self.total, new_marginals, joint_counts, self.pairs)

    def select_variables(self, variables: np.ndarray) -> CooccurrenceCounts:
        """Return the counts of the variables with the indices `variables`, in that order."""
        marginal_counts = self.marginal_counts[variables]
        if self.pairs is None:
            joint_counts = self.joint_counts[np.ix_(variables, variables)]
            return CooccurrenceCounts(self.total, marginal_counts, joint_counts)
        new_indices = np.full(len(self.marginal_counts), -1)
        new_indices[variables] = np.arange(len(variables))
        pairs = new_indices[self.pairs]
        is_selected = pairs.min(axis=1) >= 0
        joint_counts = self.joint_counts[is_selected]
        return CooccurrenceCounts(self.total, marginal_counts, joint_counts, pairs[is_selected])

    def has_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return a mask of the `pairs` that were counted."""
        return ~np.isnan(self._get_joint_counts(pairs))

    def get_tables(self, pairs: np.ndarray) -> np.ndarray:
        """Return the contingency tables of `pairs`, indexed by [pair, state of u, state of v]."""
        u, v = pairs.T
        entries = self._compute_table_entries(
            self.marginal_counts[u], self.marginal_counts[v], self._get_joint_counts(pairs)
        )
        return entries.T.reshape(-1, 2, 2).copy()

    def get_table_block(self, u: slice, v: slice) -> np.ndarray:
        """Return the contingency tables of a block of the all-pairs matrix.

        The result is indexed by [state of u, state of v, u, v].
        """
        joint_counts = self.joint_counts[u, v]
        entries = self._compute_table_entries(
            self.marginal_counts[u, None], self.marginal_counts[v], joint_counts
        )
        return entries.reshape(2, 2, *joint_counts.shape)

    def _compute_table_entries(
        self, u_counts: np.ndarray, v_counts: np.ndarray, n11: np.ndarray
    ) -> np.ndarray:
        """Return the contingency-table entries n00, n01, n10, n11 along a new first axis."""
        n10 = u_counts - n11
        n01 = v_counts - n11
        n00 = self.total - u_counts - n01
        return self._zero_rounding_errors(np.array([n00, n01, n10, n11]))

    def _zero_rounding_errors(self, counts: np.ndarray) -> np.ndarray:
        """Set to zero the residues that subtracting fractional weights leaves in empty entries."""
        return np.where(counts > _ZERO_TOLERANCE * self.total, counts, 0.0)

    def _get_joint_counts(self, pairs: np.ndarray) -> np.ndarray:
        """Return the joint count of each of `pairs`, or NaN for a pair that was not counted."""
        u, v = pairs.T
        if self.pairs is None:
            return self.joint_counts[u, v]

        # Fast path: callers usually request a prefix or a suffix of the counted pairs.
        prefix = slice(len(pairs))
        suffix = slice(len(self.pairs) - len(pairs), None)
        for candidate in (prefix, suffix):
            if np.array_equal(pairs, self.pairs[candidate]):
                return self.joint_counts[candidate]

        count_by_pair = dict(zip(map(frozenset, self.pairs.tolist()), self.joint_counts.tolist()))
        joint_counts = [count_by_pair.get(frozenset(pair), np.nan) for pair in pairs.tolist()]
        return np.where(u == v, self.marginal_counts[u], joint_counts)


def count_cooccurrences(
    positive_plane: np.ndarray,
    row_mask: np.ndarray,
    pairs: np.ndarray | None,
    weights: np.ndarray | None,
    executor: ParallelExecutor,
) -> CooccurrenceCounts:
    """Return the co-occurrence counts of the rows in `row_mask`.

    Parameters
    ----------
    positive_plane : ndarray of shape (variable_count, word_count)
        The bit plane of the positive state.
    row_mask : ndarray of shape (word_count,)
        One bit for each row, set if the row is to be counted.
    pairs : ndarray of shape (pair_count, 2) or None
        The pairs to count. None counts all pairs.
    weights : ndarray of shape (row_count,) or None
        Row weights. None counts each row once.
    executor : ParallelExecutor
        Runs the count of all pairs.
    """
    plane = positive_plane & row_mask
    mask_plane = row_mask[None]
    diagonal_pairs = _build_diagonal_pairs(len(plane))
    total = float(count_pairs(mask_plane, mask_plane, diagonal_pairs[:1], weights)[0])
    if pairs is not None:
        marginal_counts = count_pairs(plane, plane, diagonal_pairs, weights)
        joint_counts = count_pairs(plane, plane, pairs, weights)
        return CooccurrenceCounts(total, marginal_counts, joint_counts, pairs)

    if not total:  # skip the product; this is common when every row is incomplete
        plane = plane[:, :0].copy()
        weights = None
    joint_counts = count_all_pairs(plane, weights, executor)
    return CooccurrenceCounts(total, joint_counts.diagonal().astype(float), joint_counts)


def count_states(bits: BitPlanes, weights: np.ndarray | None) -> np.ndarray:
    """Return the weight of each state of each variable, with shape (2, variable_count)."""
    diagonal_pairs = _build_diagonal_pairs(bits.planes.shape[1])
    return np.array([count_pairs(plane, plane, diagonal_pairs, weights) for plane in bits.planes])


def count_pairs(
    left: np.ndarray, right: np.ndarray, pairs: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return, for each pair (u, v), the weight of the rows set in ``left[u]`` and ``right[v]``."""
    joint_counts = np.zeros(len(pairs))
    if weights is None:
        _count_unweighted_pairs(left, right, pairs, joint_counts)
    else:
        _count_weighted_pairs(left, right, pairs, group_weights_by_word(weights), joint_counts)
    return joint_counts


def _build_diagonal_pairs(variable_count: int) -> np.ndarray:
    """Return the pairs (u, u), whose joint counts are the marginal counts."""
    return np.arange(variable_count).repeat(2).reshape(-1, 2)


@kernel
def _count_unweighted_pairs(
    left: np.ndarray, right: np.ndarray, pairs: np.ndarray, joint_counts: np.ndarray
) -> None:
    """Write Σ_w popcount(left[u, w] & right[v, w]) to `joint_counts`, for each pair (u, v)."""
    for pair_index in range(len(pairs)):
        u_words = left[pairs[pair_index, 0]]
        v_words = right[pairs[pair_index, 1]]
        count = 0
        for word_index in range(len(u_words)):
            count += count_set_bits(u_words[word_index] & v_words[word_index])
        joint_counts[pair_index] = count


@summing_kernel
def _count_weighted_pairs(
    left: np.ndarray,
    right: np.ndarray,
    pairs: np.ndarray,
    word_weights: np.ndarray,
    joint_counts: np.ndarray,
) -> None:
    """Add each pair's count to `joint_counts`. Bit t of word w counts ``word_weights[w, t]``."""
    word_count = len(word_weights)
    for first_word in range(0, word_count, _TILE_WORDS):
        for pair_index in range(len(pairs)):
            u_words = left[pairs[pair_index, 0]]
            v_words = right[pairs[pair_index, 1]]
            partial_sum = 0.0
            for word_index in range(first_word, min(first_word + _TILE_WORDS, word_count)):
                joint_word = u_words[word_index] & v_words[word_index]
                bit_weights = word_weights[word_index]
                for bit_index in range(64):
                    weight = bit_weights[bit_index]
                    partial_sum += weight if is_bit_set(joint_word, bit_index) else 0.0
            joint_counts[pair_index] += partial_sum
