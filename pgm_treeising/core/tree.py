"""Distributions on a forest, stored as conditional probability tables in log space."""

from typing import NamedTuple

import numpy as np

from .forest import NO_PARENT, Forest, build_spanning_forest
from .jit.kernel import inlined, kernel, vectorized

SPIN_VALUES = np.array([-1.0, 1.0])
_SPIN_PRODUCTS = np.outer(SPIN_VALUES, SPIN_VALUES)
NO_VARIABLE = -1  # returned by a kernel in place of a variable index


class Tree(NamedTuple):
    """A distribution in which ``log_table[j, a, b]`` is ln P(x_j = b | parent = a).

    The two rows of a root's table are equal.
    """

    forest: Forest
    log_table: np.ndarray  #: (p, 2, 2)


class ZeroProbabilityError(ValueError):
    """Every assignment has zero weight. ``variable`` is the index at which this was detected."""

    def __init__(self, variable: int) -> None:
        super().__init__(variable)
        self.variable = variable


class _SpinPolynomial(NamedTuple):
    """The coefficients of Σ_e couplings[e] s_u s_v + Σ_j fields[j] s_j + constant."""

    couplings: np.ndarray
    fields: np.ndarray
    constant: np.ndarray


def normalize_potentials(
    forest: Forest, log_pairwise: np.ndarray, log_unary: np.ndarray
) -> tuple[Tree, float]:
    """Return the tree ∝ exp Σ_j (log_pairwise[j, x_parent, x_j] + log_unary[j, x_j]), and ln Z.

    Raise `ZeroProbabilityError` if Z is zero.
    """
    log_table = np.array(log_pairwise, order="C")
    log_messages = np.array(log_unary, order="C")
    log_partition, zero_probability_variable = normalize_in_place(
        forest.parent, forest.order, log_table, log_messages, is_normalized=False
    )
    if zero_probability_variable != NO_VARIABLE:
        raise ZeroProbabilityError(zero_probability_variable)
    return Tree(forest, log_table), log_partition


def build_tree_from_parameters(forest: Forest, couplings: np.ndarray, fields: np.ndarray) -> Tree:
    """Return the Ising model with one coupling per edge and one field per variable."""
    with np.errstate(over="ignore"):  # a parameter near the largest float is a hard constraint
        log_pairwise, log_unary = compute_ising_potentials(
            forest.children, np.asarray(couplings, float), np.asarray(fields, float)
        )
    tree, _ = normalize_potentials(forest, log_pairwise, log_unary)
    return tree


def build_tree_from_joints(forest: Forest, log_joint: np.ndarray) -> Tree:
    """Return the tree with the unnormalized (p, 2, 2) log joint tables of ``forest.families``."""
    log_table = np.array(log_joint, order="C")
    _convert_joints_to_conditionals(forest.parent, log_table)
    return Tree(forest, log_table)


