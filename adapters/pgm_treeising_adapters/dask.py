"""Learning and prediction on Dask DataFrames that are too large for one machine."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, Self

import pandas as pd

from pgm_treeising import TreeIsing, TreeMixture
from pgm_treeising.integration.graphs import Edge
from pgm_treeising.integration.partitions import (
    WORKER_OPTIONS,
    Partition,
    PartitionedTable,
    WeightType,
    fit_chow_liu,
    fit_moment_match,
    fit_tree_mixture,
)
from pgm_treeising.validation import require_extra

with require_extra("dask"):
    import dask
    import dask.dataframe as dd
    from dask.delayed import Delayed

__all__ = ["chow_liu", "log_prob", "moment_match", "posteriors", "tree_mixture"]

_FAN_IN = 4  # results per task of a reduction, which bounds a worker's memory
_MISALIGNED_WEIGHTS_MESSAGE = (
    "weights and data are not partitioned into the same rows. Store the weights as a column of "
    'data and pass its name, as in weights="w".'
)


def moment_match(
    data: dd.DataFrame,
    tree: Any,
    *,
    fields: bool = True,
    smoothing: float | str = "auto",
    weights: Hashable | dd.Series | None = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    show_progress: bool = True,
) -> TreeIsing:
    """Fit the parameters of a given tree to a Dask DataFrame.

    Parameters
    ----------
    data : dask.dataframe.DataFrame
        Binary columns, which may have missing values. The rows stay on the workers.
    tree, fields, smoothing, weight_type, states, show_progress
        As in `pgm_treeising.moment_match`.
    weights : hashable or dask.dataframe.Series, optional
        The name of a column of ``data``, or a Series that is partitioned into the same rows.

    Returns
    -------
    TreeIsing

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.dask import moment_match
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> data = dd.from_pandas(model.sample(1000, seed=0), npartitions=4)
    >>> moment_match(data, model.edges)
    <TreeIsing with 3 variables and 2 edges>
    """
    return fit_moment_match(
        _read_table(data, weights),
        tree,
        fields=fields,
        smoothing=smoothing,
        weight_type=weight_type,
        states=states,
        show_progress=show_progress,
    )


def chow_liu(
    data: dd.DataFrame,
    *,
    fields: bool = True,
    smoothing: float | str = "auto",
    weights: Hashable | dd.Series | None = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
    penalty: str | None = None,
    show_progress: bool = True,
) -> TreeIsing:
    """Learn a tree and its parameters from a Dask DataFrame.

    Parameters
    ----------
    data : dask.dataframe.DataFrame
        Binary columns, which may have missing values. The rows stay on the workers.
    fields, smoothing, weight_type, states, required, forbidden, penalty, show_progress
        As in `pgm_treeising.chow_liu`.
    weights : hashable or dask.dataframe.Series, optional
        The name of a column of ``data``, or a Series that is partitioned into the same rows.

    Returns
    -------
    TreeIsing

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.dask import chow_liu
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> chow_liu(dd.from_pandas(model.sample(1000, seed=0), npartitions=4)).edges
    (('rain', 'wet'), ('wet', 'slip'))
    """
    return fit_chow_liu(
        _read_table(data, weights),
        fields=fields,
        smoothing=smoothing,
        weight_type=weight_type,
        states=states,
        required=required,
        forbidden=forbidden,
        penalty=penalty,
        show_progress=show_progress,
    )


def tree_mixture(
    data: dd.DataFrame,
    *,
    components: int | str = "auto",
    tree: Any = None,
    smoothing: float | str = "auto",
    n_init: int | None = None,
    max_iter: int | None = None,
    weights: Hashable | dd.Series | None = None,
    weight_type: WeightType | None = None,
    states: Any = None,
    seed: Any = None,
    show_progress: bool = True,
) -> TreeMixture:
    """Learn a mixture of trees from a Dask DataFrame.

    Parameters
    ----------
    data : dask.dataframe.DataFrame
        Binary columns, which may have missing values. The workers send all rows to this process,
        packed into two bits per value.
    components, tree, smoothing, n_init, max_iter, weight_type, states, seed, show_progress
        As in `pgm_treeising.tree_mixture`.
    weights : hashable or dask.dataframe.Series, optional
        The name of a column of ``data``, or a Series that is partitioned into the same rows.

    Returns
    -------
    TreeMixture

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.dask import tree_mixture
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5})
    >>> data = dd.from_pandas(model.sample(1000, seed=0), npartitions=4)
    >>> tree_mixture(data, components=2, seed=0)
    <TreeMixture of 2 trees over 3 variables>
    """
    return fit_tree_mixture(
        _read_table(data, weights),
        components=components,
        tree=tree,
        smoothing=smoothing,
        n_init=n_init,
        max_iter=max_iter,
        weight_type=weight_type,
        states=states,
        seed=seed,
        show_progress=show_progress,
    )


def posteriors(model: TreeIsing | TreeMixture, data: dd.DataFrame) -> dd.DataFrame:
    """Apply ``model.posteriors`` to each partition, lazily.

    Parameters
    ----------
    model : TreeIsing or TreeMixture
        The model to query.
    data : dask.dataframe.DataFrame
        The evidence. Column names are validated immediately, and values on computation.

    Returns
    -------
    dask.dataframe.DataFrame
        The probability of each variable's positive state, given each row's observed values.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.dask import posteriors
    >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
    >>> data = dd.from_pandas(pd.DataFrame({"wet": ["yes", None]}))
    >>> posteriors(model, data)["rain"].compute().round(3).tolist()
    [0.731, 0.269]
    """
    return _map_partitions(model.posteriors, data)


def log_prob(model: TreeIsing | TreeMixture, data: dd.DataFrame) -> dd.Series:
    """Apply ``model.log_prob`` to each partition, lazily.

    Parameters
    ----------
    model : TreeIsing or TreeMixture
        The model to query.
    data : dask.dataframe.DataFrame
        The rows to score. Column names are validated immediately, and values on computation.

    Returns
    -------
    dask.dataframe.Series
        The log-probability of each row's observed values.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.dask import log_prob
    >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
    >>> data = dd.from_pandas(pd.DataFrame({"wet": ["yes", "no"]}))
    >>> log_prob(model, data).compute().round(3).tolist()
    [-1.127, -0.392]
    """
    return _map_partitions(model.log_prob, data)


class _DelayedCollection:
    """The `DistributedCollection` of the learners, as one Dask task for each item."""

    def __init__(self, tasks: Iterable[Delayed]) -> None:
        self._tasks = list(tasks)

    def map(self, function: Callable[[Any], Any]) -> Self:
        delayed_function = dask.delayed(function)
        return type(self)(delayed_function(task) for task in self._tasks)

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Use a tree reduction, so that no worker holds more than a few items."""
        combine_group = dask.delayed(partial(reduce, combine))
        tasks = self._tasks
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [combine_group(tasks[start : start + _FAN_IN]) for start in starts]
        return tasks[0].compute()

    def persist(self) -> Self:
        return type(self)(dask.persist(*self._tasks))

    def collect(self) -> Sequence[Any]:
        return dask.compute(*self._tasks)


