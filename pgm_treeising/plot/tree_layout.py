"""The positions of the nodes of a forest, and the paths of its edges. All lengths are in points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..core.forest import Forest, build_spanning_forest
from .tidy_tree import compute_depths, compute_tidy_offsets

_TARGET_SIZE = np.array([470, 500])  # the text width of a page, and its height less a caption
_NODE_GAP = 5  # between the nodes of a layer
_MIN_LAYER_GAP = 20  # enough to see an edge's width and dashes
_LAYER_GAP_PER_OFFSET = 0.35  # a wider fan of edges needs a longer gap to stay separate
_TREE_GAP = 16  # between trees, and between the bands of a folded tree
_MIN_BAND_LAYER_COUNT = 8  # a shallower tree is easier to read unfolded, even if it is smaller
_MAX_BAND_TRIAL_COUNT = 16  # each trial takes a pass over the tree
_MAX_FOLD_EDGE_COUNT = 3  # more edges are hard to follow around one fold
_CONTROL_RATIO = 0.3  # a Bézier control point's distance, as a fraction of the edge's length
_CURVE_POINT_COUNT = 40
_DETOUR_OFFSETS = np.arange(0, 200, 8)  # the distances of control points from a detour's chord
_DETOUR_POINT_COUNT = 100  # at which a detour is tested for collisions


class Layout(NamedTuple):
    """A drawing of a forest, with y increasing downward."""

    centers: np.ndarray  #: (p, 2)
    paths: np.ndarray  #: (edge_count, point_count, 2)
    bounds: np.ndarray  #: (2, 2), the minimum and maximum corners


def compute_layout(forest: Forest, sizes: np.ndarray) -> Layout:
    """Lay out nodes of the given (width, height) so that no nodes or edges overlap.

    The trees are packed in rows, largest first. The paths are in the order of `forest.edges`.
    """
    forest = _select_roots(forest)
    components = np.split(forest.order, np.flatnonzero(forest.parent[forest.order] < 0)[1:])
    components.sort(key=len, reverse=True)
    ranks = np.argsort(forest.order)
    layouts = []
    for nodes in components:
        parent = ranks[forest.parent[nodes]] - ranks[nodes[0]]
        parent[0] = 0
        layouts.append(max(_generate_layouts(parent, sizes[nodes]), key=_compute_target_scale))
    shifts = _pack_rows(np.array([layout.bounds for layout in layouts]))
    centers = np.concatenate([layout.centers + shift for layout, shift in zip(layouts, shifts)])
    paths = np.concatenate([layout.paths + shift for layout, shift in zip(layouts, shifts)])
    rows = np.argsort(np.concatenate(components))
    return _build_layout(centers[rows], paths[rows][forest.children], sizes)


def route_edges(
    layout: Layout, layout_edges: np.ndarray, edges: np.ndarray, sizes: np.ndarray
) -> Layout:
    """Return `layout`, which was computed for `layout_edges`, with the paths of `edges`."""
    known_paths = dict(zip(map(frozenset, layout_edges.tolist()), layout.paths))
    paths = np.empty((len(edges), *layout.paths.shape[1:]))
    locator = KDTree(layout.centers / sizes.mean(axis=0))
    for index, edge in enumerate(edges.tolist()):
        path = known_paths.get(frozenset(edge))
        paths[index] = _find_detour(edge, layout.centers, sizes, locator) if path is None else path
    return _build_layout(layout.centers, paths, sizes)


def _select_roots(forest: Forest) -> Forest:
    """Root each chain at an end, and every other tree at the middle of its longest path."""
    node_count = len(forest.parent)
    deepest_first = np.argsort(-compute_depths(forest), kind="stable")
    from_end = build_spanning_forest(node_count, forest.edges, deepest_first)
    depths = compute_depths(from_end)
    roots = []
    for nodes in np.split(from_end.order, np.flatnonzero(depths[from_end.order] == 0)[1:]):
        root = nodes[depths[nodes].argmax()]
        is_chain = depths[root] == len(nodes) - 1
        for _ in range(0 if is_chain else depths[root] // 2):
            root = from_end.parent[root]
        roots.append(root)
    return build_spanning_forest(node_count, forest.edges, np.array(roots))


def _generate_layouts(parent: np.ndarray, sizes: np.ndarray) -> Iterator[Layout]:
    """Yield the layouts of one tree, simplest first.

    The nodes are numbered in preorder, and the root is its own parent. Each node has the path from
    its parent. The layers run downward or to the right, on one side of the root or on both, in one
    band or folded into several.
    """
    nodes = np.arange(len(parent))
    depths = compute_depths(Forest(nodes[:0], np.where(nodes > 0, parent, -1), nodes))
    middle = min(nodes[depths == 1], key=lambda node: abs(node - len(nodes) / 2), default=1)
    arrangements = []
    for split in (1, middle):  # the nodes from 1 to `split` are on the far side of the root
        layers = np.where(nodes < split, -depths, depths)
        for axes in ([0, 1], [1, 0]):
            breadths = sizes[:, axes[0]] + _NODE_GAP
            offsets = compute_tidy_offsets(parent, nodes[:split], breadths)
            offsets += compute_tidy_offsets(parent, np.append(0, nodes[split:]), breadths)
            arrangements.append((layers - layers.min(), offsets, axes))
    band_counts = np.geomspace(1, np.sqrt(2 * depths.max() + 1), _MAX_BAND_TRIAL_COUNT)
    for band_count in np.unique(band_counts.astype(int)):
        for layers, offsets, axes in arrangements:
            if band_count > max(1, (layers.max() + 1) // _MIN_BAND_LAYER_COUNT):
                continue
            bands = np.arange(layers.max() + 1) * band_count // (layers.max() + 1)
            node_bands = bands[layers]
            fold_indices = np.maximum(node_bands, node_bands[parent])[
                node_bands != node_bands[parent]
            ]
            if np.bincount(fold_indices).max(initial=0) <= _MAX_FOLD_EDGE_COUNT:
                centers, paths = _position_layers(parent, layers, offsets, bands, sizes[:, axes])
                yield _build_layout(centers[:, axes], paths[..., axes], sizes)


def _position_layers(
    parent: np.ndarray,
    layers: np.ndarray,
    offsets: np.ndarray,
    bands: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the node centers and edge paths of horizontal layers, with `bands` side by side.

    `bands` is the band index of each layer. Every second band is rotated by 180°, so that the
    edges between two bands are nested U-turns.
    """
    directions = 1 - 2 * (bands % 2)
    radii = np.zeros(len(bands))
    np.maximum.at(radii, layers, sizes[:, 1] / 2)
    gaps = np.full(len(bands), float(_MIN_LAYER_GAP))  # before each layer
    fan_gaps = _LAYER_GAP_PER_OFFSET * abs(offsets - offsets[parent])
    np.maximum.at(gaps, np.maximum(layers, layers[parent]), fan_gaps)
    gaps[np.diff(bands, prepend=0) > 0] = 0
    layer_y = np.cumsum(directions * (gaps + 2 * radii)) - directions * radii

    x = directions[layers] * offsets
    band_start = 0
    for band in np.unique(bands):
        is_member = bands[layers] == band
        x[is_member] += band_start - (x - sizes[:, 0] / 2)[is_member].min()
        band_start = (x + sizes[:, 0] / 2)[is_member].max() + _TREE_GAP
    centers = np.column_stack([x, layer_y[layers]])

    # An edge is straight until it leaves the layer, so that it clears the larger nodes there.
    end_nodes = np.column_stack([parent, np.arange(len(parent))])
    end_layers = layers[end_nodes]
    signs = directions[end_layers] * np.sign(end_layers[:, ::-1] - end_layers)
    tangents = signs[..., None] * [0, 1]
    ports = centers[end_nodes] + tangents * radii[end_layers, None]
    x_distances, y_distances = abs(ports[:, 1] - ports[:, 0]).T
    is_turn = signs[:, 0] == signs[:, 1]
    control_distances = _CONTROL_RATIO * np.where(is_turn, x_distances, y_distances)
    controls = ports + tangents * control_distances[:, None, None]
    curves = _compute_curves(ports, controls)
    return centers, np.concatenate([centers[parent, None], curves, centers[:, None]], axis=1)


