"""Conversion of a forest's (p, 2, 2) tables of (parent, child) counts to a model."""

import numpy as np

from ..core import Forest
from ..core.tree import Tree, build_tree_from_joints, compute_log


def symmetrize_tables(forest: Forest, counts: np.ndarray, fields: bool) -> np.ndarray:
    """Return ``counts`` averaged over the model's symmetries.

    A root's counts are split evenly over the states of a dummy parent, so that it needs no special
    case. Without ``fields``, a row and its negation are equally probable, so the two are averaged.
    """
    is_root = (forest.parent < 0)[:, None, None]
    tables = np.where(is_root, (counts + counts[:, ::-1]) / 2, counts)
    return tables if fields else (tables + tables[:, ::-1, ::-1]) / 2


def build_tree_from_tables(forest: Forest, tables: np.ndarray) -> Tree:
    """Return the model whose edge marginals are proportional to ``tables``."""
    scaled_tables = tables / tables.max()  # keeps the logarithms small
    return build_tree_from_joints(forest, compute_log(scaled_tables))