def _map_partitions(method: Callable[..., Any], data: dd.DataFrame) -> Any:
    """Apply a model's ``method`` lazily. Its result on an empty partition gives the metadata."""
    _require_dask_dataframe(data)
    function = partial(method, **WORKER_OPTIONS)
    return data.map_partitions(function, meta=function(dd.utils.make_meta(data)))


def _require_dask_dataframe(data: Any) -> None:
    if not isinstance(data, dd.DataFrame):
        raise TypeError(f"data must be a Dask DataFrame, got {type(data).__name__}.")


def _read_table(data: dd.DataFrame, weights: Any) -> PartitionedTable:
    """Pair each partition with its weights. Dask's ``assign`` would shuffle a repeated index."""
    _require_dask_dataframe(data)
    if isinstance(weights, dd.Series):
        return PartitionedTable(data.columns, _DelayedCollection(_zip_weight_series(data, weights)))
    tasks = _split_weight_column(data, weights)
    columns = data.columns if weights is None else data.columns.drop([weights])
    return PartitionedTable(columns, _DelayedCollection(tasks))


def _split_weight_column(data: dd.DataFrame, column: Hashable | None) -> list[Delayed]:
    """Return a task for each `Partition`, with the weights in ``column`` unless that is None."""
    if not isinstance(column, Hashable):
        raise TypeError(
            f"weights must be a column name or a Dask Series, got {type(column).__name__}."
        )
    if column is not None and column not in data.columns:
        raise ValueError(f"weights must name a column, but data has no column {column!r}.")
    return [dask.delayed(_split_partition)(rows, column) for rows in data.to_delayed()]


def _zip_weight_series(data: dd.DataFrame, weights: dd.Series) -> list[Delayed]:
    """Return a task for each `Partition`, with the matching partition of ``weights``."""
    if data.known_divisions and weights.known_divisions and data.divisions != weights.divisions:
        weights = weights.repartition(divisions=data.divisions, force=True)
    # Optimization may merge the small partitions of a single column, but not those of the table.
    row_tasks = data.to_delayed(optimize_graph=False)
    weight_tasks = weights.to_delayed(optimize_graph=False)
    if len(row_tasks) != len(weight_tasks):
        raise ValueError(_MISALIGNED_WEIGHTS_MESSAGE)
    return list(map(dask.delayed(_build_partition), row_tasks, weight_tasks))


def _split_partition(rows: pd.DataFrame, weight_column: Hashable | None) -> Partition:
    if weight_column is None:
        return Partition(rows, weights=None)
    return Partition(rows.drop(columns=[weight_column]), weights=rows[weight_column])


def _build_partition(rows: pd.DataFrame, weights: pd.Series) -> Partition:
    if not rows.index.equals(weights.index):
        raise ValueError(_MISALIGNED_WEIGHTS_MESSAGE)
    return Partition(rows, weights)
