"""The domain-wall encoding of categorical variables as spins.

A variable with K states becomes K − 1 consecutive spins, of which the j-th says "state > j". They
form a chain, in which a spin can be 1 only if its predecessor is. A binary variable is one spin.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .bit_planes import BitPlanes, pack_bits, unpack_bits
from .forest import Forest, build_forest_from_parents


@dataclass(frozen=True)
class DomainWallEncoding:
    """The spins of variables that have these ``cardinalities``, each of which is at least 2."""

    cardinalities: tuple[int, ...]

    @staticmethod
    def from_spin_count(spin_count: int) -> DomainWallEncoding:
        """Return the encoding of binary variables, which is the identity."""
        return DomainWallEncoding((2,) * spin_count)

    @cached_property
    def offsets(self) -> np.ndarray:
        """The index of each variable's first spin, followed by the number of spins."""
        return np.append(0, np.cumsum(np.subtract(self.cardinalities, 1)))

    @cached_property
    def variable_indices(self) -> np.ndarray:
        """The variable of each spin."""
        return np.arange(len(self.cardinalities)).repeat(np.diff(self.offsets))

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The state index j that each spin compares with."""
        return np.arange(self.offsets[-1]) - self.offsets[self.variable_indices]

    @cached_property
    def uniform_means(self) -> np.ndarray:
        """The mean of each spin if its variable's states are equally probable."""
        return 1 - (self.thresholds + 1) / np.take(self.cardinalities, self.variable_indices)

    @cached_property
    def forest(self) -> Forest:
        """The chains, each rooted at its first spin. Every tree must contain their edges."""
        predecessors = np.arange(len(self.thresholds)) - 1
        return build_forest_from_parents(np.where(self.thresholds > 0, predecessors, -1))

    def find_impossible_entries(self, parent: np.ndarray) -> np.ndarray:
        """Return the mask of the entries that must be 0 in the tables of the trees ``parent``.

        ``parent`` has the shape (..., spin_count). The result has two more axes: the state of the
        parent, and the state of the spin.
        """
        spins = np.arange(len(self.thresholds))
        is_chain_edge = (parent >= 0) & (self.variable_indices[parent] == self.variable_indices)
        is_impossible = np.zeros((*parent.shape, 2, 2), bool)
        is_impossible[..., 0, 1] = is_chain_edge & (parent < spins)
        is_impossible[..., 1, 0] = is_chain_edge & (parent > spins)
        return is_impossible

    def encode(self, codes: np.ndarray) -> BitPlanes:
        """Return the spins of the (variable_count, row_count) state indices, with −1 if missing."""
        thresholds = self.thresholds.astype(codes.dtype)[:, None]
        positive_plane = pack_bits(codes[self.variable_indices] > thresholds)
        observed_mask = pack_bits(codes >= 0)[self.variable_indices]
        return BitPlanes(
            np.stack([observed_mask & ~positive_plane, positive_plane]), codes.shape[1]
        )

    def decode(self, positive_plane: np.ndarray, row_count: int) -> np.ndarray:
        """Return the (variable_count, row_count) state indices of complete rows of spins."""
        is_positive = unpack_bits(positive_plane, row_count).view(np.int8)
        chains = np.split(is_positive, self.offsets[1:-1])
        return np.array([chain.sum(axis=0, dtype=np.int8) for chain in chains])
