"""Marginals of a few variables, computed by multiplying conditional tables along tree paths."""

import numpy as np

from ..forest import NO_PARENT, Forest, build_forest_from_parents
from ..jit.elementary import LN2
from ..jit.kernel import inlined, kernel, subroutine
from ..mixture import Mixture
from ..tree import Tree, build_tree_from_joints, compute_log_marginals, reroot_tree

Matrix = tuple[float, float, float, float]  # a 2 × 2 table in row-major order; here of ln P(b | a)
_LOG_IDENTITY = (0.0, -np.inf, -np.inf, 0.0)


def marginalize_with_ancestors(tree: Tree, query_indices: np.ndarray) -> tuple[Tree, np.ndarray]:
    """Return the marginal of ``query_indices`` and their lowest common ancestors.

    Also return the index in ``tree`` of each variable of the marginal. ``query_indices`` are first.
    """
    variable_count = len(tree.log_table)
    is_retained = np.zeros(variable_count, bool)
    is_retained[query_indices] = True
    branch_counts = np.zeros(variable_count, np.int64)
    parent = tree.forest.parent.copy()
    log_table = tree.log_table.copy()
    _contract_paths(tree.forest.order, is_retained, branch_counts, parent, log_table)

    is_retained[query_indices] = False  # leaves the ancestors
    retained_indices = np.concatenate([query_indices, np.flatnonzero(is_retained)])
    new_indices = np.full(variable_count + 1, NO_PARENT)
    new_indices[retained_indices] = np.arange(len(retained_indices))
    forest = build_forest_from_parents(new_indices[parent[retained_indices]])
    return Tree(forest, log_table[retained_indices]), retained_indices


def marginalize_mixture_with_ancestors(mixture: Mixture, query_indices: np.ndarray) -> Mixture:
    """Apply `marginalize_with_ancestors` to each component.

    The components are padded to a common size with independent, uniform variables.
    """
    component_count, variable_count = mixture.parent.shape
    # k variables have at most k − 1 lowest common ancestors.
    max_retained_count = min(2 * len(query_indices) - 1, variable_count)
    shape = (component_count, max_retained_count)
    marginal = Mixture(
        log_weights=mixture.log_weights,
        parent=np.full(shape, NO_PARENT),
        order=np.tile(np.arange(max_retained_count), (component_count, 1)),
        log_table=np.full((*shape, 2, 2), -LN2),
    )
    _contract_components(mixture, query_indices, marginal)
    return marginal


def build_induced_tree(tree: Tree, query_indices: np.ndarray) -> tuple[Tree, np.ndarray]:
    """Apply `marginalize_with_ancestors` after rerooting ``tree`` at ``query_indices``.

    Any other variable is then retained only where at least three paths meet.
    """
    return marginalize_with_ancestors(reroot_tree(tree, query_indices), query_indices)


def remove_incident_edges(tree: Tree, variables: np.ndarray) -> Tree:
    """Return the same distribution without the edges at ``variables``, which must be constant."""
    parent = tree.forest.parent
    is_constant = np.zeros(len(parent) + 1, bool)
    is_constant[variables] = True
    is_new_root = is_constant[:-1] | is_constant[parent]
    log_marginals = compute_log_marginals(tree)
    log_table = np.where(is_new_root[:, None, None], log_marginals[:, None], tree.log_table)
    return Tree(build_forest_from_parents(np.where(is_new_root, NO_PARENT, parent)), log_table)


def compute_log_pair_joints(tree: Tree, pairs: np.ndarray) -> np.ndarray:
    """Return the (pair_count, 2, 2) array of ln P(x_u = a, x_v = b), in O(log p) time per pair."""
    # A constant virtual root is the parent of all roots, so every pair has a common ancestor.
    variable_count = len(tree.log_table)
    virtual_root = variable_count
    parent = np.where(tree.forest.parent < 0, virtual_root, tree.forest.parent)
    parent = np.append(parent, virtual_root)
    log_marginals = np.vstack([compute_log_marginals(tree), [0.0, -np.inf]])

    jump = np.full(variable_count + 1, virtual_root)
    depth = np.zeros(variable_count + 1, np.int64)
    log_jump_table = np.empty((variable_count, 2, 2))
    _build_jump_pointers(parent, tree.forest.order, tree.log_table, jump, depth, log_jump_table)

    pairs = np.ascontiguousarray(pairs)
    log_joints = np.empty((len(pairs), 2, 2))
    _fill_pair_joints(
        parent, tree.log_table, jump, depth, log_jump_table, log_marginals, pairs, log_joints
    )
    return log_joints


def project_tree(tree: Tree, forest: Forest) -> Tree:
    """Return the model on ``forest`` whose edge marginals are those of ``tree``."""
    return build_tree_from_joints(forest, compute_log_pair_joints(tree, forest.families))


@inlined
def _get_matrix(tables: np.ndarray, j: int) -> Matrix:
    return tables[j, 0, 0], tables[j, 0, 1], tables[j, 1, 0], tables[j, 1, 1]


@inlined
def _set_matrix(tables: np.ndarray, j: int, matrix: Matrix) -> None:
    tables[j, 0, 0], tables[j, 0, 1], tables[j, 1, 0], tables[j, 1, 1] = matrix


@subroutine
def _multiply_log_matrices(left: Matrix, right: Matrix) -> Matrix:
    """Return ln(exp(left) @ exp(right))."""
    left_00, left_01, left_10, left_11 = left
    right_00, right_01, right_10, right_11 = right
    return (
        np.logaddexp(left_00 + right_00, left_01 + right_10),
        np.logaddexp(left_00 + right_01, left_01 + right_11),
        np.logaddexp(left_10 + right_00, left_11 + right_10),
        np.logaddexp(left_10 + right_01, left_11 + right_11),
    )


