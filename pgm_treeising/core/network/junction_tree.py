"""A discrete network as a calibrated junction tree.

Each variable has one clique, which consists of that variable and a separator. The separator is a
subset of the parent clique. Given it, the variables of the subtree are independent of all others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...limits import MAX_SEPARATOR_SIZE, validate_table_size
from ..forest import build_forest_from_parents
from ..jit.kernel import kernel
from .factors import Factor, compute_flat_conditional_tables, project_indices
from .triangulation import Scopes, find_elimination_cliques

_MAX_LINK_COUNT = 64 * MAX_SEPARATOR_SIZE  # 1 GB of 32-bit indices
_MAX_DEFAULT_PARENT_SIZE = 1024  # up to this table size, a search for a smaller parent saves little


class JunctionTree(NamedTuple):
    """The p cliques in depth-first order. In each table, the clique's variable changes slowest."""

    variable: np.ndarray  #: (p,): each clique's variable
    cardinalities: np.ndarray  #: (p,): each variable's number of states
    parent: np.ndarray  #: (p,): each clique's parent, or −1 at a root
    subtree_end: np.ndarray  #: (p,): ``range(i, subtree_end[i])`` is clique i and its descendants
    tables: np.ndarray  #: each clique's P(variable | separator), flattened and concatenated
    table_offsets: np.ndarray  #: (p,): each clique's offset into `tables`
    separator_offsets: np.ndarray  #: (p + 1,): offsets into concatenated tables over the separators
    links: np.ndarray  #: for each entry of a clique's parent, the index of the clique's separator
    link_offsets: np.ndarray  #: (p,): each clique's offset into `links`

    @property
    def entry_count(self) -> int:
        """The number of array entries that one pass over the tree visits."""
        return len(self.tables) + len(self.links)


def build_junction_tree(cardinalities: Sequence[int], factors: Sequence[Factor]) -> JunctionTree:
    """Return the calibrated junction tree of the product of `factors`.

    Raise `TooWide` before allocating the tables if they would exceed a size limit.
    """
    # These arrays are indexed by elimination rank.
    cliques = find_elimination_cliques(cardinalities, (factor.scope for factor in factors))
    state_counts = np.array(cardinalities)
    clique_scopes = Scopes.from_scopes(cliques)
    variables = clique_scopes.get_first_members()
    table_sizes = clique_scopes.compute_table_sizes(state_counts)
    separator_sizes = table_sizes // state_counts[variables]
    validate_table_size(int(separator_sizes.sum()), MAX_SEPARATOR_SIZE)
    parent_by_rank = _select_parents(cliques, table_sizes.tolist())
    link_counts = np.where(parent_by_rank < 0, 0, table_sizes[parent_by_rank])
    link_offsets = np.append(0, link_counts.cumsum())
    validate_table_size(int(link_offsets[-1]), _MAX_LINK_COUNT)
    log_tables, table_offsets = compute_flat_conditional_tables(cardinalities, factors, cliques)
    links = np.empty(link_offsets[-1], np.uint32)
    _fill_links(state_counts, clique_scopes, parent_by_rank, link_offsets, links)

    # Renumber the cliques in depth-first order. The appended entry maps −1 to itself.
    order = build_forest_from_parents(parent_by_rank).order
    depth_first_index = np.append(np.argsort(order), -1)
    parent = depth_first_index[parent_by_rank[order]]
    subtree_end = np.arange(1, len(cliques) + 1)
    _propagate_subtree_ends(parent, subtree_end)
    return JunctionTree(
        variable=variables[order],
        cardinalities=state_counts,
        parent=parent,
        subtree_end=subtree_end,
        tables=np.exp(log_tables, out=log_tables),
        table_offsets=table_offsets[order],
        separator_offsets=np.append(0, separator_sizes[order].cumsum()),
        links=links,
        link_offsets=link_offsets[order],
    )


def _select_parents(cliques: list[tuple[int, ...]], table_sizes: list[int]) -> np.ndarray:
    """Return, for each clique, a later clique that contains its separator, or −1 if that is empty.

    The default is the clique of the separator's first variable. If its table is large, the smallest
    valid clique in between is selected, because a message costs one pass over the parent's table.
    """
    elimination_rank = {clique[0]: rank for rank, clique in enumerate(cliques)}
    parents = []
    for rank, (_, *separator) in enumerate(cliques):
        parent = elimination_rank[separator[0]] if separator else -1
        if separator and table_sizes[parent] > _MAX_DEFAULT_PARENT_SIZE:
            candidates = [
                candidate
                for candidate in range(rank + 1, parent + 1)
                if set(cliques[candidate]).issuperset(separator)
            ]
            parent = min(candidates, key=table_sizes.__getitem__)
        parents.append(parent)
    return np.array(parents)


@kernel
def _fill_links(
    cardinalities: np.ndarray,
    cliques: Scopes,
    parent: np.ndarray,
    link_offsets: np.ndarray,
    links: np.ndarray,
) -> None:
    """Fill `JunctionTree.links`. `parent` and `link_offsets` are in the order of `cliques`."""
    members, offsets = cliques
    for i in range(len(parent)):
        if parent[i] >= 0:
            parent_scope = members[offsets[parent[i]] : offsets[parent[i] + 1]]
            separator = members[offsets[i] + 1 : offsets[i + 1]]
            project_indices(cardinalities, parent_scope, separator, links[link_offsets[i] :])


@kernel
def _propagate_subtree_ends(parent: np.ndarray, subtree_end: np.ndarray) -> None:
    """Raise each entry of `subtree_end` to the maximum over that clique's descendants."""
    for i in range(len(parent) - 1, -1, -1):
        if parent[i] >= 0:
            subtree_end[parent[i]] = max(subtree_end[parent[i]], subtree_end[i])
