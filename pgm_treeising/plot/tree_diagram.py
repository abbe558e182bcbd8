"""A diagram of a tree model."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..core.tree import compute_log_family_joints
from ..data import open_table
from ..distributions import TreeDistribution
from ..distributions.dispatch import ModelLike, read_tree_model
from ..labels import Labels
from ..labels.edges import index_edges
from ..labels.variables import require_same_variables
from ..model.queries import condition, read_evidence
from .sizing import create_axes, measure_artist
from .style import measure_texts
from .tree_drawing import draw_edges, draw_labels, draw_nodes
from .tree_layout import Layout, compute_layout, route_edges
from .tree_legend import LegendColumns, build_edge_columns, build_node_columns, draw_legend

_MAX_LABEL_COUNT = 150  # more labels are illegible on a page

# These lengths are in points.
_NODE_PADDING = np.array([10, 4])  # added to the width and height of a label
_UNLABELED_NODE_SIZE = 10.0
_MARGIN = 8  # around the diagram
_MAX_DIAGRAM_SIZE = 1200  # a larger diagram is scaled down, which bounds the image's memory
_LEGEND_COLUMN_WIDTH = 120
_LEGEND_HEIGHT = 98

_MIN_EDGE_SCALE = 0.3  # thinner edges vanish in print
_MAX_LEGEND_HEIGHT_FRACTION = 0.3  # of the caller's axes


def tree(
    model: ModelLike,
    *,
    evidence: Any = None,
    posteriors: Any = None,
    like: ModelLike = None,
    support: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree model in a layered layout, without edge crossings or overlapping labels.

    An edge's color and line style show the sign of its Pearson correlation, and its width shows
    the magnitude. The legend explains every encoding in use. The edges are undirected: the root
    and the orientation are chosen to fit a page, and a long chain is folded.

    Parameters
    ----------
    model : ModelLike
        A `TreeIsing`, or a binary pgmpy network that is a tree.
    evidence : dict, optional
        {variable: state}. Each node is colored by the posterior probability of its positive state,
        and the observed nodes have a double border.
    posteriors : dict or one-row table, optional
        {variable: probability}. Colors the nodes directly, as an alternative to `evidence`.
    like : ModelLike, optional
        A tree model on the same variables, whose node positions are used.
    support : pandas.DataFrame, optional
        The output of `edge_support`. An edge's opacity increases with its support.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The diagram and its text shrink to fit them. By default a new figure
        of the required size is created.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, plot
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}, states=("no", "yes"))
    >>> plot.tree(model, evidence={"wet": "yes"})
    <Axes: >
    """
    distribution = read_tree_model(model)
    labels = distribution.labels
    probabilities = _compute_node_probabilities(distribution, evidence, posteriors)
    observed_indices = list(read_evidence(labels, evidence))
    correlations = _compute_edge_correlations(distribution)
    supports = _read_edge_supports(distribution, support)
    names = [str(name) for name in labels.variables] if len(labels) <= _MAX_LABEL_COUNT else []
    if names:
        sizes = measure_texts(names) + _NODE_PADDING
    else:
        sizes = np.full((len(labels), 2), _UNLABELED_NODE_SIZE)
    layout = _compute_model_layout(distribution, like, sizes)

    def build_legend_columns(scale: float) -> LegendColumns:
        columns = build_edge_columns(correlations, support is not None, scale)
        if probabilities is not None:
            title = _format_probability_title(labels, bool(observed_indices))
            columns |= build_node_columns(title, bool(observed_indices))
        return columns

    ax, scale, legend_size = _prepare_axes(ax, layout, len(build_legend_columns(1)))
    edge_scale = max(scale, _MIN_EDGE_SCALE)
    draw_edges(ax, layout.paths, correlations, supports, edge_scale)
    draw_nodes(ax, layout.centers, sizes, probabilities, observed_indices, scale)
    draw_labels(ax, names, layout.centers, probabilities)
    if columns := build_legend_columns(edge_scale):
        anchor = (layout.bounds[:, 0].mean(), layout.bounds[1, 1] + _MARGIN)
        draw_legend(ax, columns, legend_size).set_bbox_to_anchor(anchor, ax.transData)
    return ax


def _compute_model_layout(model: TreeDistribution, like: ModelLike, sizes: np.ndarray) -> Layout:
    """Return the layout of `model`, with the node positions of `like` if it is not None."""
    layout_model = model if like is None else read_tree_model(like)
    layout_names = layout_model.labels.variables
    require_same_variables(model.labels.variables, layout_names, "the two models")
    indices = model.labels.get_indices(list(layout_names))
    forest = layout_model.tree.forest
    layout = compute_layout(forest, sizes[indices])
    layout = layout._replace(centers=layout.centers[np.argsort(indices)])
    return route_edges(layout, indices[forest.edges], model.tree.forest.edges, sizes)


