"""The tree Ising model as a PyMC distribution."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pgm_treeising.integration.graphs import read_edge_tuples
from pgm_treeising.validation import require_extra

from ._pytensor_ops import Edges, LogPartition, SampleRows, build_forest, sample_rows

with require_extra("pymc"):
    import pymc as pm
    import pytensor.tensor as pt
    from pymc.distributions.dist_math import check_parameters
    from pymc.distributions.shape_utils import rv_size_is_none
    from pymc.pytensorf import constant_fold
    from pymc.step_methods import STEP_METHODS
    from pymc.step_methods.compound import BlockedStep, Competence
    from pytensor.compile import optdb
    from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
    from pytensor.tensor.blockwise import Blockwise
    from pytensor.tensor.random.op import RandomVariable

__all__ = ["TreeIsing"]

_MAX_KEY = np.iinfo(np.int64).max  # PyTensor draws integers as int64
_LogPartition = LogPartition  # the name in pickled graphs of version 0.2


def _read_edges(edges: np.ndarray) -> Edges:
    """Return the pairs in the ``edges`` parameter, which PyTensor may have broadcast."""
    first_batch_index = (0,) * (edges.ndim - 2)
    return tuple(map(tuple, edges[first_batch_index].tolist()))


class _TreeIsingRV(RandomVariable):
    """The random variable of `TreeIsing`. Its inputs are the edges, couplings and fields."""

    name = "tree_ising"
    signature = "(e,k),(e),(p)->(p)"
    dtype = "int64"
    _print_name = ("TreeIsing", r"\operatorname{TreeIsing}")

    @classmethod
    def rng_fn(cls, rng: Any, edges: Any, couplings: Any, fields: Any, size: Any) -> np.ndarray:
        variable_count = fields.shape[-1]
        forest = build_forest(variable_count, _read_edges(edges))
        parameter_shape = np.broadcast_shapes(couplings.shape[:-1], fields.shape[:-1])
        batch_shape = parameter_shape if size is None else tuple(size)
        batch = _flatten_batch(np, couplings, fields, parameter_shape, batch_shape)
        arguments = map(np.ascontiguousarray, batch)
        key = rng.integers(_MAX_KEY)
        rows = sample_rows(forest.parent, forest.order, forest.children, *arguments, key)
        return rows.reshape(*batch_shape, variable_count)


@node_rewriter([_TreeIsingRV])
def _expand_random_variable(fgraph: Any, node: Any) -> list[Any]:
    """Rewrite ``rng_fn`` as a graph that numba compiles without object mode.

    PyTensor would call a numba implementation of the random variable itself once per row, which
    would repeat the normalization. `SampleRows` normalizes once per parameter set.
    """
    rng, size, edges, couplings, fields = node.inputs
    variable_count = node.outputs[1].type.shape[-1]
    sample_op = SampleRows(variable_count, _read_edges(constant_fold([edges])[0]))
    parameter_shape = _get_batch_shape(None, couplings, fields)
    batch_shape = _get_batch_shape(size, couplings, fields)
    arguments = _flatten_batch(pt, couplings, fields, parameter_shape, batch_shape)
    next_rng, key = pt.random.integers(0, _MAX_KEY, rng=rng, return_next_rng=True)
    rows: Any = sample_op(*arguments, key)
    return [next_rng, rows.reshape((*batch_shape, variable_count))]


# Before canonicalization (position 1), so that PyTensor optimizes the new nodes.
optdb.register(
    "expand_tree_ising_rv",
    dfs_rewriter(_expand_random_variable),
    "numba",
    position=0.9,
    overwrite_existing=True,
)


class TreeIsing(pm.Discrete):
    """A distribution over rows x of zeros and ones, with an exact, differentiable log-probability.

    P(x) ∝ exp(Σ couplings[e] s_u s_v + Σ fields[u] s_u), where s = 2x − 1 and edge e is (u, v).

    ``pm.sample`` requires the variable to be observed, without missing values. Prior and posterior
    predictive sampling need no observations.

    Parameters
    ----------
    name : str
        The name of the variable in the PyMC model.
    *arguments
        ``edges``, ``couplings``, ``fields`` and ``p``, if they are passed by position.
    edges : sequence of (int, int)
        Constant pairs of column indices, which must form a forest.
    couplings : tensor_like of shape (..., edge_count), or scalar
        The coupling of each edge.
    fields : tensor_like of shape (..., p), or scalar, default=0.0
        The field of each column.
    p : int, optional
        The number of columns. By default it is inferred from ``observed``, ``shape``, ``dims``,
        ``fields`` or ``edges``.
    observed : array-like or tensor of shape (..., p), optional
        Rows of zeros and ones, without missing values.
    **options
        Passed to ``pymc.Distribution``, such as ``shape`` and ``dims``.

    Examples
    --------
    >>> import pymc as pm
    >>> from pgm_treeising_adapters.pymc import TreeIsing
    >>> with pm.Model() as model:
    ...     theta = pm.Normal("theta", shape=2)
    ...     x = TreeIsing("x", edges=[(0, 1), (1, 2)], couplings=theta, observed=[[0, 1, 1]])
    >>> float(model.compile_logp([x])({"theta": [0.0, 0.0]}).round(4))
    -2.0794
    """

    rv_op = _TreeIsingRV()

    def __new__(cls, name: str, *arguments: Any, observed: Any = None, **options: Any) -> Any:
        if observed is not None:
            rows = _read_observed_rows(name, observed)
            options.setdefault("p", rows.shape[-1])
        return super().__new__(cls, name, *arguments, observed=observed, **options)

    @classmethod
    def dist(
        cls, edges: Any, couplings: Any, fields: Any = 0.0, p: int | None = None, **options: Any
    ) -> Any:
        """Return an unnamed random variable, which belongs to no model.


        Parameters
        ----------
        edges, couplings, fields, p
            As in `TreeIsing`.
        **options
            Passed to ``pymc.Distribution.dist``, such as ``shape``.

        Returns
        -------
        TensorVariable

        Examples
        --------
        >>> import pymc as pm
        >>> from pgm_treeising_adapters.pymc import TreeIsing
        >>> x = TreeIsing.dist(edges=[(0, 1), (1, 2)], couplings=0.5)
        >>> pm.draw(x, draws=4, random_seed=0).shape
        (4, 3)
        """
        pairs: Any = tuple(read_edge_tuples(edges))
        for pair in pairs:
            if not all(isinstance(index, (int, np.integer)) for index in pair):
                raise ValueError(f"edges must be pairs of column indices, got {pair!r}.")
        fields = pt.as_tensor(fields).astype("float64")
        variable_count = _infer_variable_count(p, options.get("shape"), fields, pairs)
        build_forest(variable_count, pairs)  # raises for a cycle or an index out of range
        parameters = [
            pt.constant(np.array(pairs, np.int64).reshape(-1, 2)),
            _broadcast_last_axis("couplings", couplings, len(pairs)),
            _broadcast_last_axis("fields", fields, variable_count),
        ]
        return super().dist(parameters, **options)

    # PyMC calls support_point and logp as plain functions, without an instance.
    def support_point(rv: Any, size: Any, edges: Any, couplings: Any, fields: Any) -> Any:
        """Return rows of zeros, as the initial value for a sampler."""
        batch_shape = _get_batch_shape(size, couplings, fields)
        return pt.zeros((*batch_shape, fields.shape[-1]), "int64")

    def logp(value: Any, edges: Any, couplings: Any, fields: Any) -> Any:
        """Return the log-probability of each row of ``value``, or -inf unless it is binary."""
        variable_count = fields.type.shape[-1]
        pairs = _read_edges(constant_fold([edges])[0])
        u, v = np.array(pairs, np.int64).reshape(-1, 2).T
        spins = 2.0 * _broadcast_last_axis("a row", value, variable_count) - 1
        coupling_term = _contract_last_axis(spins[..., u] * spins[..., v], couplings)
        field_term = _contract_last_axis(spins, fields)
        log_partition_op: Any = Blockwise(LogPartition(variable_count, pairs))
        log_partition, *_ = log_partition_op(couplings, fields)
        is_binary = pt.eq(abs(spins), 1).all(axis=-1)
        log_probability = pt.switch(is_binary, coupling_term + field_term - log_partition, -np.inf)
        # The log-partition function is checked too, as finite parameters can overflow it.
        conditions = [pt.isfinite(values) for values in (couplings, fields, log_partition)]
        return check_parameters(log_probability, *conditions, msg="couplings and fields are finite")


class _UnsupportedStep(BlockedStep):
    """A step method that raises an error for an unobserved `TreeIsing`.

    Without it PyMC would assign Metropolis, whose chains would not mix.
    """

    name = "tree_ising_unsupported"

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(
            "pm.sample cannot sample an unobserved TreeIsing. Pass observed=, or draw it with "
            "pm.sample_prior_predictive or pm.sample_posterior_predictive."
        )

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        is_tree_ising = var.owner is not None and isinstance(var.owner.op, _TreeIsingRV)
        return Competence.IDEAL if is_tree_ising else Competence.INCOMPATIBLE


STEP_METHODS.append(_UnsupportedStep)


def _read_observed_rows(name: str, observed: Any) -> np.ndarray:
    """Return ``observed`` as a float array. Raise ValueError for a value other than 0 or 1."""
    if isinstance(observed, pt.TensorVariable):
        observed = observed.eval()
    if isinstance(observed, pd.DataFrame):
        observed = observed.astype(float)  # converts pd.NA to NaN
    rows = np.ma.filled(np.ma.asarray(observed, dtype=float), np.nan)
    invalid_values = rows[(rows != 0) & (rows != 1)]
    if len(invalid_values):
        raise ValueError(
            f"the observed values of {name!r} must be 0 or 1 and not missing, got "
            f"{invalid_values[0]}."
        )
    return rows


def _infer_variable_count(p: int | None, shape: Any, fields: Any, pairs: Edges) -> int:
    """Return the number of columns, from the first of the arguments that determines it."""
    if isinstance(shape, (tuple, list)):
        shape = shape[-1] if shape else None
    column_count = None if shape is None else int(np.ravel(pt.as_tensor(shape).eval())[-1])
    if p and column_count and p != column_count:
        raise ValueError(f"p is {p}, but the shape has {column_count} columns.")
    variable_count = p or column_count
    if not variable_count and fields.ndim:
        variable_count = fields.type.shape[-1] or fields.shape[-1].eval()
    if not variable_count:
        variable_count = 1 + max(map(max, pairs), default=0)
    return int(variable_count)


def _get_batch_shape(size: Any, couplings: Any, fields: Any) -> tuple[Any, ...]:
    """Return the shape of a draw without its last axis."""
    if rv_size_is_none(size):
        return tuple((couplings.sum(axis=-1) + fields.sum(axis=-1)).shape)
    return tuple(size)


def _flatten_batch(
    xp: Any, couplings: Any, fields: Any, parameter_shape: Any, batch_shape: Any
) -> list[Any]:
    """Return 2-D couplings and fields, and each drawn row's index into them.

    ``xp`` is the array namespace: NumPy or ``pytensor.tensor``.
    """
    set_count = math.prod(parameter_shape)
    matrices = []
    for values in (couplings, fields):
        length = values.shape[-1]
        broadcast_values = xp.broadcast_to(values, (*parameter_shape, length))
        matrices.append(broadcast_values.reshape((set_count, length)))
    set_indices = xp.arange(set_count, dtype="int64").reshape(parameter_shape)
    return [*matrices, xp.broadcast_to(set_indices, batch_shape).ravel()]


def _broadcast_last_axis(name: str, values: Any, length: int) -> Any:
    """Return ``values`` as a float tensor whose last axis has ``length``. A scalar is repeated."""
    values = pt.as_tensor(values).astype("float64")
    if not values.ndim:
        return pt.full((length,), values)
    static_length = values.type.shape[-1]
    if static_length not in (None, length):
        raise ValueError(f"{name} must have {length} entries, not {static_length}.")
    batch_shape = [None] * (values.ndim - 1)
    return pt.specify_shape(values, (*batch_shape, length))


def _contract_last_axis(rows: Any, parameters: Any) -> Any:
    """Return ``(rows * parameters).sum(-1)``, as a matrix product if there is one parameter set."""
    if all(parameters.type.broadcastable[:-1]):
        batch_axes = tuple(range(parameters.ndim - 1))
        return pt.dot(rows, parameters.squeeze(batch_axes))
    return (rows * parameters).sum(axis=-1)
