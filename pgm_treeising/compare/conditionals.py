"""The distance between two distributions' conditionals of each variable given its parents."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.network.triangulation import Scopes
from ..core.tree import compute_log
from ..data import TableLike, WeightArguments, WeightType, is_table
from ..distributions import Distribution
from ..distributions.dispatch import ModelLike, read_model, read_table
from ..distributions.empirical import EmpiricalOptions
from ..distributions.mixture import MixtureDistribution
from ..distributions.network import NetworkDistribution
from ..distributions.pgmpy_io import is_network, read_network
from ..distributions.protocol import MIN_ACCURATE_PROBABILITY, Family
from ..distributions.tractable import TractableDistribution
from ..distributions.tree import TreeDistribution
from ..formatting import format_list
from ..parallel import ParallelExecutor

# Relative. The logarithm of a probability near 1e-308 has a rounding error of about 1e-13.
_EQUALITY_TOLERANCE = 1e-12
# Up to this size, all pair moments of a mixture take less time than p pairs do in log space.
_MAX_MOMENT_VARIABLES = 1000


class _Conditionals(NamedTuple):
    """The CPD of each variable. A *context* is a joint state of a variable's parents."""

    families: list[Family]
    table_sizes: np.ndarray
    log_values: np.ndarray  #: the tables over `families`, flattened in C order and concatenated


def compare_conditionals(
    p: ModelLike,
    q: ModelLike | TableLike,
    *,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
) -> pd.DataFrame:
    """Return, for each variable, how far `q` is from the variable's CPD in `p`.

    With S the parents of v in `p`, the distance is Σ P(x_S) · TV(P(v | x_S), Q(v | x_S)). If `q` is
    `p` with one CPD edited, every other variable has a distance of exactly 0.

    Parameters
    ----------
    p : DiscreteBayesianNetwork or TreeIsing
        The reference distribution, which defines the parents. A `TreeIsing` is oriented as by
        ``to_bayesian_network()``. For another root, pass ``to_bayesian_network(root)``.
    q : ModelLike or TableLike
        Any distribution with the same variables and states. Its graph may differ.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values, as for `local_tv`.
    weights : array-like, optional
        The weight of each row of the table, as for `moment_match`.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.

    Returns
    -------
    pandas.DataFrame
        Indexed by variable, by decreasing distance. ``parents`` is a tuple of names, in the order
        of the variables of `p`. ``total_variation`` is the distance, in [0, 1].

    Raises
    ------
    TypeError
        If `p` is a Markov network, a joint factor, a mixture or a table, which have no parents.

    Notes
    -----
    If v has the same parents in `q`, its CPD in `q` is used, even for a parent state to which `q`
    gives probability zero. Otherwise Q(v | x_S) is undefined for such a state, whose distance
    counts as 1, as in `posterior_error`. Conditional probabilities that agree to a relative
    tolerance of 1e-12 count as equal.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, compare_conditionals
    >>> p = TreeIsing.from_correlations({("a", "b"): 0.8, ("b", "c"): 0.5})
    >>> q = TreeIsing.from_correlations({("a", "b"): 0.6, ("b", "c"): 0.5})
    >>> compare_conditionals(p, q)
             parents  total_variation
    variable
    b           (a,)              0.1
    a             ()              0.0
    c           (b,)              0.0
    """
    options = EmpiricalOptions.from_arguments(gaps, WeightArguments(weights, weight_type))
    p_distribution = None if is_table(p) else _read_oriented_model(p)
    p_conditionals = _get_conditionals(p_distribution)
    if p_distribution is None or p_conditionals is None:
        raise TypeError(
            f"p must be a DiscreteBayesianNetwork or a TreeIsing: a {type(p).__name__} has no "
            "parents to condition on. Pass it as q, or use compare_marginals."
        )
    labels = p_distribution.labels
    q_distribution: Distribution
    if is_table(q):
        q_distribution = read_table(q, labels, ParallelExecutor(), options)
    elif weights is None:
        q_distribution = _read_oriented_model(q).align_labels(labels)
    else:
        raise ValueError("weights apply to the rows of a table, but q is a model.")

    distances = _compute_distances(p_distribution, p_conditionals, q_distribution)
    order = (-distances).argsort(kind="stable")
    parents = (labels.get_names(p_conditionals.families[v][:-1]) for v in order.tolist())
    index = labels.axis.to_flat_index()[order]
    index.name = "variable"
    columns = {"parents": np.fromiter(parents, object), "total_variation": distances[order]}
    return pd.DataFrame(columns, index, copy=False)


def _read_oriented_model(model: ModelLike) -> Distribution:
    """Return the distribution of `model` without converting a network to a tree.

    That conversion would orient a Markov network, and renormalize the CPDs of a Bayesian network.
    """
    return read_network(model) if is_network(model) else read_model(model)


def _get_conditionals(distribution: Distribution | None) -> _Conditionals | None:
    """Return the CPDs of a tree or a Bayesian network, and None for anything else."""
    families: list[Family]
    if isinstance(distribution, TreeDistribution):
        forest, log_table = distribution.tree
        families = [(v,) if u < 0 else (u, v) for v, u in enumerate(forest.parent.tolist())]
        is_root = forest.parent < 0
        return _Conditionals(families, np.where(is_root, 2, 4), log_table[_get_entry_mask(is_root)])
    if isinstance(distribution, NetworkDistribution) and distribution.is_directed:
        cpds = sorted(distribution.factors, key=lambda cpd: cpd.scope[0])
        families = [(*sorted(cpd.scope[1:]), cpd.scope[0]) for cpd in cpds]
        tables = [
            cpd.log_values.transpose([cpd.scope.index(v) for v in family])
            for cpd, family in zip(cpds, families)
        ]
        table_sizes = np.array([table.size for table in tables])
        return _Conditionals(families, table_sizes, np.concatenate(tables, axis=None))
    return None


