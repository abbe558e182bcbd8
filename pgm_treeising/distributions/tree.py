"""The distribution of a tree or forest over binary variables."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..core import CooccurrenceCounts
from ..core.bit_planes import LOWEST_BIT, BitPlanes, create_missing_rows, enumerate_assignments
from ..core.distance.moment_providers import MomentProvider, build_tree_moments
from ..core.distance.moments import compute_pair_moments
from ..core.inference import paths, sampling, tree_queries
from ..core.inference.completion import draw_from_tree
from ..core.inference.schedule import (
    MessageSchedule,
    build_schedule,
    build_schedules,
    unstack_schedules,
)
from ..core.network.factors import Factor, convert_tree_to_factors
from ..core.tree import Tree, compute_log_marginals, normalize_potentials, permute_tree
from ..labels import Alignment, Labels
from ..parallel import ParallelExecutor
from .protocol import Distribution
from .tractable import TractableDistribution


class TreeDistribution(TractableDistribution):
    """A `core.tree.Tree` with labels. The base classes document the inherited methods."""

    def __init__(self, labels: Labels, tree: Tree) -> None:
        self.labels = labels
        self.tree = tree

    @property
    def log_weights(self) -> np.ndarray:
        return np.zeros(1)

    @cached_property
    def schedules(self) -> MessageSchedule:
        forest, log_table = self.tree
        return build_schedules(forest.parent[None], forest.order[None], log_table[None])

    @cached_property
    def schedule(self) -> MessageSchedule:
        """The message schedule without the component axis of `schedules`."""
        (schedule,) = unstack_schedules(self.schedules)
        return schedule

    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        shape = self.get_joint_shape(subset)
        subtree, subtree_indices = paths.marginalize_with_ancestors(
            self.tree, np.array(subset, np.int64)
        )
        assignments = enumerate_assignments(len(subtree_indices), len(subset))
        log_joint = tree_queries.compute_log_likelihoods(build_schedule(subtree), assignments)
        return log_joint.reshape(shape)

    def permute_labels(self, alignment: Alignment) -> TreeDistribution:
        tree = permute_tree(self.tree, alignment.source_indices, alignment.is_flipped)
        return TreeDistribution(alignment.labels, tree)

    def replace_labels(self, labels: Labels) -> TreeDistribution:
        return TreeDistribution(labels, self.tree)

    def compute_log_pair_joints(self, pairs: np.ndarray) -> np.ndarray:
        return paths.compute_log_pair_joints(self.tree, pairs)

    def compute_pair_moments(self, executor: ParallelExecutor) -> CooccurrenceCounts:
        return compute_pair_moments(self.build_moment_provider(), len(self.labels))

    def build_moment_provider(self) -> MomentProvider:
        return build_tree_moments(self.tree)

    def build_factors(self) -> list[Factor]:
        return convert_tree_to_factors(self.tree)

    def get_skeleton(self) -> set[frozenset[int]]:
        return set(map(frozenset, self.tree.forest.edges.tolist()))

    def compute_log_likelihoods(self, bits: BitPlanes) -> np.ndarray:
        return tree_queries.compute_log_likelihoods(self.schedule, bits)

    def write_posteriors(self, bits: BitPlanes, out: np.ndarray, start: int) -> np.ndarray:
        return tree_queries.compute_posteriors(self.schedule, bits, out, start)

    def find_modes(self, bits: BitPlanes) -> tuple[np.ndarray, np.ndarray]:
        return tree_queries.find_modes(self.schedules, self.log_weights, bits)

    def draw_completions(
        self, bits: BitPlanes, key: np.uint64, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return draw_from_tree(self.schedules, bits, key, start)

    def create_sampler(self, rng: np.random.Generator) -> Callable[[slice], np.ndarray]:
        return sampling.create_sampler(self.tree, rng)

    def compute_marginals(self) -> np.ndarray:
        return np.exp(compute_log_marginals(self.tree))

    def condition(self, log_likelihood: np.ndarray) -> TreeDistribution:
        forest, log_table = self.tree
        posterior, _ = normalize_potentials(forest, log_table, log_likelihood)
        return TreeDistribution(self.labels, posterior)

    def build_query_factors(self, query_indices: np.ndarray) -> list[Factor]:
        subtree, _ = paths.marginalize_with_ancestors(self.tree, query_indices)
        return convert_tree_to_factors(subtree)

    def find_mode(self, query_indices: np.ndarray, observed_indices: np.ndarray) -> np.ndarray:
        query_count = len(query_indices)
        if query_count + len(observed_indices) == len(self.labels):
            return self._find_joint_mode()[query_indices]
        pruned_tree = paths.remove_incident_edges(self.tree, observed_indices)
        induced_tree, induced_indices = paths.build_induced_tree(pruned_tree, query_indices)
        marginal = TreeDistribution(self.labels.select_variables(induced_indices), induced_tree)
        if len(induced_indices) > query_count:  # max-product cannot sum out the branch points
            return marginal.enumerate_mode(np.arange(query_count))
        return marginal._find_joint_mode()

    def _find_joint_mode(self) -> np.ndarray:
        """Return the state index of every variable in the most probable assignment."""
        all_missing_row = create_missing_rows(len(self.labels), 1)
        positive_plane, _ = self.find_modes(all_missing_row)
        return (positive_plane[:, 0] & LOWEST_BIT).astype(np.int64)


def get_tree_pair(p: Distribution, q: Distribution) -> tuple[Tree, Tree] | None:
    """Return the trees of ``p`` and ``q``, or None unless both are single trees."""
    if isinstance(p, TreeDistribution) and isinstance(q, TreeDistribution):
        return p.tree, q.tree
    return None
