"""Constraints on a learned forest: required edges, forbidden edges and the BIC penalty."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..core import CooccurrenceCounts, Forest
from ..core.estimation.spanning_tree import find_maximum_forest
from ..labels import Labels
from ..labels.edges import Edge, build_labeled_forest, deduplicate_edges, index_edges, read_edges


class EdgeConstraints(NamedTuple):
    """The constraints and the score of a structure search."""

    fields: bool  #: False scores an edge by its absolute correlation
    required: np.ndarray  #: (edge_count, 2) variable indices
    forbidden: np.ndarray  #: (edge_count, 2) variable indices
    use_bic: bool

    def find_best_forest(
        self, counts: CooccurrenceCounts, smoothing: float, row_weight: float = 1.0
    ) -> Forest:
        """Return the best forest for ``counts``, in which one effective row has ``row_weight``."""
        min_gain = -np.inf
        if self.use_bic:
            min_gain = row_weight * max(np.log(counts.total / row_weight) / 2, 0.0)
        return find_maximum_forest(
            counts, float(smoothing), self.fields, min_gain, self.required, self.forbidden
        )


_NO_EDGES = np.empty((0, 2), np.int64)
NO_CONSTRAINTS = EdgeConstraints(
    fields=True, required=_NO_EDGES, forbidden=_NO_EDGES, use_bic=False
)


def read_constraints(
    labels: Labels,
    fields: bool,
    required: Iterable[Edge],
    forbidden: Iterable[Edge],
    penalty: str | None,
) -> EdgeConstraints:
    """Return a learner's arguments as `EdgeConstraints`. Raise if no forest satisfies them."""
    if penalty not in (None, "bic"):
        raise ValueError(f'penalty must be None or "bic", not {penalty!r}.')
    required_edges = _read_edge_indices(required, labels)
    forbidden_edges = _read_edge_indices(forbidden, labels)
    if len(required_edges):
        required_forest = build_labeled_forest(required_edges, labels, "the required edges")
        conflicts = forbidden_edges[required_forest.has_edges(forbidden_edges)]
        if len(conflicts):
            edge = labels.get_names(conflicts[0])
            raise ValueError(f"the edge {edge!r} is both required and forbidden.")
    return EdgeConstraints(bool(fields), required_edges, forbidden_edges, use_bic=penalty == "bic")


def _read_edge_indices(edges: Iterable[Edge] | None, labels: Labels) -> np.ndarray:
    if edges is None or (isinstance(edges, tuple) and not edges):  # the default needs no parsing
        return _NO_EDGES
    return deduplicate_edges(index_edges(read_edges(edges), labels))