def compute_log(weights: np.ndarray) -> np.ndarray:
    """Return the natural logarithm, with ln 0 = −inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(weights)


def apply_temperature(tree: Tree, temperature: float) -> Tree:
    """Return the distribution ∝ P^(1 / temperature)."""
    log_unary = np.zeros((len(tree.log_table), 2))
    tempered, _ = normalize_potentials(tree.forest, tree.log_table / temperature, log_unary)
    return tempered


def convert_to_forest(tree: Tree, forest: Forest) -> Tree:
    """Return the same distribution on ``forest``, which has all of its edges in any direction."""
    parent = tree.forest.parent
    if np.array_equal(forest.parent, parent):
        return Tree(forest, tree.log_table)
    is_root = parent < 0
    is_unchanged = ~is_root & (forest.parent == parent)
    is_reversed = ~is_root & ~is_unchanged
    log_pairwise = np.where(is_unchanged[:, None, None], tree.log_table, 0.0)
    log_pairwise[parent[is_reversed]] = tree.log_table[is_reversed].transpose(0, 2, 1)
    log_unary = np.where(is_root[:, None], tree.log_table[:, 0], 0.0)
    converted, _ = normalize_potentials(forest, log_pairwise, log_unary)
    return converted


def reroot_tree(tree: Tree, roots: np.ndarray) -> Tree:
    """Return the same distribution, with each component rooted at its first member in ``roots``."""
    forest = build_spanning_forest(len(tree.log_table), tree.forest.edges, roots)
    return convert_to_forest(tree, forest)


def permute_tree(tree: Tree, source_indices: np.ndarray, is_flipped: np.ndarray) -> Tree:
    """Return the tree whose variable j is variable ``source_indices[j]`` of ``tree``.

    The two states of j are swapped if ``is_flipped[j]``.
    """
    edges, source_parent, order = tree.forest
    target_indices = np.append(np.argsort(source_indices), NO_PARENT)
    parent = target_indices[source_parent[source_indices]]
    log_table = tree.log_table[source_indices]
    log_table = np.where(is_flipped[:, None, None], log_table[:, :, ::-1], log_table)
    log_table = np.where(is_flipped[parent][:, None, None], log_table[:, ::-1], log_table)
    return Tree(Forest(target_indices[edges], parent, target_indices[order]), log_table)


def compute_log_marginals(tree: Tree) -> np.ndarray:
    """Return the (p, 2) array of ln P(x_j = b)."""
    log_marginals = tree.log_table[:, 0].copy()
    propagate_marginals(tree.forest.parent, tree.forest.order, tree.log_table, log_marginals)
    return log_marginals


def compute_log_family_joints(tree: Tree) -> np.ndarray:
    """Return the (p, 2, 2) array of ln P(parent = a, x_j = b).

    For a root, the parent is an independent copy of the root itself.
    """
    parent_or_self = tree.forest.families[:, 0]
    return compute_log_marginals(tree)[parent_or_self, :, None] + tree.log_table


def compute_entropy(tree: Tree) -> float:
    """Return the entropy in nats."""
    surprisal = np.where(np.isinf(tree.log_table), 0.0, -tree.log_table)
    family_joints = np.exp(compute_log_family_joints(tree))
    return float((family_joints * surprisal).sum())


def compute_spin_parameters(tree: Tree) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the Ising couplings (one per edge), the fields (one per variable) and their ln Z.

    A zero probability is treated as ε → 0: a parameter is infinite unless its powers of ε cancel.
    """
    is_zero = np.isinf(tree.log_table)
    finite_terms = _expand_in_spins(tree.forest, np.where(is_zero, 0.0, tree.log_table))
    infinite_terms = _expand_in_spins(tree.forest, -is_zero.astype(float))
    limit = _SpinPolynomial._make(
        np.where(infinite_term == 0, finite_term, np.copysign(np.inf, infinite_term))
        for finite_term, infinite_term in zip(finite_terms, infinite_terms)
    )
    return limit.couplings, limit.fields, -float(limit.constant)


def _expand_in_spins(forest: Forest, log_table: np.ndarray) -> _SpinPolynomial:
    """Return Σ_j log_table[j, x_parent, x_j] as a polynomial in the spins s = 2x − 1."""
    scaled_table = log_table / 4  # each coefficient is a signed mean of the four entries
    (t00, t01), (t10, t11) = scaled_table.transpose(1, 2, 0)
    couplings = (t11 - t10) + (t00 - t01)
    child_terms = (t11 - t00) + (t01 - t10)
    parent_terms = (t11 - t00) + (t10 - t01)
    parent_sums = np.bincount(forest.families[:, 0], parent_terms, minlength=len(log_table))
    fields = child_terms + parent_sums
    return _SpinPolynomial(couplings[forest.children], fields, scaled_table.sum())


@inlined
def unpack_table(table: np.ndarray) -> tuple[float, float, float, float]:
    """Return the entries of a 2 × 2 table in row-major order."""
    return table[0, 0], table[0, 1], table[1, 0], table[1, 1]


