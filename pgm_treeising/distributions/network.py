"""The distribution of a general discrete network, with cycles and any number of states."""

import math
import operator
import threading
from collections.abc import Sequence
from functools import cached_property, reduce
from graphlib import TopologicalSorter
from itertools import combinations
from typing import Any

import numpy as np

from ..core.distance.junction_joints import allocate_junction_buffer, fill_junction_joints
from ..core.forest import build_spanning_forest
from ..core.network.factors import Factor, compute_conditional_tables
from ..core.network.junction_tree import JunctionTree, build_junction_tree
from ..core.network.marginals import compute_scope_marginals
from ..core.network.triangulation import Scopes, find_elimination_cliques
from ..core.tree import Tree, ZeroProbabilityError, compute_log, normalize_potentials
from ..data import TableLike, TableReader
from ..data.backends.pandas import create_empty_table
from ..data.output import write_codes
from ..labels import Alignment, Labels, States, require_two_states
from ..labels.edges import build_labeled_forest, require_no_collider
from ..labels.states import find_state_index
from ..limits import MAX_PAIRWISE_REPEATED, TooWide, validate_table_size
from ..parallel import ParallelExecutor
from .likelihood import compute_marginal_log_likelihoods
from .protocol import MIN_ACCURATE_PROBABILITY, Family, ParametricDistribution
from .tree import TreeDistribution

# Cost model of variable elimination, which calls NumPy for each clique.
_ELIMINATION_COST_PER_CLIQUE = 15_000
_ELIMINATION_COST_PER_ENTRY = 30

# Cost model of the compiled junction tree: one conditioning, then vectorized propagation passes.
_CONDITIONING_COST_PER_ENTRY = 2
_PROPAGATION_COST_PER_ENTRY = 6
_PASS_COST_PER_VARIABLE = 100
_STATES_PER_PASS = 32
_COST_PER_STATE_PAIR = 2


