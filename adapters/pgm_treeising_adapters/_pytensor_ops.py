"""PyTensor operations on one forest, each with a numba implementation that PyTensor can cache."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np

from pgm_treeising.integration.kernels import (
    SOURCE_CHECKSUM,
    Edges,
    build_forest,
    compute_log_partition_and_moments,
    sample_rows,
)
from pgm_treeising.validation import require_extra

with require_extra("pymc"):
    import pytensor.tensor as pt
    from pytensor.gradient import DisconnectedType, grad_not_implemented
    from pytensor.graph import Apply, Op
    from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

__all__ = ["Edges", "LogPartition", "SampleRows", "build_forest", "sample_rows"]

# PyTensor caches machine code that includes the kernels, so a source change must change the key.
_SOURCE_CHECKSUMS = (SOURCE_CHECKSUM, sha256(Path(__file__).read_bytes()).hexdigest())


class ForestOp(Op):
    """An operation that is specialized to a constant forest."""

    __props__ = ("p", "edges")

    def __init__(self, p: int, edges: Edges) -> None:
        self.p = p
        self.edges = edges
        forest = build_forest(p, edges)
        self.arrays = (forest.parent, forest.order, forest.children)

    def __str__(self) -> str:
        return f"TreeIsing{type(self).__name__}"

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        results = self.build_function()(*inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results]):
            output[0] = result

    def build_function(self) -> Callable[..., Any]:
        """Return the implementation, as a function that numba can compile.

        It passes copies to its kernel. Compiled code treats a constant or strided array as a
        separate type, for which the kernel would be compiled again.
        """
        raise NotImplementedError


@register_funcify_and_cache_key(ForestOp)
def _compile_forest_op(op: ForestOp, **_: Any) -> tuple[Any, str]:
    # The forest's arrays are compiled in as constants, so they are part of the key.
    key_fields = (str(op), op.p, op.edges, _SOURCE_CHECKSUMS)
    cache_key = sha256(repr(key_fields).encode()).hexdigest()
    return numba.njit(op.build_function()), cache_key


class LogPartition(ForestOp):
    """(couplings, fields) → ln Z and its two gradients, the edge moments and the means."""

    gufunc_signature = "(e),(p)->(),(e),(p)"

    def make_node(self, *parameters: Any) -> Any:
        inputs = [pt.as_tensor(parameter).astype("float64") for parameter in parameters]
        return Apply(self, inputs, [pt.dscalar(), *(parameter.type() for parameter in inputs)])

    def build_function(self) -> Callable[..., Any]:
        parent, order, children = self.arrays

        def compute_log_partition(couplings: np.ndarray, fields: np.ndarray) -> Any:
            log_partition, moments, means = compute_log_partition_and_moments(
                parent.copy(), order.copy(), children.copy(), couplings.copy(), fields.copy()
            )
            return np.array(log_partition), moments, means

        return compute_log_partition

    def infer_shape(self, *arguments: Any) -> Any:
        return [(), *arguments[-1]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> Any:
        if not all(isinstance(grad.type, DisconnectedType) for grad in output_grads[1:]):
            return [
                grad_not_implemented(self, index, parameter, "second derivatives")
                for index, parameter in enumerate(inputs)
            ]
        return [output_grads[0] * gradient for gradient in outputs[1:]]


class SampleRows(ForestOp):
    """(couplings, fields, parameter_indices, key) → rows of 0 and 1. See `sample_rows`."""

    def make_node(self, *arguments: Any) -> Any:
        inputs = [pt.as_tensor(argument) for argument in arguments]
        return Apply(self, inputs, [pt.tensor(dtype="int64", shape=(None, self.p))])

    def build_function(self) -> Callable[..., Any]:
        parent, order, children = self.arrays

        def sample_forest_rows(
            couplings: np.ndarray, fields: np.ndarray, parameter_indices: np.ndarray, key: Any
        ) -> np.ndarray:
            return sample_rows(
                parent.copy(),
                order.copy(),
                children.copy(),
                couplings.copy(),
                fields.copy(),
                parameter_indices.copy(),
                key.item(),
            )

        return sample_forest_rows