def _prepare_axes(
    ax: Axes | None, layout: Layout, column_count: int
) -> tuple[Axes, float, np.ndarray]:
    """Set the limits of `ax`, or of new axes, so that they hold `layout` above a legend.

    Return the axes, the scale of the diagram in points per data unit, and the legend's size.
    """
    diagram_size = layout.bounds[1] - layout.bounds[0] + 2 * _MARGIN
    legend_height: float = _LEGEND_HEIGHT if column_count else 0
    if ax is None:
        width, height = diagram_size * min(1, _MAX_DIAGRAM_SIZE / diagram_size.max())
        axes_size = (max(width, column_count * _LEGEND_COLUMN_WIDTH), height + legend_height)
        ax = create_axes(np.add(axes_size, _MARGIN))
        width, height = axes_size
    else:
        width, height = measure_artist(ax)
        legend_height = min(legend_height, _MAX_LEGEND_HEIGHT_FRACTION * height)
    scale = min(1, *(np.array([width, height - legend_height]) / diagram_size))
    x, y = layout.bounds.mean(axis=0) + np.array([0, legend_height / scale / 2])
    x_radius = width / scale / 2
    y_radius = height / scale / 2
    ax.set(xlim=(x - x_radius, x + x_radius), ylim=(y + y_radius, y - y_radius), aspect="equal")
    ax.set_axis_off()
    return ax, scale, np.array([width, legend_height])


def _format_probability_title(labels: Labels, has_evidence: bool) -> str:
    """Return the legend title of the node colors, which names the positive state if shared."""
    positive_states = {str(states[1]) for states in labels.states}
    event = f"state {positive_states.pop()}" if len(positive_states) == 1 else "positive state"
    return f"P({event} | evidence)" if has_evidence else f"P({event})"


def _compute_node_probabilities(
    model: TreeDistribution, evidence: Any, posteriors: Any
) -> np.ndarray | None:
    """Return each variable's probability of the positive state, or None for uncolored nodes."""
    if evidence is not None and posteriors is not None:
        raise ValueError("pass either evidence or posteriors, not both.")
    if evidence is not None:
        return condition(model, evidence).compute_marginals()[:, 1]
    if posteriors is not None:
        return _read_posteriors(posteriors, model.labels.variables)
    return None


def _read_posteriors(posteriors: Any, names: tuple[Hashable, ...]) -> np.ndarray:
    """Validate a single row of probabilities, and return it in the order of `names`."""
    table = open_table(posteriors)
    if table.row_count != 1:
        raise ValueError(f"posteriors must be one row, not {table.row_count:,}.")
    values: dict[int, Any] = {
        variable_index: table.get_column(column_index)[0]
        for column_index, variable_index in enumerate(table.match_columns(names, partial=True))
    }
    probabilities = np.empty(len(names))
    for index, name in enumerate(names):
        value = values.get(index)
        if not (isinstance(value, Real) and 0 <= values[index] <= 1):
            raise ValueError(f"posteriors must give {name!r} a probability, not {value}.")
        probabilities[index] = values[index]
    return probabilities


def _read_edge_supports(model: TreeDistribution, support: pd.DataFrame | None) -> np.ndarray:
    """Return each edge's bootstrap support, or 1 if `support` is None."""
    edges = model.tree.forest.edges
    if support is None:
        return np.ones(len(edges))
    if not {"u", "v", "support"} <= set(getattr(support, "columns", ())):
        raise ValueError(
            "support must be the DataFrame that edge_support returns, with the columns 'u', 'v' "
            "and 'support'."
        )
    listed_edges = index_edges(list(zip(support["u"], support["v"])), model.labels).tolist()
    support_by_edge = dict(zip(map(frozenset, listed_edges), support["support"]))
    return np.array([support_by_edge.get(frozenset(edge), 0.0) for edge in edges.tolist()])


def _compute_edge_correlations(model: TreeDistribution) -> np.ndarray:
    """Return each edge's Pearson correlation, or 0 if one of its variables is constant."""
    joints = np.exp(compute_log_family_joints(model.tree))[model.tree.forest.children]
    variance_products = joints.sum(axis=1).prod(axis=1) * joints.sum(axis=2).prod(axis=1)
    scales = np.sqrt(variance_products)
    covariances = np.linalg.det(joints)
    return covariances / np.where(scales > 0, scales, np.inf)
