"""Two-by-two contingency tables, and their measures of dependence."""

from typing import NamedTuple

import numpy as np

from ..core.distance.divergence import compute_table_information


class ContingencyTables(NamedTuple):
    """The counts of x_u = a, x_v = b as ``nab``, in arrays of one shape with an entry per pair."""

    n00: np.ndarray
    n01: np.ndarray
    n10: np.ndarray
    n11: np.ndarray

    @staticmethod
    def from_array(tables: np.ndarray) -> ContingencyTables:
        """Return the tables in an array of shape (pair_count, 2, 2)."""
        return ContingencyTables(*tables.reshape(-1, 4).T)

    @property
    def row_count(self) -> np.ndarray:
        """Each table's total."""
        return self.n00 + self.n01 + self.n10 + self.n11

    @property
    def correlation(self) -> np.ndarray:
        """Pearson's correlation, or 0 if either variable is constant."""
        n00, n01, n10, n11 = self
        margin_product = ((n00 + n01) * (n10 + n11)) * ((n00 + n10) * (n01 + n11))
        return divide_or_zero(n00 * n11 - n10 * n01, np.sqrt(margin_product))

    @property
    def deviance(self) -> np.ndarray:
        """G = 2n · I(u, v), which is χ² with one degree of freedom for an independent pair."""
        return 2 * compute_table_information(np.reshape(self, (2, 2, *self.n00.shape)))

    @property
    def information(self) -> np.ndarray:
        """The mutual information I(u, v), in nats."""
        return divide_or_zero(self.deviance / 2, self.row_count)


def divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, with 0 where ``denominator`` is not positive."""
    quotient = np.zeros(np.broadcast_shapes(np.shape(numerator), denominator.shape))
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