class NetworkDistribution(ParametricDistribution):
    """A Bayesian or Markov network: the normalized product of its factors.

    Parameters
    ----------
    labels : Labels
        The variables and their states.
    factors : list of Factor
        In a directed network, each is the CPD of its first variable given the others.
    edges : ndarray of shape (edge_count, 2)
        Variable indices, as (parent, child) in a directed network.
    directed : bool
        Whether this is a Bayesian network.
    """

    def __init__(
        self, labels: Labels, factors: list[Factor], edges: np.ndarray, directed: bool
    ) -> None:
        self.labels = labels
        self.factors = factors
        self.edges = edges
        self.is_directed = directed
        self._thread_local = threading.local()

    def simplify(self) -> ParametricDistribution:
        is_binary_forest = (
            set(self.labels.cardinalities) == {2}
            and all(len(factor.scope) <= 2 for factor in self.factors)
            and len(build_spanning_forest(len(self.labels), self.edges).edges) == len(self.edges)
        )
        return TreeDistribution(self.labels, self.to_tree()) if is_binary_forest else self

    def to_tree(self) -> Tree:
        """Return the equivalent `Tree`, or raise a ``ValueError`` that says why there is none."""
        labels = self.labels
        variable_count = len(labels)
        require_two_states(labels)
        roots = None
        if self.is_directed:
            require_no_collider(self.edges, labels)
            roots = np.setdiff1d(np.arange(variable_count), self.edges[:, 1])
        forest = build_labeled_forest(self.edges, labels, "the network's edges", roots)

        edge_log_potentials = np.zeros((variable_count, 2, 2))  # [child, parent state, child state]
        node_log_potentials = np.zeros((variable_count, 2))
        parent = forest.parent.tolist()
        for scope, log_values in self.factors:
            if len(scope) == 1:
                node_log_potentials[scope[0]] += log_values
                continue
            u, v = scope
            if parent[v] == u:
                edge_log_potentials[v] += log_values
            else:
                edge_log_potentials[u] += log_values.T
        try:
            tree, _ = normalize_potentials(forest, edge_log_potentials, node_log_potentials)
        except ZeroProbabilityError as error:
            raise ValueError(
                "the network gives every assignment the weight zero: its factors exclude both "
                f"states of {labels.variables[error.variable]!r}."
            ) from None
        return tree

    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        cardinalities, cpds, cliques = self._build_ancestral_network(subset)
        # The subset is eliminated last, so its joint is the product of the last conditionals.
        conditionals = compute_conditional_tables(cardinalities, cpds, cliques)[-len(subset) :]
        scope = range(len(subset))
        return reduce(np.add, (factor.broadcast_to_scope(scope) for factor in conditionals))

    def permute_labels(self, alignment: Alignment) -> NetworkDistribution:
        target_indices = np.argsort(alignment.source_indices)
        factors = []
        for scope, log_values in self.factors:
            target_scope = tuple(target_indices[list(scope)].tolist())
            state_orders = [alignment.state_orders[v] for v in target_scope]
            factors.append(Factor(target_scope, log_values[np.ix_(*state_orders)]))
        edges = target_indices[self.edges]
        return NetworkDistribution(alignment.labels, factors, edges, self.is_directed)

    def estimate_joint_cost(self, subset: Sequence[int]) -> int:
        cardinalities, _, cliques = self._build_ancestral_network(subset)
        entry_count = sum(math.prod(cardinalities[v] for v in clique) for clique in cliques)
        return (
            _ELIMINATION_COST_PER_CLIQUE * len(cliques)
            + _ELIMINATION_COST_PER_ENTRY * entry_count
            + super().estimate_joint_cost(subset)
        )

    def compute_log_pair_joints(self, pairs: np.ndarray) -> np.ndarray:
        if self._junction_tree is None or len(self.labels) > MAX_PAIRWISE_REPEATED:
            return super().compute_log_pair_joints(pairs)
        upper_triangle = self._compute_all_pair_joints()
        state_offsets = np.cumsum([0, *self.labels.cardinalities])
        state_indices = state_offsets[pairs][:, :, None] + [0, 1]
        rows = state_indices[:, 0, :, None]
        columns = state_indices[:, 1, None, :]
        is_self_pair = pairs[:, 0] == pairs[:, 1]
        rows = np.where(is_self_pair[:, None, None], columns, rows)  # the diagonal has marginals
        joints = upper_triangle[np.minimum(rows, columns), np.maximum(rows, columns)]
        log_joints = compute_log(joints)
        is_inaccurate = (joints < MIN_ACCURATE_PROBABILITY).any(axis=(1, 2))
        if is_inaccurate.any():
            log_joints[is_inaccurate] = super().compute_log_pair_joints(pairs[is_inaccurate])
        return log_joints

    def compute_log_family_joints(self, families: Sequence[Family]) -> np.ndarray:
        """Run one elimination whose cliques contain ``families``, or condition on each in turn.

        The first method is faster unless ``families`` increase the treewidth.
        """
        cardinalities = self.labels.cardinalities
        extended_cliques, extended_size = self._triangulate(families)
        _, original_size = self._triangulate(())
        parent_state_count = sum(math.prod(self.get_joint_shape(f[:-1])) for f in families)
        pass_cost = _CONDITIONING_COST_PER_ENTRY * original_size + _PASS_COST_PER_VARIABLE * len(
            cardinalities
        )
        extension_cost = _ELIMINATION_COST_PER_ENTRY * (extended_size - original_size)
        if not extended_cliques or extension_cost > parent_state_count * pass_cost:
            return super().compute_log_family_joints(families)
        joints = compute_scope_marginals(cardinalities, self.factors, extended_cliques, families)
        return compute_log(joints)

    def fill_joints(self, fixed: np.ndarray, start: int, out: np.ndarray) -> None:
        junction_tree = self._junction_tree
        if junction_tree is None:
            super().fill_joints(fixed, start, out)
            return
        has_pairs = out.shape[2] > 1  # only pairs need the buffer
        if has_pairs and not hasattr(self._thread_local, "buffer"):
            self._thread_local.buffer = allocate_junction_buffer(junction_tree)
        buffer = getattr(self._thread_local, "buffer", np.empty((0, 0)))
        fill_junction_joints(junction_tree, fixed, start, buffer, out)

    def estimate_joints_cost(self, free_state_count: int, pairs: bool) -> float:
        junction_tree = self._junction_tree
        if junction_tree is None:
            return super().estimate_joints_cost(free_state_count, pairs)
        pass_count = pairs * (1 + free_state_count / _STATES_PER_PASS)
        cost_per_entry = _CONDITIONING_COST_PER_ENTRY + _PROPAGATION_COST_PER_ENTRY * pass_count
        return (
            junction_tree.entry_count * cost_per_entry
            + _PASS_COST_PER_VARIABLE * len(self.labels) * (1 + pass_count)
            + pairs * _COST_PER_STATE_PAIR * free_state_count**2
        )

    def build_factors(self) -> list[Factor]:
        return self.factors

    def get_skeleton(self) -> set[frozenset[int]]:
        if self.is_directed:
            return set(map(frozenset, self.edges.tolist()))
        return {frozenset(pair) for scope, _ in self.factors for pair in combinations(scope, 2)}

    def sample(self, n: int, rng: np.random.Generator, executor: ParallelExecutor) -> TableLike:
        """Return a DataFrame of ``n`` rows drawn by ancestral sampling."""
        codes = np.zeros((len(self.labels), n), np.int64)
        parents = {v: cpd.scope[1:] for v, cpd in self._cpds.items()}
        for v in TopologicalSorter(parents).static_order():
            cdf_table = np.exp(self._cpds[v].log_values).cumsum(axis=0)
            parent_codes = codes[list(parents[v])]
            row_cdfs = cdf_table[:, *parent_codes].reshape(len(cdf_table), -1)
            thresholds = rng.random(n) * row_cdfs[-1]
            codes[v] = (thresholds >= row_cdfs[:-1]).sum(axis=0)
        return write_codes(codes, create_empty_table(n), self.labels)

    def log_prob(self, reader: TableReader, executor: ParallelExecutor) -> np.ndarray:
        """Return the log-likelihood of each row's observed values.

        It is NaN for an incomplete row if the treewidth is too large for exact inference.
        """
        codes = np.array([reader.read_state_codes(v) for v in range(len(self.labels))])
        log_terms = [log_values[*codes[list(scope)]] for scope, log_values in self._cpds.values()]
        is_incomplete = (codes < 0).any(axis=0)
        log_likelihoods = np.where(is_incomplete, np.nan, np.sum(log_terms, axis=0))
        if is_incomplete.any() and self._junction_tree is not None:
            cardinalities = self.labels.cardinalities
            cpds = list(self._cpds.values())
            cliques = find_elimination_cliques(cardinalities, (cpd.scope for cpd in cpds))
            log_likelihoods[is_incomplete] = compute_marginal_log_likelihoods(
                cardinalities, cpds, cliques, codes[:, is_incomplete]
            )
        return log_likelihoods

    @cached_property
    def _junction_tree(self) -> JunctionTree | None:
        """The junction tree, or None for a Bayesian network whose treewidth is too large.

        Such a network can still be marginalized on a subset that has few ancestors.
        """
        try:
            return build_junction_tree(self.labels.cardinalities, self.factors)
        except TooWide:
            if self.is_directed:
                return None
            raise

    @cached_property
    def _cpds(self) -> dict[int, Factor]:
        """The CPD of each variable index, from variable elimination for a Markov network."""
        cpds = self.factors
        if not self.is_directed:
            cardinalities = self.labels.cardinalities
            scopes = (factor.scope for factor in self.factors)
            cliques = find_elimination_cliques(cardinalities, scopes)
            cpds = compute_conditional_tables(cardinalities, self.factors, cliques)
        return {cpd.scope[0]: cpd for cpd in cpds}

    def _triangulate(self, scopes: Sequence[Family]) -> tuple[list[tuple[int, ...]], float]:
        """Return cliques that cover the factors and ``scopes``, and the size of all their tables.

        If the tables exceed the size limit, there are no cliques and the size is infinite.
        """
        cardinalities = self.labels.cardinalities
        all_scopes = [*(factor.scope for factor in self.factors), *scopes]
        try:
            cliques = find_elimination_cliques(cardinalities, all_scopes)
            table_sizes = Scopes.from_scopes(cliques).compute_table_sizes(np.array(cardinalities))
            entry_count = int(table_sizes.sum())
            validate_table_size(entry_count)
        except TooWide:
            return [], math.inf
        return cliques, entry_count

    def _build_ancestral_network(
        self, subset: Sequence[int]
    ) -> tuple[list[int], list[Factor], list[Any]]:
        """Return the cardinalities, CPDs and elimination cliques of ``subset`` and its ancestors.

        Variables are renumbered from 0, with ``subset`` first. The CPDs of all other variables
        sum to 1, and so do not affect the marginal.
        """
        self.get_joint_shape(subset)  # raises TooWide before any work is done
        variables = list(subset)
        local_indices = {v: index for index, v in enumerate(variables)}
        cpds = []
        for v in variables:  # a breadth-first search: the list grows during the loop
            scope, log_values = self._cpds[v]
            for u in scope:
                if u not in local_indices:
                    local_indices[u] = len(variables)
                    variables.append(u)
            cpds.append(Factor(tuple(local_indices[u] for u in scope), log_values))
        cardinalities = [self.labels.cardinalities[v] for v in variables]
        scopes = (cpd.scope for cpd in cpds)
        cliques = find_elimination_cliques(cardinalities, scopes, len(subset))
        return cardinalities, cpds, cliques