@kernel
def _contract_paths(
    order: np.ndarray,
    is_retained: np.ndarray,
    branch_counts: np.ndarray,
    parent: np.ndarray,
    log_table: np.ndarray,
) -> None:
    """Add the lowest common ancestors to ``is_retained``, and sum out the variables between them.

    For each retained variable, ``parent`` and ``log_table`` are updated to refer to its nearest
    retained ancestor. ``branch_counts`` is a zeroed buffer for the number of children whose
    subtrees have a retained variable.
    """
    for j in order[::-1]:
        is_retained[j] |= branch_counts[j] > 1
        if parent[j] >= 0 and (is_retained[j] or branch_counts[j]):
            branch_counts[parent[j]] += 1
    for j in order:
        u = parent[j]
        if u >= 0 and not is_retained[u] and (is_retained[j] or branch_counts[j]):
            product = _multiply_log_matrices(_get_matrix(log_table, u), _get_matrix(log_table, j))
            _set_matrix(log_table, j, product)
            parent[j] = parent[u]


@kernel
def _contract_components(mixture: Mixture, query_indices: np.ndarray, out: Mixture) -> None:
    """Apply `_contract_paths` to each component, and write the retained variables to ``out``."""
    component_count, variable_count = mixture.parent.shape
    for c in range(component_count):
        is_retained = np.zeros(variable_count, np.bool_)
        ranks = np.zeros(variable_count + 1, np.int64)  # the index in ``out`` plus 1, or 0 for none
        for i in range(len(query_indices)):
            is_retained[query_indices[i]] = True
            ranks[query_indices[i]] = i + 1
        branch_counts = np.zeros(variable_count, np.int64)
        parent = mixture.parent[c].copy()
        log_table = mixture.log_table[c].copy()
        _contract_paths(mixture.order[c], is_retained, branch_counts, parent, log_table)

        written_count = 0
        max_rank = len(query_indices)
        for j in mixture.order[c]:
            if is_retained[j]:
                if not ranks[j]:
                    max_rank += 1
                    ranks[j] = max_rank
                new_index = ranks[j] - 1
                out.order[c, written_count] = new_index
                out.parent[c, new_index] = ranks[parent[j]] - 1
                _set_matrix(out.log_table[c], new_index, _get_matrix(log_table, j))
                written_count += 1


@kernel
def _build_jump_pointers(
    parent: np.ndarray,
    order: np.ndarray,
    log_table: np.ndarray,
    jump: np.ndarray,
    depth: np.ndarray,
    log_jump_table: np.ndarray,
) -> None:
    """Fill ``depth`` and the skew-binary jump pointers, which reach any ancestor in O(log p) steps.

    ``jump[j]`` is an ancestor of j, and ``log_jump_table[j]`` is ln P(x_j | that ancestor).
    """
    for j in order:
        u = parent[j]
        matrix = _get_matrix(log_table, j)
        depth[j] = depth[u] + 1
        jump[j] = u
        first_jump_length = depth[u] - depth[jump[u]]
        second_jump_length = depth[jump[u]] - depth[jump[jump[u]]]
        if depth[u] and first_jump_length == second_jump_length:
            jump[j] = jump[jump[u]]
            matrix = _multiply_log_matrices(_get_matrix(log_jump_table, u), matrix)
            matrix = _multiply_log_matrices(_get_matrix(log_jump_table, jump[u]), matrix)
        _set_matrix(log_jump_table, j, matrix)


@kernel
def _fill_pair_joints(
    parent: np.ndarray,
    log_table: np.ndarray,
    jump: np.ndarray,
    depth: np.ndarray,
    log_jump_table: np.ndarray,
    log_marginals: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write ln Σ_t P(t) P(x_u | t) P(x_v | t) to ``out``, where t is the lowest common ancestor.

    The deeper variable moves toward t, and takes its jump pointer if that cannot pass t.
    """
    for i in range(len(pairs)):
        u = pairs[i, 0]
        v = pairs[i, 1]
        u_conditional = _LOG_IDENTITY
        v_conditional = _LOG_IDENTITY
        while u != v:
            is_same_depth = depth[u] == depth[v]
            should_move_u = depth[u] >= depth[v]
            should_move_v = depth[v] >= depth[u]
            can_jump_u = jump[u] != jump[v] if is_same_depth else depth[jump[u]] >= depth[v]
            can_jump_v = can_jump_u if is_same_depth else depth[jump[v]] >= depth[u]
            if should_move_u:
                step_matrix = _get_matrix(log_jump_table if can_jump_u else log_table, u)
                u_conditional = _multiply_log_matrices(step_matrix, u_conditional)
                u = jump[u] if can_jump_u else parent[u]
            if should_move_v:
                step_matrix = _get_matrix(log_jump_table if can_jump_v else log_table, v)
                v_conditional = _multiply_log_matrices(step_matrix, v_conditional)
                v = jump[v] if can_jump_v else parent[v]

        log_negative = log_marginals[u, 0]
        log_positive = log_marginals[u, 1]
        c00, c01, c10, c11 = u_conditional
        # ln P(x_u, t), with a row for each state of x_u
        u_joint = (log_negative + c00, log_positive + c10, log_negative + c01, log_positive + c11)
        _set_matrix(out, i, _multiply_log_matrices(u_joint, v_conditional))
