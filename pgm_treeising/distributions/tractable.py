"""The interface of binary models that support exact inference under any evidence."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from ..core import BitPlanes, Factor
from ..core.inference import mixture_queries
from ..core.inference.sampling import draw_key
from ..core.inference.schedule import MessageSchedule
from ..data import TableLike, TableReader
from ..data.backends.pandas import create_empty_table
from ..data.output import write_states
from ..labels import Labels
from ..parallel import ParallelExecutor
from .protocol import ParametricDistribution


class TractableDistribution(ParametricDistribution):
    """A tree or a mixture of trees over ``p`` binary variables.

    A subclass implements inference for one block of bit-packed rows. This class splits a table
    into blocks and processes them in parallel. A row of probability zero has log-likelihood −inf.
    A positive plane holds, for each variable, the bits of the rows that are in the positive state.
    """

    cost = 1  #: cost per row relative to one tree, by which blocks of rows are made smaller

    @property
    @abstractmethod
    def schedules(self) -> MessageSchedule:
        """The stacked message schedules of the components."""

    @property
    @abstractmethod
    def log_weights(self) -> np.ndarray:
        """The log mixture weights of the components."""

    @abstractmethod
    def compute_log_likelihoods(self, bits: BitPlanes) -> np.ndarray:
        """Return ln P(observed values) for each row."""

    @abstractmethod
    def write_posteriors(self, bits: BitPlanes, out: np.ndarray, start: int) -> np.ndarray:
        """Write P(x_j = 1 | row) into ``out[j, start + row]`` and return the log-likelihoods."""

    @abstractmethod
    def find_modes(self, bits: BitPlanes) -> tuple[np.ndarray, np.ndarray]:
        """Return the positive plane of the rows' posterior modes, and a log score for each row.

        A mixture returns local maxima. The score is −inf for a row of probability zero.
        """

    @abstractmethod
    def draw_completions(
        self, bits: BitPlanes, key: np.uint64, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the same as `find_modes`, for one draw from each row's posterior.

        ``key`` selects the random stream, and ``start`` is the index of the first row in it.
        """

    @abstractmethod
    def create_sampler(self, rng: np.random.Generator) -> Callable[[slice], np.ndarray]:
        """Return a function that maps a slice of row indices to those samples' positive plane."""

    @abstractmethod
    def compute_marginals(self) -> np.ndarray:
        """Return P(x_j = b) at ``[j, b]``, of shape (p, 2)."""

    @abstractmethod
    def condition(self, log_likelihood: np.ndarray) -> TractableDistribution:
        """Return the posterior given ln P(evidence | x_j = b) at ``log_likelihood[j, b]``.

        Raise `ZeroProbabilityError` if the evidence has probability zero.
        """

    @abstractmethod
    def build_query_factors(self, query_indices: np.ndarray) -> list[Factor]:
        """Return small factors whose product has the same marginal on the query variables.

        The query variables are renumbered from 0. Any other variables follow them.
        """

    @abstractmethod
    def find_mode(self, query_indices: np.ndarray, observed_indices: np.ndarray) -> np.ndarray:
        """Return the most probable joint state of the query variables, with the rest summed out.

        The distribution must already be conditioned on the variables in ``observed_indices``.
        """

    @abstractmethod
    def replace_labels(self, labels: Labels) -> TractableDistribution:
        """Return a distribution with the same parameters and different ``labels``."""

    def enumerate_mode(self, query_indices: np.ndarray) -> np.ndarray:
        """Return the most probable joint state of ``query_indices``, from their joint table."""
        log_joint = self.compute_log_joint(query_indices.tolist())
        return np.array(np.unravel_index(log_joint.argmax(), log_joint.shape))

    def split_rows(self, row_count: int, executor: ParallelExecutor) -> list[slice]:
        """Return the blocks in which ``executor`` should process ``row_count`` rows."""
        return executor.split_rows(row_count, self.cost * len(self.labels))

    def sample(self, n: int, rng: np.random.Generator, executor: ParallelExecutor) -> TableLike:
        sampler = self.create_sampler(rng)
        default_dtypes = [None] * len(self.labels)
        return write_states(sampler, create_empty_table(n), self.labels, default_dtypes, executor)

    def log_prob(self, reader: TableReader, executor: ParallelExecutor) -> np.ndarray:
        row_count = reader.table.row_count
        log_likelihoods = np.empty(row_count)

        def score_block(block: slice) -> None:
            log_likelihoods[block] = self.compute_log_likelihoods(reader.read_bits(block))

        executor.run(score_block, self.split_rows(row_count, executor))
        return log_likelihoods

    def compute_posteriors(
        self, reader: TableReader, executor: ParallelExecutor, leave_out: bool = False
    ) -> TableLike:
        """Return a table of P(x_j = 1 | observed values) for each row and variable j.

        With ``leave_out``, the value of x_j itself is excluded from the evidence.
        """
        write_block: Callable[[BitPlanes, np.ndarray, int], np.ndarray] = self.write_posteriors
        if leave_out:
            write_block = partial(
                mixture_queries.compute_leave_one_out_posteriors, self.schedules, self.log_weights
            )
        return self._compute_probability_table(write_block, self.labels, reader, executor)

    def impute(
        self,
        reader: TableReader,
        executor: ParallelExecutor,
        rng: np.random.Generator | None = None,
    ) -> TableLike:
        """Return the table completed by posterior modes, or by posterior draws given ``rng``."""
        key = None if rng is None else draw_key(rng)

        def complete_block(block: slice) -> np.ndarray:
            bits = reader.read_bits(block)
            if key is None:
                positive_plane, log_scores = self.find_modes(bits)
            else:
                positive_plane, log_scores = self.draw_completions(bits, key, block.start)
            validate_nonzero_probability(log_scores, reader, block)
            return positive_plane

        dtypes = reader.get_dtypes()
        return write_states(complete_block, reader.table, self.labels, dtypes, executor, self.cost)

    def _compute_probability_table(
        self,
        write_block: Callable[[BitPlanes, np.ndarray, int], np.ndarray],
        column_labels: Labels,
        reader: TableReader,
        executor: ParallelExecutor,
    ) -> TableLike:
        """Return the table that ``write_block``, called like `write_posteriors`, fills."""
        row_count = reader.table.row_count
        probabilities = np.empty((len(column_labels), row_count))

        def process_block(block: slice) -> None:
            log_likelihoods = write_block(reader.read_bits(block), probabilities, block.start)
            validate_nonzero_probability(log_likelihoods, reader, block)

        executor.run(process_block, self.split_rows(row_count, executor))
        return reader.table.wrap_matrix(probabilities, column_labels)


def validate_nonzero_probability(log_scores: np.ndarray, reader: TableReader, block: slice) -> None:
    """Raise ``ValueError`` for the first row of ``block`` whose log score is −inf."""
    if log_scores.min() == -np.inf:
        row_index = block.start + int(log_scores.argmin())
        row_label = reader.table.get_row_label(row_index)
        raise ValueError(
            f"row {row_label!r} (position {row_index}) is impossible under this model: its "
            "probability is 0. log_prob returns -inf for such rows. A model fitted with smoothing "
            "gives every row a positive probability."
        )
