"""The argument types of every kernel that Python code or an adapter calls.

A kernel that only other kernels call is compiled with them, and is not listed. Arrays are
C-contiguous, and a read-only array has the type of a writable one. The test suite fails if a test
reaches a signature that is missing here.
"""

from itertools import combinations_with_replacement
from typing import Any

from numba import from_dtype, types

from ..core import bit_planes, forest, mixture, tree
from ..core.counting import all_pairs, cooccurrence, packing, text_codes
from ..core.distance import (
    bounds,
    divergence,
    joints,
    junction_joints,
    moment_providers,
    moment_search,
    moments,
    table_search,
)
from ..core.estimation import m_step, pair_errors, spanning_tree
from ..core.inference import (
    completion,
    e_step,
    mixture_queries,
    partition,
    paths,
    sampling,
    schedule,
    tree_queries,
)
from ..core.jit import kernel
from ..core.network import factors, junction_tree, marginals, triangulation


def _describe_tuple(tuple_class: type, *member_types: Any) -> Any:
    return types.BaseTuple.from_types(member_types, tuple_class)


def _describe_array(dtype: Any, dimension_count: int) -> Any:
    return types.Array(dtype, dimension_count, "C")


BOOL = types.boolean
INT = types.int64
WORD = types.uint64
FLOAT = types.float64
BOOL_1D, BOOL_2D = (_describe_array(BOOL, count) for count in (1, 2))
INT_1D, INT_2D = (_describe_array(INT, count) for count in (1, 2))
WORD_1D, WORD_2D, WORD_3D = (_describe_array(WORD, count) for count in (1, 2, 3))
FLOAT_1D, FLOAT_2D, FLOAT_3D, FLOAT_4D = (_describe_array(FLOAT, count) for count in (1, 2, 3, 4))
INT8_1D, INT8_2D = (_describe_array(types.int8, count) for count in (1, 2))
INT32_1D, INT32_2D = (_describe_array(types.int32, count) for count in (1, 2))
UINT32_1D, UINT32_2D, UINT32_3D = (_describe_array(types.uint32, count) for count in (1, 2, 3))
FLOAT32_2D = _describe_array(types.float32, 2)

UNSIGNED_DTYPES = (types.uint8, types.uint16, types.uint32, types.uint64)
DENSE_DTYPES = [from_dtype(dtype) for dtype in packing._DENSE_DTYPES]
SPARSE_DTYPES = [from_dtype(dtype) for dtype in packing._SPARSE_DTYPES]

# fmt: off
BIT_PLANES = _describe_tuple(bit_planes.BitPlanes, WORD_3D, INT)
MIXTURE = _describe_tuple(mixture.Mixture, FLOAT_1D, INT_2D, INT_2D, FLOAT_4D)
SCHEDULE = _describe_tuple(
    schedule.MessageSchedule, INT_1D, INT_1D, FLOAT_3D, FLOAT_3D, FLOAT_3D, UINT32_2D, BOOL_1D, INT
)
SCHEDULES = _describe_tuple(
    schedule.MessageSchedule, INT_2D, INT_2D, FLOAT_4D, FLOAT_4D, FLOAT_4D, UINT32_3D, BOOL_2D, INT
)
SCOPES = _describe_tuple(triangulation.Scopes, INT_1D, INT_1D)
JUNCTION_TREE = _describe_tuple(
    junction_tree.JunctionTree,
    INT_1D, INT_1D, INT_1D, INT_1D, FLOAT_1D, INT_1D, INT_1D, UINT32_1D, INT_1D,
)
ONE_HOT_BITS = _describe_tuple(joints.OneHotBits, WORD_2D, INT_1D, INT_1D)
RADII = _describe_tuple(table_search.ConfidenceRadii, FLOAT, FLOAT, FLOAT)
CONSTRAINTS = _describe_tuple(spanning_tree.ConstraintIndex, INT_1D, INT_1D, BOOL_1D)
PAIR_PRIOR = _describe_tuple(m_step._PairPrior, FLOAT_2D, FLOAT32_2D, FLOAT_2D, FLOAT)
TREE_MOMENTS = _describe_tuple(
    moment_providers.TreeMoments, INT_1D, INT_1D, FLOAT_3D, FLOAT_2D, INT
)
MIXTURE_MOMENTS = _describe_tuple(
    moment_providers.MixtureMoments, FLOAT_1D, INT_2D, INT_2D, FLOAT_4D, FLOAT_3D, INT
)
SAMPLE_MOMENTS = _describe_tuple(moment_providers.SampleMoments, WORD_2D, WORD_1D, FLOAT, WORD_1D)