def _compute_curves(
    ends: np.ndarray, controls: np.ndarray, point_count: int = _CURVE_POINT_COUNT
) -> np.ndarray:
    """Return cubic Bézier curves, from `ends` and `controls` of shape (curve_count, 2, 2)."""
    t = np.linspace(0, 1, point_count)[:, None]
    weights = np.hstack([1 - t, t])
    return weights**3 @ ends + (3 * t * (1 - t) * weights) @ controls


def _find_detour(
    edge: list[int], centers: np.ndarray, sizes: np.ndarray, locator: KDTree
) -> np.ndarray:
    """Return the flattest visible arc between the nodes of `edge` that best avoids the others.

    `locator` holds the centers in units of the mean node size.
    """
    ends = centers[edge]
    chord = ends[1] - ends[0]
    normal = chord[::-1] * [1, -1] / np.linalg.norm(chord)
    offsets = np.outer(_DETOUR_OFFSETS, [1, -1]).ravel()
    controls = ends + offsets[:, None, None] * normal
    arcs = _compute_curves(ends, controls, _DETOUR_POINT_COUNT)
    _, nearest = locator.query(arcs / sizes.mean(axis=0), p=np.inf)
    is_hidden = (abs(arcs - centers[nearest]) < (sizes[nearest] + _NODE_GAP) / 2).all(axis=-1)
    collision_counts = (is_hidden & ~np.isin(nearest, edge)).sum(axis=1)
    step_lengths = np.linalg.norm(np.gradient(arcs, axis=1), axis=-1)
    is_too_short = (step_lengths * ~is_hidden).sum(axis=1) < _MIN_LAYER_GAP / 2
    best_index = np.lexsort([collision_counts, is_too_short])[0]
    return _compute_curves(ends, controls[best_index], _CURVE_POINT_COUNT + 2)


def _build_layout(centers: np.ndarray, paths: np.ndarray, sizes: np.ndarray) -> Layout:
    points = np.concatenate([centers - sizes / 2, centers + sizes / 2, paths.reshape(-1, 2)])
    return Layout(centers, paths, np.array([points.min(axis=0), points.max(axis=0)]))


def _compute_target_scale(layout: Layout) -> float:
    """Return the factor, at most 1, by which `layout` must shrink to fit `_TARGET_SIZE`."""
    lower, upper = layout.bounds
    return min(1, *(_TARGET_SIZE / (upper - lower)))


def _pack_rows(bounds: np.ndarray) -> np.ndarray:
    """Return the translation of each rectangle that packs them in rows, in the given order."""
    sizes = bounds[:, 1] - bounds[:, 0] + _TREE_GAP
    row_width = max(_TARGET_SIZE[0], sizes[:, 0].max(), np.sqrt(sizes.prod(axis=1).sum()))
    corners = []
    x = y = row_bottom = 0
    for width, height in sizes:
        if x + width > row_width:
            x = 0
            y = row_bottom
        corners.append((x, y))
        x += width
        row_bottom = max(row_bottom, y + height)
    return np.array(corners) - bounds[:, 0]
