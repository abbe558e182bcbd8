"""The marginal tables of many scopes of a network, from one run of variable elimination."""

from collections.abc import Sequence

import numpy as np

from ..jit.kernel import kernel
from .factors import Factor, compute_flat_conditional_tables, project_indices
from .triangulation import Scopes


def compute_scope_marginals(
    cardinalities: Sequence[int],
    factors: Sequence[Factor],
    cliques: list[tuple[int, ...]],
    scopes: Sequence[Sequence[int]],
) -> np.ndarray:
    """Return the concatenated marginal tables of `scopes`, each flattened in C order.

    `cliques` is the result of `find_elimination_cliques` for `scopes` together with those of
    `factors`, so that each scope is contained in a clique.
    """
    log_tables, table_offsets = compute_flat_conditional_tables(cardinalities, factors, cliques)
    state_counts = np.array(cardinalities)
    clique_scopes = Scopes.from_scopes(cliques)
    elimination_rank = np.argsort(clique_scopes.get_first_members())
    # In reverse order, each separator is contained in a clique that precedes its own.
    separators = [clique[1:] for clique in reversed(cliques)]
    targets = Scopes.from_scopes([*separators, *scopes])
    target_sizes = Scopes.from_scopes(scopes).compute_table_sizes(state_counts)
    marginals = np.empty(target_sizes.sum())
    max_table_size = np.diff(table_offsets).max()
    _project_cliques(
        state_counts,
        elimination_rank,
        clique_scopes,
        table_offsets,
        np.exp(log_tables, out=log_tables),
        targets,
        np.empty(max_table_size, np.uint32),
        np.empty(max_table_size),
        marginals,
    )
    return marginals


@kernel
def _project_cliques(
    cardinalities: np.ndarray,
    elimination_rank: np.ndarray,
    cliques: Scopes,
    table_offsets: np.ndarray,
    tables: np.ndarray,
    targets: Scopes,
    index_buffer: np.ndarray,
    marginal: np.ndarray,
    out: np.ndarray,
) -> None:
    """Marginalize onto each target from the clique of its first eliminated variable.

    The first targets are the cliques' separators in reverse order, whose marginals convert the
    conditional `tables` to joint tables. The marginals of the other targets are written to `out`.
    """
    clique_count = len(elimination_rank)
    out_offset = 0
    for target_index in range(len(targets.offsets) - 1):
        scope = targets.members[targets.offsets[target_index] : targets.offsets[target_index + 1]]
        if len(scope) == 0:
            continue
        source = clique_count
        for v in scope:
            source = min(source, elimination_rank[v])
        clique = cliques.members[cliques.offsets[source] : cliques.offsets[source + 1]]
        joint = tables[table_offsets[source] : table_offsets[source + 1]]
        size = project_indices(cardinalities, clique, scope, index_buffer)
        for entry in range(size):
            marginal[entry] = 0.0
        for entry in range(len(joint)):
            marginal[index_buffer[entry]] += joint[entry]
        if target_index < clique_count:
            child = clique_count - 1 - target_index
            for row_start in range(table_offsets[child], table_offsets[child + 1], size):
                for entry in range(size):
                    tables[row_start + entry] *= marginal[entry]
        else:
            for entry in range(size):
                out[out_offset + entry] = marginal[entry]
            out_offset += size