MODEL_MOMENTS = (TREE_MOMENTS, MIXTURE_MOMENTS)
# In the order of `get_moment_providers`.
MOMENT_PAIRS = list(
    combinations_with_replacement((TREE_MOMENTS, SAMPLE_MOMENTS, MIXTURE_MOMENTS), 2)
)
# The first two arguments of the dense packing kernels, and their array of states.
DENSE_INPUTS = [
    (_describe_tuple(tuple, _describe_array(dtype, 1), INT, INT), INT_1D, _describe_array(dtype, 2))
    for dtype in DENSE_DTYPES
]

SIGNATURES: dict[Any, list[tuple[Any, ...]]] = {
    kernel.allocate_aligned_buffer: [(INT, INT)],

    forest._compute_diameter: [(INT_1D, INT_1D, INT_1D)],
    forest._search_depth_first: [(INT_1D, INT_1D, INT_1D, INT_1D, BOOL_1D, INT_1D)],
    tree.normalize_in_place: [(INT_1D, INT_1D, FLOAT_3D, FLOAT_2D, BOOL)],
    tree._convert_joints_to_conditionals: [(INT_1D, FLOAT_3D)],
    tree.propagate_marginals: [(INT_1D, INT_1D, FLOAT_3D, FLOAT_2D)],
    mixture._propagate_component_marginals: [(MIXTURE, FLOAT_3D)],
    mixture._condition_components: [(MIXTURE, FLOAT_2D, FLOAT_1D)],
    bit_planes._reduce_observed_masks: [(WORD_3D, WORD_1D, WORD_1D)],
    bit_planes._transpose_by_tiles: [(WORD_2D, WORD_2D)],
    bit_planes.expand_bits: [
        (WORD_2D, _describe_array(dtype, 2), _describe_array(dtype, 2), INT, INT)
        for dtype in UNSIGNED_DTYPES
    ],

    all_pairs.count_band: [(WORD_2D, INT, INT, INT32_2D)],
    all_pairs._count_weighted_band: [(WORD_2D, FLOAT_2D, INT, INT, FLOAT_2D)],
    cooccurrence._count_unweighted_pairs: [(WORD_2D, WORD_2D, INT_2D, FLOAT_1D)],
    cooccurrence._count_weighted_pairs: [(WORD_2D, WORD_2D, INT_2D, FLOAT_2D, FLOAT_1D)],
    packing.pack_codes: [(INT8_2D, INT_1D, WORD_3D, INT, INT)],
    packing.clear_missing: [(INT8_2D, WORD_3D, INT, INT)],
    packing._pack_column_major: [(*inputs, WORD_2D, WORD_3D, INT) for inputs in DENSE_INPUTS],
    packing._pack_row_major: [(*inputs, WORD_2D, WORD_1D, WORD_3D, INT) for inputs in DENSE_INPUTS],
    packing._pack_csr: [
        (INT_1D, INT32_1D, _describe_array(dtype, 1), INT_1D, _describe_array(dtype, 2), WORD_2D,
         WORD_3D, INT)
        for dtype in SPARSE_DTYPES
    ],
    text_codes.compute_text_keys: [
        (offsets, types.Array(WORD, 1, "A"), INT, INT8_1D, WORD_1D)
        for offsets in (INT32_1D, INT_1D)
    ],
    text_codes.compute_view_keys: [(WORD_1D, INT, INT8_1D, WORD_1D)],
    text_codes.factorize_keys: [(WORD_1D, INT8_1D, INT_1D)],

    completion._sort_rows: [(INT_1D, INT_1D, INT_1D)],
    completion._fill_completions: [
        (SCHEDULES, WORD_3D, INT_1D, INT_1D, WORD, WORD_2D, FLOAT_2D, FLOAT_3D)
    ],
    e_step._accumulate_family_counts: [
        (SCHEDULE, WORD_3D, FLOAT_2D, FLOAT_3D, FLOAT_2D, FLOAT_3D)
    ],
    e_step._add_covariances: [(SCHEDULE, WORD_3D, FLOAT_2D, FLOAT_2D, FLOAT_3D)],
    mixture_queries._fill_responsibilities: [
        (SCHEDULES, FLOAT_1D, BIT_PLANES, BOOL_1D, WORD_1D, FLOAT_2D, FLOAT_2D, INT_1D, WORD, INT)
    ],
    mixture_queries._fill_posteriors: [
        (SCHEDULES, FLOAT_1D, WORD_3D, INT, FLOAT_2D, INT, FLOAT_2D, FLOAT_3D, flip_odds)
        for flip_odds in (types.none, FLOAT_2D)
    ],
    partition.compute_log_partition_and_moments: [(INT_1D, INT_1D, INT_1D, FLOAT_1D, FLOAT_1D)],
    paths._contract_paths: [(INT_1D, BOOL_1D, INT_1D, INT_1D, FLOAT_3D)],
    paths._contract_components: [(MIXTURE, INT_1D, MIXTURE)],
    paths._build_jump_pointers: [(INT_1D, INT_1D, FLOAT_3D, INT_1D, INT_1D, FLOAT_3D)],
    paths._fill_pair_joints: [
        (INT_1D, FLOAT_3D, INT_1D, INT_1D, FLOAT_3D, FLOAT_2D, INT_2D, FLOAT_3D)
    ],
    sampling.sample_rows: [(INT_1D, INT_1D, INT_1D, FLOAT_2D, FLOAT_2D, INT_1D, INT)],
    sampling._draw_plane: [(INT_1D, INT_1D, WORD_2D, WORD_2D, WORD, WORD_2D, INT)],
    schedule._fill_schedules: [(INT_2D, INT_2D, FLOAT_4D, FLOAT_4D, FLOAT_4D, UINT32_3D, BOOL_2D)],
    tree_queries._score_complete_words: [(SCHEDULE, WORD_3D, INT_1D, FLOAT_2D)],
    tree_queries._score_incomplete_words: [(SCHEDULE, WORD_3D, INT_1D, FLOAT_2D)],
    tree_queries._fill_posteriors: [(SCHEDULE, WORD_3D, INT, FLOAT_2D, INT, FLOAT_2D, FLOAT_3D)],
    tree_queries._run_max_product: [(SCHEDULES, FLOAT_1D, WORD_3D, WORD_2D, FLOAT_2D, FLOAT_2D)],

    factors.project_indices: [(INT_1D, INT_1D, INT_1D, UINT32_1D)],
    factors._eliminate_variables: [(INT_1D, INT_1D, SCOPES, INT_1D, SCOPES, FLOAT_1D, FLOAT_1D)],
    junction_tree._fill_links: [(INT_1D, SCOPES, INT_1D, INT_1D, UINT32_1D)],
    junction_tree._propagate_subtree_ends: [(INT_1D, INT_1D)],
    marginals._project_cliques: [
        (INT_1D, INT_1D, SCOPES, INT_1D, FLOAT_1D, SCOPES, UINT32_1D, FLOAT_1D, FLOAT_1D)
    ],
    triangulation._triangulate: [(FLOAT_1D, SCOPES, INT, WORD_2D, INT_1D, SCOPES)],

    bounds._solve_tree_knapsack: [
        (INT_1D, INT_1D, FLOAT_3D, FLOAT_3D, FLOAT_2D, INT_1D, FLOAT_3D, FLOAT_3D, INT)
    ],
    bounds._find_max_squared_hellinger: [(TREE_MOMENTS, TREE_MOMENTS, INT, INT)],
    divergence._collect_affinity: [(INT_1D, INT_1D, FLOAT_2D, FLOAT_3D, FLOAT_2D)],
    joints.count_joints: [(ONE_HOT_BITS, INT_2D, INT, FLOAT_4D)],
    joints.fill_binary_joints: [(model, INT, INT_2D, INT, FLOAT_4D) for model in MODEL_MOMENTS],
    junction_joints.fill_junction_joints: [(JUNCTION_TREE, INT_2D, INT, FLOAT_2D, FLOAT_4D)],
    moment_search._accumulate_extension_distances: [
        (*pair, INT_1D, INT, FLOAT_1D) for pair in MOMENT_PAIRS
    ],
    moment_search._search_chunks: [
        (*pair, INT, INT, INT_2D, FLOAT_1D, INT_1D) for pair in MOMENT_PAIRS
    ],
    moments._fill_all_moments: [(model, FLOAT_1D, FLOAT_2D) for model in MODEL_MOMENTS],
    table_search._compare_tables: [(FLOAT_4D, FLOAT_4D, INT_1D, RADII, FLOAT_1D, FLOAT_1D, INT_1D)],

    m_step._fill_within_correlations: [(INT32_2D, FLOAT_2D, FLOAT_1D, FLOAT32_2D)],
    m_step._fit_trees: [
        (WORD_2D, INT_1D, FLOAT_1D, FLOAT_2D, PAIR_PRIOR, BOOL, CONSTRAINTS, INT_2D, FLOAT_2D,
         FLOAT_2D)
    ],
    pair_errors.sum_error_powers: [(INT_1D, FLOAT_1D, FLOAT_1D, FLOAT_2D, INT, FLOAT_1D)],
    pair_errors.compute_edge_terms: [(INT_2D, FLOAT_1D, FLOAT_1D, FLOAT_2D)],
    pair_errors.find_best_bridge: [
        (INT_1D, INT_1D, FLOAT_1D, INT, FLOAT_1D, FLOAT_1D, FLOAT_2D, FLOAT)
    ],
    spanning_tree._run_prim_on_counts: [
        (FLOAT, FLOAT_1D, joint_counts, FLOAT, BOOL, FLOAT, CONSTRAINTS, INT_1D)
        for joint_counts in (INT32_2D, FLOAT_2D)
    ],
    spanning_tree._run_prim_on_weights: [(FLOAT_2D, CONSTRAINTS, INT_1D)],
}
# fmt: on
