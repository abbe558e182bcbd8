"""The layers of a tree and the order within them, by the Reingold-Tilford algorithm."""

from dataclasses import dataclass

import numpy as np

from ..core.forest import Forest


@dataclass
class _Contour:
    """The (lower, upper) extent of a subtree in each layer, deepest first, relative to `offset`."""

    extents: list[tuple[float, float]]
    offset: float = 0


def compute_depths(forest: Forest) -> np.ndarray:
    """Return each node's distance from its root."""
    depths = np.zeros(len(forest.parent), np.int64)
    for node in forest.order[forest.parent[forest.order] >= 0]:
        depths[node] = depths[forest.parent[node]] + 1
    return depths


def compute_tidy_offsets(parent: np.ndarray, order: np.ndarray, breadths: np.ndarray) -> np.ndarray:
    """Return each node's coordinate along its layer, with each parent centered on its children.

    `order` is the preorder of a root and any of its subtrees; the root and all nodes that are not
    in `order` are at 0. `breadths` is the extent of each node along its layer.
    """
    children: dict[int, list[int]] = {node: [] for node in order}
    for node in order[1:]:
        children[parent[node]].append(node)
    offsets = np.zeros(len(parent))
    contours: dict[int, _Contour] = {}
    for node in order[::-1]:
        contour = _Contour([])
        for child in children[node]:
            contour, offsets[child] = _merge_contours(contour, contours.pop(child))
        if children[node]:
            center = offsets[children[node][-1]] / 2  # the first child is at 0
            offsets[children[node]] -= center
            contour.offset -= center
        radius = breadths[node] / 2
        contour.extents.append((-radius - contour.offset, radius - contour.offset))
        contours[node] = contour
    for node in order[1:]:
        offsets[node] += offsets[parent[node]]
    return offsets


def _merge_contours(first: _Contour, second: _Contour) -> tuple[_Contour, float]:
    """Shift `second` until it just clears `first`, and return their union and the shift.

    The union reuses the deeper contour, so that the whole layout takes linear time.
    """
    shared_layers = [
        (np.add(first_extent, first.offset), np.add(second_extent, second.offset))
        for first_extent, second_extent in zip(reversed(first.extents), reversed(second.extents))
    ]
    shift = max((before[1] - after[0] for before, after in shared_layers), default=0)
    second.offset += shift
    union = max(first, second, key=lambda contour: len(contour.extents))
    for depth, (before, after) in enumerate(shared_layers, start=1):
        union.extents[-depth] = (before[0] - union.offset, after[1] + shift - union.offset)
    return union, shift
