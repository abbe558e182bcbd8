"""Fitting one model to all columns of a table, which may be binary, categorical or one-hot."""

from collections.abc import Callable
from typing import Any

from ..data import TableLike, WeightArguments, open_table
from ..data.categorical_inference import find_categorical_states, read_encoded_samples
from ..formatting import format_list
from ..labels.variables import read_declared_states
from ..learn.arguments import validate_fit_options
from ..learn.sufficient_statistics import SufficientStatistics
from ..learn.tree_estimation import fit_default_tree
from ..learn.tree_mixture import fit_mixture, read_mixture_options, validate_mixture_width
from ..model import CategoricalMixture, TreeIsing, TreeMixture, wrap_tree
from ..parallel import ParallelExecutor

type DensityModel = TreeIsing | TreeMixture | CategoricalMixture


def fit_density(
    data: TableLike,
    *,
    components: int | str | None,
    has_edges: bool,
    smoothing: float | str,
    n_init: int | None,
    max_iter: int | None,
    weights: Any,
    weight_type: Any,
    states: Any,
    draw_seed: Callable[[], int],
    n_jobs: int | None,
) -> DensityModel:
    """Return the model of ``data``, which is read only once.

    ``components=None`` selects one tree for a binary table, and "auto" for any other unless
    ``smoothing`` is given. Without ``has_edges``, the variables of a component are independent.
    ``draw_seed`` is called only for a mixture. The other arguments are those of `tree_mixture`.
    """
    validate_fit_options(True, smoothing)
    executor = ParallelExecutor(n_jobs)
    table = open_table(data)
    weighting = WeightArguments(weights, weight_type)
    samples, encoder = read_encoded_samples(table, weighting, states, executor)
    if components is None:
        # An ensemble chooses its own smoothing.
        components = "auto" if encoder is not None and smoothing == "auto" else 1
    options = read_mixture_options(components, smoothing, n_init, max_iter)
    forest = None if has_edges else samples.encoding.forest
    if encoder is None and components == 1:
        statistics = SufficientStatistics.from_samples(samples, forest, executor)
        return wrap_tree(samples.labels, fit_default_tree(statistics, forest, executor, smoothing))

    validate_mixture_width(len(samples.labels))
    distribution = fit_mixture(samples, options, forest, draw_seed(), executor)
    if encoder is None:
        return TreeMixture._from_distribution(distribution)
    return CategoricalMixture._from_distribution(encoder, distribution)


def require_binary_columns(data: TableLike, states: Any, option_name: str) -> None:
    """Raise ValueError, naming ``option_name``, if a column of ``data`` is categorical.

    A dtype's unused categories are ignored, as they are by the learners of binary models.
    """
    table = open_table(data)
    declared_states = read_declared_states(states, table.columns, allow_multistate=True)
    names = [
        table.columns[index]
        for index in sorted(find_categorical_states(table, states))
        if declared_states[index] or len(table.factorize_column(index)[1]) > 2
    ]
    if names:
        raise ValueError(
            f"{option_name} requires binary columns, but these are categorical: "
            f"{format_list(names)}. Remove that option, or drop those columns."
        )
