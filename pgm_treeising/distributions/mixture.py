"""The distribution of a mixture of trees or forests over binary variables."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from ..core import BitPlanes, CooccurrenceCounts, Factor, Forest, Mixture, MomentProvider, Tree
from ..core.bit_planes import create_missing_rows, enumerate_assignments
from ..core.distance.moment_providers import build_mixture_moments
from ..core.distance.moments import compute_pair_moments
from ..core.inference import local_search, mixture_queries, paths
from ..core.inference.completion import draw_from_mixture
from ..core.inference.sampling import draw_key
from ..core.inference.schedule import MessageSchedule, build_schedules
from ..core.mixture import compute_marginals, condition_mixture, stack_trees
from ..core.tree import reroot_tree
from ..data import TableLike, TableReader
from ..labels import Alignment, Labels
from ..limits import MAX_ENUMERATED, validate_table_size
from ..parallel import ParallelExecutor
from .tractable import TractableDistribution
from .tree import TreeDistribution

MAX_EXACT_MODE_STATES = 2**16  # enumeration then takes a few milliseconds for each component

# A tree's cost per row includes input and output, which the components of a mixture share.
_COMPONENTS_PER_UNIT_COST = 8


class MixtureDistribution(TractableDistribution):
    """A `core.mixture.Mixture` with labels. The base classes document the inherited methods.

    ``edges`` holds each component's edges in their original order and orientation, which the
    parent arrays of ``mixture`` do not preserve.
    """

    def __init__(self, labels: Labels, mixture: Mixture, edges: Sequence[np.ndarray]) -> None:
        self.labels = labels
        self.mixture = mixture
        self.edges = edges
        self.cost = 1 + len(edges) // _COMPONENTS_PER_UNIT_COST

    @staticmethod
    def from_trees(
        labels: Labels, trees: Sequence[Tree], log_weights: np.ndarray
    ) -> MixtureDistribution:
        """Return the mixture of ``trees`` with the normalized ``log_weights``."""
        edges = [tree.forest.edges for tree in trees]
        return MixtureDistribution(labels, stack_trees(trees, log_weights), edges)

    @staticmethod
    def from_fitted_mixture(labels: Labels, mixture: Mixture) -> MixtureDistribution:
        """Return ``mixture`` with its components sorted by decreasing weight."""
        order = np.argsort(-mixture.log_weights, kind="stable")
        trees = [mixture.get_tree(index) for index in order.tolist()]
        return MixtureDistribution.from_trees(labels, trees, mixture.log_weights[order])

    @cached_property
    def components(self) -> list[TreeDistribution]:
        """The distribution of each component."""
        _, parents, orders, log_tables = self.mixture
        return [
            TreeDistribution(self.labels, Tree(Forest(edges, parent, order), log_table))
            for edges, parent, order, log_table in zip(self.edges, parents, orders, log_tables)
        ]

    @property
    def log_weights(self) -> np.ndarray:
        return self.mixture.log_weights

    @cached_property
    def schedules(self) -> MessageSchedule:
        return build_schedules(self.mixture.parent, self.mixture.order, self.mixture.log_table)

    def simplify(self) -> TractableDistribution:
        return self.components[0] if len(self.log_weights) == 1 else self

    def compute_log_joint(self, subset: Sequence[int]) -> np.ndarray:
        shape = self.get_joint_shape(subset)
        subset_indices = np.array(subset, np.int64)
        marginal = paths.marginalize_mixture_with_ancestors(self.mixture, subset_indices)
        _, variable_count = marginal.parent.shape
        assignments = enumerate_assignments(variable_count, len(subset))
        return mixture_queries.score_mixture(marginal, assignments).reshape(shape)

    def permute_labels(self, alignment: Alignment) -> MixtureDistribution:
        trees = [component.permute_labels(alignment).tree for component in self.components]
        return self.from_trees(alignment.labels, trees, self.log_weights)

    def replace_labels(self, labels: Labels) -> MixtureDistribution:
        return MixtureDistribution(labels, self.mixture, self.edges)

    def compute_log_pair_joints(self, pairs: np.ndarray) -> np.ndarray:
        log_joints = np.full((len(pairs), 2, 2), -np.inf)
        for log_weight, component in zip(self.log_weights, self.components):
            log_terms = log_weight + component.compute_log_pair_joints(pairs)
            np.logaddexp(log_joints, log_terms, out=log_joints)
        return log_joints

    def compute_pair_moments(self, executor: ParallelExecutor) -> CooccurrenceCounts:
        return compute_pair_moments(self.build_moment_provider(), len(self.labels))

    def build_moment_provider(self) -> MomentProvider:
        return build_mixture_moments(self.mixture)

    def build_factors(self) -> list[Factor]:
        advice = "This has no closed form for a mixture. local_tv accepts mixtures of any size."
        validate_table_size(2 ** len(self.labels), MAX_ENUMERATED, advice)
        return super().build_factors()

    def compute_log_likelihoods(self, bits: BitPlanes) -> np.ndarray:
        return mixture_queries.compute_log_likelihoods(self.schedules, self.log_weights, bits)

    def write_posteriors(self, bits: BitPlanes, out: np.ndarray, start: int) -> np.ndarray:
        return mixture_queries.compute_posteriors(
            self.schedules, self.log_weights, bits, out, start
        )

    def find_modes(self, bits: BitPlanes) -> tuple[np.ndarray, np.ndarray]:
        return local_search.complete_rows(self.schedules, self.log_weights, bits)

    def draw_completions(
        self, bits: BitPlanes, key: np.uint64, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return draw_from_mixture(self.schedules, self.log_weights, bits, key, start)

    def create_sampler(self, rng: np.random.Generator) -> Callable[[slice], np.ndarray]:
        key = draw_key(rng)

        def sample_block(block: slice) -> np.ndarray:
            all_missing_rows = create_missing_rows(len(self.labels), block.stop - block.start)
            positive_plane, _ = self.draw_completions(all_missing_rows, key, block.start)
            return positive_plane

        return sample_block

    def compute_marginals(self) -> np.ndarray:
        return compute_marginals(self.mixture)

    def condition(self, log_likelihood: np.ndarray) -> MixtureDistribution:
        posterior = condition_mixture(self.mixture, log_likelihood)
        return MixtureDistribution(self.labels, posterior, self.edges)

    def build_query_factors(self, query_indices: np.ndarray) -> list[Factor]:
        """Return the joint table as one factor: the union of the trees has a large treewidth."""
        scope = tuple(range(len(query_indices)))
        return [Factor(scope, self.compute_log_joint(query_indices.tolist()))]

    def find_mode(self, query_indices: np.ndarray, observed_indices: np.ndarray) -> np.ndarray:
        """Return the marginal's mode, or a local maximum above `MAX_EXACT_MODE_STATES` states."""
        query_count = len(query_indices)
        if query_count == 0:
            return np.empty(0, np.int64)
        if 2**query_count <= MAX_EXACT_MODE_STATES:
            return self.enumerate_mode(query_indices)
        component_indices = np.flatnonzero(self.log_weights > -np.inf)
        trees = [self.components[index].tree for index in component_indices]
        if query_count < len(self.labels):
            # Pruning and rerooting minimize the number of ancestors that remain to be summed out.
            pruned_trees = (paths.remove_incident_edges(tree, observed_indices) for tree in trees)
            trees = [reroot_tree(tree, query_indices) for tree in pruned_trees]
        mixture = stack_trees(trees, self.log_weights[component_indices])
        marginal = paths.marginalize_mixture_with_ancestors(mixture, query_indices)
        return local_search.find_marginal_mode(marginal, query_count)

    def compute_responsibilities(
        self, reader: TableReader, executor: ParallelExecutor
    ) -> TableLike:
        """Return a table of P(component | observed values) for each row and component."""
        write_block = partial(
            mixture_queries.compute_responsibilities, self.schedules, self.log_weights
        )
        column_labels = Labels(range(len(self.log_weights)), ())
        return self._compute_probability_table(write_block, column_labels, reader, executor)

    def build_selector_factors(self) -> list[Factor]:
        """Return factors whose product is π_c T_c(x). The selector c is the last variable.

        There is one factor for each distinct (parent, child) pair. It equals 1 for the components
        in which the child has a different parent.
        """
        log_weights, parents, _, log_tables = self.mixture
        selector_index = len(self.labels)
        factors = [Factor((selector_index,), log_weights)]
        for child in range(len(self.labels)):
            for parent in np.unique(parents[:, child]).tolist():
                has_parent = parents[:, child] == parent
                log_values = np.where(has_parent[:, None, None], log_tables[:, child], 0.0)
                factors.append(build_selector_factor(selector_index, parent, child, log_values))
        return factors


def build_selector_factor(
    selector_index: int, parent: int, child: int, log_values: np.ndarray
) -> Factor:
    """Return the factor over (selector, parent, child), or (selector, child) if ``parent`` is −1.

    ``log_values`` has shape (components, 2, 2). For a root, its two rows are equal.
    """
    if parent < 0:
        return Factor((selector_index, child), log_values[:, 0])
    return Factor((selector_index, parent, child), log_values)
