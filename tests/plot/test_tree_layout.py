from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from pgm_treeising.core.forest import build_forest_from_parents
from pgm_treeising.plot.tree_layout import compute_layout

PARENT_SELECTORS = {
    "chain": lambda node, rng: node - 1,
    "star": lambda node, rng: 0,
    "caterpillar": lambda node, rng: (node - 1) // 2 * 2,
    "deep": lambda node, rng: max(0, node - rng.integers(1, 4)),
    "random": lambda node, rng: rng.integers(node),
    "forest": lambda node, rng: max(-1, rng.integers(-node, node)),
    "isolated": lambda node, rng: -1,
}


@pytest.mark.parametrize("node_count", [1, 2, 20, 100])
@pytest.mark.parametrize("shape", PARENT_SELECTORS)
def test_compute_layout_with_unequal_nodes_has_no_overlaps_or_crossings(shape, node_count):
    rng = np.random.default_rng(0)
    parents = [-1, *(PARENT_SELECTORS[shape](node, rng) for node in range(1, node_count))]
    forest = build_forest_from_parents(np.array(parents))
    sizes = rng.uniform([15, 13], [140, 25], (node_count, 2))
    layout = compute_layout(forest, sizes)
    boxes = [Bbox([xy - size / 2, xy + size / 2]) for xy, size in zip(layout.centers, sizes)]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    paths = {frozenset(edge): Path(path) for edge, path in zip(forest.edges.tolist(), layout.paths)}
    for edge, path in paths.items():
        assert {node for node, box in enumerate(boxes) if path.intersects_bbox(box, False)} == edge
    extents = {
        edge: Bbox([path.vertices.min(0), path.vertices.max(0)]) for edge, path in paths.items()
    }
    for first, second in combinations(paths, 2):
        # `intersects_path` has false positives on disjoint collinear paths.
        if not first & second and extents[first].overlaps(extents[second]):
            assert not paths[first].intersects_path(paths[second], filled=False)