@vectorized
def compute_ising_potentials(
    children: np.ndarray, couplings: np.ndarray, fields: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arguments ``log_pairwise`` and ``log_unary`` of `normalize_potentials`.

    ``children`` has the child endpoint of each coupling's edge. Each log potential is shifted to
    the maximum 0, so that a large parameter cannot round away a small one, and an infinite
    parameter is a hard constraint.
    """
    log_pairwise = np.zeros((len(fields), 2, 2))
    log_pairwise[children] = 2 * np.minimum(couplings[:, None, None] * _SPIN_PRODUCTS, 0.0)
    log_unary = 2 * np.minimum(fields[:, None] * SPIN_VALUES, 0.0)
    return log_pairwise, log_unary


@inlined
def _normalize_row(log_table: np.ndarray, j: int, a: int) -> float:
    """Normalize ``log_table[j, a]`` and return its log sum. A row of zeros is left unchanged."""
    log_negative = log_table[j, a, 0]
    log_positive = log_table[j, a, 1]
    log_max = max(log_negative, log_positive)
    if log_max == -np.inf:
        return log_max
    log_shifted_sum = np.log1p(np.exp(-abs(log_positive - log_negative)))
    log_table[j, a, 0] = (log_negative - log_max) - log_shifted_sum
    log_table[j, a, 1] = (log_positive - log_max) - log_shifted_sum
    return log_max + log_shifted_sum


@inlined
def _normalize_table(log_table: np.ndarray, j: int) -> tuple[float, float]:
    """Normalize both rows of ``log_table[j]`` and return their log sums.

    The row of an impossible parent state is copied from the other, so that it is a distribution.
    """
    log_sums = (_normalize_row(log_table, j, 0), _normalize_row(log_table, j, 1))
    for a in range(2):
        if log_sums[a] == -np.inf:
            log_table[j, a, 0] = log_table[j, 1 - a, 0]
            log_table[j, a, 1] = log_table[j, 1 - a, 1]
    return log_sums


@kernel
def normalize_in_place(
    parent: np.ndarray,
    order: np.ndarray,
    log_table: np.ndarray,
    log_messages: np.ndarray,
    is_normalized: bool,
) -> tuple[float, int]:
    """Convert potentials to conditional tables by passing messages from the leaves to the roots.

    Parameters
    ----------
    parent, order : ndarray of shape (p,)
        The arrays of a `Forest`.
    log_table : ndarray of shape (p, 2, 2)
        The pairwise log potentials. Overwritten with ln P(x_j = b | parent = a).
    log_messages : ndarray of shape (p, 2)
        The unary log potentials. The children's messages are added in place.
    is_normalized : bool
        Whether ``log_table`` holds conditional tables already. If so, those with no evidence in
        their subtree are left unchanged.

    Returns
    -------
    log_partition : float
        ln Z, which is −inf if every assignment has zero weight.
    zero_probability_variable : int
        A variable with no possible state, or ``NO_VARIABLE``.
    """
    log_partition = 0.0
    for j in order[::-1]:
        if is_normalized and log_messages[j, 0] == 0 == log_messages[j, 1]:
            continue
        incoming_max = max(log_messages[j, 0], log_messages[j, 1])
        if incoming_max == -np.inf:
            return incoming_max, j
        for a in range(2):
            for b in range(2):
                log_table[j, a, b] += log_messages[j, b] - incoming_max
        outgoing_negative, outgoing_positive = _normalize_table(log_table, j)
        outgoing_max = max(outgoing_negative, outgoing_positive)
        if outgoing_max == -np.inf:
            return outgoing_max, j
        log_partition += incoming_max + outgoing_max
        if parent[j] >= 0:
            log_messages[parent[j], 0] += outgoing_negative - outgoing_max
            log_messages[parent[j], 1] += outgoing_positive - outgoing_max
    return log_partition, NO_VARIABLE


@kernel
def _convert_joints_to_conditionals(parent: np.ndarray, log_table: np.ndarray) -> None:
    """Normalize each row in place. A root's table is first summed over its placeholder parent."""
    for j in range(len(parent)):
        if parent[j] < 0:
            for b in range(2):
                log_marginal = np.logaddexp(log_table[j, 0, b], log_table[j, 1, b])
                log_table[j, 0, b] = log_table[j, 1, b] = log_marginal
        _normalize_table(log_table, j)


@kernel
def propagate_marginals(
    parent: np.ndarray, order: np.ndarray, log_table: np.ndarray, log_marginals: np.ndarray
) -> None:
    """Fill ``log_marginals`` with ln P(x_j = b) = ln Σ_a P(parent = a) P(x_j = b | a).

    The entries of the roots must be set on input.
    """
    for j in order:
        if parent[j] >= 0:
            parent_negative = log_marginals[parent[j], 0]
            parent_positive = log_marginals[parent[j], 1]
            for b in range(2):
                log_marginal = np.logaddexp(
                    parent_negative + log_table[j, 0, b], parent_positive + log_table[j, 1, b]
                )
                log_marginals[j, b] = min(log_marginal, 0.0)