def _get_entry_mask(is_root: np.ndarray) -> np.ndarray:
    """Return the entries in use in 2 × 2 tables: the diagonal for a root, and otherwise all."""
    return ~is_root[:, None, None] | np.eye(2, dtype=bool)


def _compute_distances(
    p: Distribution, p_conditionals: _Conditionals, q: Distribution
) -> np.ndarray:
    """Return each variable's distance, averaged over the contexts of its CPD in `p`."""
    families, table_sizes, p_log_values = p_conditionals
    cardinalities = np.array(p.labels.cardinalities)
    context_counts = table_sizes // cardinalities
    context_variables = np.arange(len(families)).repeat(context_counts)
    context_sizes = cardinalities[context_variables]
    context_offsets = context_sizes.cumsum() - context_sizes

    q_log_values = _compute_log_tables(q, p_conditionals)
    q_log_totals = np.logaddexp.reduceat(q_log_values, context_offsets)
    is_defined = q_log_totals > -np.inf
    is_observed = np.bincount(context_variables, is_defined) > 0
    if not is_observed.all():
        names = q.labels.get_names(families[is_observed.argmin()])
        raise ValueError(f"no row has observed values for all of {format_list(names)}.")
    q_log_normalizers = np.where(is_defined, q_log_totals, 0.0).repeat(context_sizes)
    q_values = np.exp(q_log_values - q_log_normalizers)
    p_values = np.exp(p_log_values)
    differences = abs(p_values - q_values)
    differences[differences <= _EQUALITY_TOLERANCE * p_values] = 0.0
    context_distances = np.where(is_defined, np.add.reduceat(differences, context_offsets) / 2, 1.0)

    # Only the variables whose CPDs differ require inference in p.
    is_different = np.bincount(context_variables, context_distances) > 0
    joints = np.zeros(len(p_values))
    if is_different.any():
        log_joints = _compute_log_joints(p, list(compress(families, is_different.tolist())))
        joints[is_different.repeat(table_sizes)] = np.exp(log_joints)
    context_probabilities = np.add.reduceat(joints, context_offsets)
    distances = np.bincount(context_variables, context_probabilities * context_distances)
    return np.minimum(distances, 1.0)


def _compute_log_tables(q: Distribution, reference: _Conditionals) -> np.ndarray:
    """Return, in the layout of `reference`, the conditionals of `q` times a factor per context.

    A table is the CPD of `q` if that has the same parents, and else the family's joint table.
    """
    q_conditionals = _get_conditionals(q)
    if q_conditionals is None:
        return _compute_log_joints(q, reference.families)
    is_shared = np.array([a == b for a, b in zip(reference.families, q_conditionals.families)])
    is_shared_entry = is_shared.repeat(reference.table_sizes)
    log_values = np.empty(len(is_shared_entry))
    shared_log_values = q_conditionals.log_values[is_shared.repeat(q_conditionals.table_sizes)]
    log_values[is_shared_entry] = shared_log_values
    if not is_shared.all():
        other_families = list(compress(reference.families, (~is_shared).tolist()))
        log_values[~is_shared_entry] = _compute_log_joints(q, other_families)
    return log_values


def _compute_log_joints(distribution: Distribution, families: list[Family]) -> np.ndarray:
    """Return `compute_log_family_joints`, with one call for all pairs of a tree or mixture."""
    if not isinstance(distribution, TractableDistribution):
        return distribution.compute_log_family_joints(families)
    members, offsets = Scopes.from_scopes(families)
    family_sizes = np.diff(offsets)
    is_pair = family_sizes <= 2  # a root is paired with itself
    pairs = np.column_stack([members[offsets[:-1]], members[offsets[1:] - 1]])[is_pair]
    is_pair_entry = is_pair.repeat(2**family_sizes)
    log_joints = np.empty(len(is_pair_entry))
    log_pair_joints = _compute_log_pair_joints(distribution, pairs)
    log_joints[is_pair_entry] = log_pair_joints[_get_entry_mask(family_sizes[is_pair] == 1)]
    if not is_pair.all():
        larger_families = list(compress(families, (~is_pair).tolist()))
        log_joints[~is_pair_entry] = distribution.compute_log_family_joints(larger_families)
    return log_joints


def _compute_log_pair_joints(distribution: Distribution, pairs: np.ndarray) -> np.ndarray:
    """Return `compute_log_pair_joints`, from the pair moments of a mixture if that is faster.

    For a pair (v, v), only the diagonal is specified.
    """
    is_mixture = isinstance(distribution, MixtureDistribution)
    if not is_mixture or len(distribution.labels) > _MAX_MOMENT_VARIABLES:
        return distribution.compute_log_pair_joints(pairs)
    moments = distribution.compute_pair_moments(ParallelExecutor())
    means = moments.marginal_counts
    u, v = pairs.T
    p11 = moments.joint_counts[u, v]
    p10 = means[u] - p11
    p01 = means[v] - p11
    p00 = 1 - means[u] - p01
    joints = np.column_stack([p00, p01, p10, p11]).reshape(-1, 2, 2)
    log_joints = compute_log(np.maximum(joints, 0.0))
    is_small = joints < MIN_ACCURATE_PROBABILITY
    is_inaccurate = (is_small & _get_entry_mask(u == v)).any(axis=(1, 2))
    if is_inaccurate.any():
        log_joints[is_inaccurate] = distribution.compute_log_pair_joints(pairs[is_inaccurate])
    return log_joints
