"""A mixture of trees over spins, as a distribution of a table's categorical variables."""

from collections.abc import Callable

import numpy as np

from ..core import BitPlanes
from ..core.bit_planes import pack_bits, take_rows, unpack_bits
from ..core.inference import mixture_queries
from ..core.inference.sampling import draw_key
from ..core.tree import normalize_in_place
from ..data import TableLike
from ..data.categorical import EncodedRows, TableEncoder
from ..parallel import ParallelExecutor, split_row_range
from .mixture import MixtureDistribution
from .tractable import validate_nonzero_probability

_BATCH_SIZE = 1 << 16  # spins × rows; keeps the temporary float arrays of a batch in cache

type _Query = Callable[[MixtureDistribution, BitPlanes, np.ndarray, int], np.ndarray]
"""Writes one column for each row to its third argument, and returns the rows' log scores.

The last argument is the index of the first row in a random stream.
"""


class CategoricalDistribution:
    """Exact inference on the rows that ``encoder`` reads, under the distribution ``spins``.

    A one-hot block with no 1 or several is no evidence.
    """

    def __init__(self, encoder: TableEncoder, spins: MixtureDistribution) -> None:
        self.encoder = encoder
        self.spins = spins

    def compute_log_likelihoods(self, rows: EncodedRows, executor: ParallelExecutor) -> np.ndarray:
        """Return ln P(evidence) for each row."""
        no_output = np.empty((0, rows.bits.row_count))
        return self._run_query(
            lambda spins, bits, *_: spins.compute_log_likelihoods(bits), rows, no_output, executor
        )

    def compute_posteriors(self, rows: EncodedRows, executor: ParallelExecutor) -> np.ndarray:
        """Return P(state | evidence), of shape (total state count, row_count)."""

        def write(
            spins: MixtureDistribution, bits: BitPlanes, out: np.ndarray, _: int
        ) -> np.ndarray:
            return _write_posteriors(spins, bits, self.encoder.compute_state_probabilities, out)

        return self._compute_output(write, rows, len(self.encoder.state_labels), float, executor)

    def compute_responsibilities(self, rows: EncodedRows, executor: ParallelExecutor) -> np.ndarray:
        """Return P(component | evidence), of shape (component_count, row_count)."""

        def write(
            spins: MixtureDistribution, bits: BitPlanes, out: np.ndarray, _: int
        ) -> np.ndarray:
            contiguous = np.empty(out.shape)  # a strided array would need another compilation
            scores = mixture_queries.compute_responsibilities(
                spins.schedules, spins.log_weights, bits, contiguous, 0
            )
            out[:] = contiguous
            return scores

        return self._compute_output(write, rows, len(self.spins.log_weights), float, executor)

    def impute(
        self, rows: EncodedRows, executor: ParallelExecutor, rng: np.random.Generator | None = None
    ) -> TableLike:
        """Return the table completed by each variable's mode, or by joint draws with ``rng``."""
        key = None if rng is None else draw_key(rng)

        def write(
            spins: MixtureDistribution, bits: BitPlanes, out: np.ndarray, start: int
        ) -> np.ndarray:
            if key is None:
                return _write_posteriors(spins, bits, self.encoder.find_marginal_modes, out)
            positive_plane, scores = spins.draw_completions(bits, key, start)
            out[:] = unpack_bits(positive_plane, bits.row_count)
            return scores

        is_positive = self._compute_output(write, rows, len(self.spins.labels), bool, executor)
        return self.encoder.write_rows(pack_bits(is_positive), rows, executor)

    def _compute_output(
        self, query: _Query, rows: EncodedRows, width: int, dtype: type, executor: ParallelExecutor
    ) -> np.ndarray:
        """Return the (width, row_count) output of ``query``. Raise if a row is impossible."""
        row_count = rows.bits.row_count
        output: np.ndarray = np.empty((width, row_count), dtype)
        scores = self._run_query(query, rows, output, executor)
        if row_count:
            validate_nonzero_probability(scores, rows.reader, slice(0, row_count))
        return output

    def _run_query(
        self, query: _Query, rows: EncodedRows, output: np.ndarray, executor: ParallelExecutor
    ) -> np.ndarray:
        """Write the results of ``query`` to ``output``, and return the log scores."""
        row_count = rows.bits.row_count
        scores = np.empty(row_count)

        def process_block(block: slice) -> None:
            bits = rows.bits.slice_rows(block)
            scores[block] = query(self.spins, bits, output[:, block], block.start)

        executor.run(process_block, self.spins.split_rows(row_count, executor))

        # Excluding an interior state constrains two spins, so each pattern needs its own model.
        has_exclusion = np.bitwise_or.reduce(rows.interior_exclusions)
        row_indices = np.flatnonzero(unpack_bits(has_exclusion, row_count))
        if not len(row_indices):
            return scores
        exclusions = unpack_bits(take_rows(rows.interior_exclusions, row_indices), len(row_indices))
        evidence = unpack_bits(take_rows(rows.bits.planes, row_indices), len(row_indices))
        indices_by_pattern: dict[bytes, list[int]] = {}
        for index, pattern in enumerate(exclusions.T):
            indices_by_pattern.setdefault(pattern.tobytes(), []).append(index)
        start = row_count  # keeps the random numbers of all rows independent
        for indices in executor.track_progress(indices_by_pattern.values()):
            spin_indices = np.flatnonzero(exclusions[:, indices[0]])
            spins, log_probability = self._exclude_states(spin_indices)
            bits = BitPlanes(pack_bits(evidence[..., indices]), len(indices))
            group_output = np.empty((len(output), len(indices)), output.dtype)
            scores[row_indices[indices]] = log_probability + query(spins, bits, group_output, start)
            output[:, row_indices[indices]] = group_output
            start += len(indices)
        return scores

    def _exclude_states(self, spin_indices: np.ndarray) -> tuple[MixtureDistribution, float]:
        """Condition on no spin of ``spin_indices`` being 0 while its predecessor is 1.

        Return the posterior, and the log-probability of that event.
        """
        mixture = self.spins.mixture
        log_table = mixture.log_table.copy()
        for spin in spin_indices.tolist():
            log_table[mixture.parent[:, spin] == spin - 1, spin, 1, 0] = -np.inf
            log_table[mixture.parent[:, spin - 1] == spin, spin - 1, 0, 1] = -np.inf
        log_messages = np.zeros(log_table.shape[:-1])
        components = zip(mixture.parent, mixture.order, log_table, log_messages)
        log_evidence = np.array([normalize_in_place(*arrays, False)[0] for arrays in components])
        is_impossible = log_evidence == -np.inf
        log_table[is_impossible] = mixture.log_table[is_impossible]
        log_joint = mixture.log_weights + log_evidence
        log_probability = np.logaddexp.reduce(log_joint)
        if log_probability == -np.inf:
            return self.spins, log_probability
        posterior = mixture._replace(log_weights=log_joint - log_probability, log_table=log_table)
        return MixtureDistribution(self.spins.labels, posterior, self.spins.edges), log_probability


def _write_posteriors(
    spins: MixtureDistribution,
    bits: BitPlanes,
    convert: Callable[[np.ndarray], np.ndarray],
    out: np.ndarray,
) -> np.ndarray:
    """Write ``convert`` of P(spin = 1 | row) to ``out``, and return the log-likelihoods."""
    scores = np.empty(bits.row_count)
    for batch in split_row_range(bits.row_count, len(spins.labels), _BATCH_SIZE):
        posteriors = np.empty((len(spins.labels), batch.stop - batch.start))
        scores[batch] = spins.write_posteriors(bits.slice_rows(batch), posteriors, 0)
        out[:, batch] = convert(posteriors)
    return scores
