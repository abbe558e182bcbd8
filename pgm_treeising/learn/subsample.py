"""A uniform sample of a table's rows that merges across chunks, in bounded memory."""

from typing import NamedTuple

import numpy as np

from ..core.bit_planes import WORD_BITS, BitPlanes, group_weights_by_word
from ..data import Samples
from ..labels import Alignment

_MAX_VALUE_COUNT = 1 << 26  # rows × variables: 16 MB as bits
_MAX_ROW_COUNT = 1 << 20  # as many bytes again, for the weights and row indices
_MAX_CHUNK_COUNT = 64  # more are concatenated, so that a merge takes constant time


class Subsample(NamedTuple):
    """All rows of a table up to a size limit, and a random fraction of them beyond it.

    Counts do not determine how the missingness of one variable depends on several others, so the
    learners read that from these rows.
    """

    chunks: tuple[Samples, ...]
    fraction: float = 1.0  #: the probability with which each row is included

    @staticmethod
    def from_samples(samples: Samples) -> Subsample:
        """Return the subsample of one chunk."""
        return Subsample((samples,))._limit_size()

    def align_labels(self, alignment: Alignment) -> Subsample:
        """Return the rows with the variables and the state order of ``alignment.labels``."""
        return self._replace(chunks=tuple(chunk.align_labels(alignment) for chunk in self.chunks))

    def merge_subsample(self, other: Subsample) -> Subsample:
        """Return the subsample of both tables, which must have the same labels."""
        fraction = min(self.fraction, other.fraction)
        chunks = self._reduce_fraction(fraction).chunks + other._reduce_fraction(fraction).chunks
        if len(chunks) > _MAX_CHUNK_COUNT:
            chunks = (Samples.concatenate(chunks),)
        return Subsample(chunks, fraction)._limit_size()

    def _limit_size(self) -> Subsample:
        row_count = sum(map(len, self.chunks))
        max_row_count = min(_MAX_ROW_COUNT, _MAX_VALUE_COUNT // len(self.chunks[0].labels))
        if row_count <= max_row_count:
            return self
        # Going down to half of the limit leaves space for the next merges.
        return self._reduce_fraction(self.fraction * max_row_count / (2 * row_count))

    def _reduce_fraction(self, fraction: float) -> Subsample:
        if fraction == self.fraction:
            return self
        probability = fraction / self.fraction
        return Subsample(
            tuple(_sample_words(chunk, probability) for chunk in self.chunks), fraction
        )


def _sample_words(samples: Samples, probability: float) -> Samples:
    """Keep each word of 64 rows with ``probability``, which needs no repacking of bits."""
    planes = samples.bits.planes
    rng = np.random.default_rng(int(planes[1].sum()))  # deterministic, but differs between chunks
    word_indices = np.flatnonzero(rng.random(planes.shape[2]) < probability)
    word_sizes = np.minimum(len(samples) - WORD_BITS * word_indices, WORD_BITS)
    bits = BitPlanes(planes.take(word_indices, axis=2), int(word_sizes.sum()))
    if samples.weights is None:
        return Samples(samples.labels, bits)
    weights = group_weights_by_word(samples.weights)[word_indices].ravel()
    return Samples(samples.labels, bits, weights[: bits.row_count])