def add_unobserved_states(
    model: ParametricDistribution, reference_labels: Labels
) -> ParametricDistribution:
    """Return ``model`` extended to the states of ``reference_labels``, at probability zero.

    A model lacks such states if they did not occur in its training data.
    """
    labels = model.labels
    reference_states = dict(zip(reference_labels.variables, reference_labels.states))
    added_states = [
        find_unobserved_states(states, reference_states.get(name, ()))
        for name, states in zip(labels.variables, labels.states)
    ]
    if not any(added_states):
        return model
    factors = []
    for scope, log_values in model.build_factors():
        pad_widths = [(0, len(added_states[v])) for v in scope]
        factors.append(Factor(scope, np.pad(log_values, pad_widths, constant_values=-np.inf)))
    skeleton = model.get_skeleton() or ()
    edges = np.array([tuple(edge) for edge in skeleton], np.int64).reshape(-1, 2)
    extended_labels = Labels(labels.variables, map(operator.add, labels.states, added_states))
    is_directed = isinstance(model, NetworkDistribution) and model.is_directed
    return NetworkDistribution(extended_labels, factors, edges, is_directed)


def find_unobserved_states(states: States, reference_states: States) -> States:
    """Return the reference states that are not in ``states``, if the reference has more states."""
    if len(reference_states) <= len(states):
        return ()
    return tuple(state for state in reference_states if find_state_index(state, states) is None)
