"""Decorators that compile a function with numba and cache the machine code on disk."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import overload, register_jitable

from ...parallel import is_interactive
from .cache import KernelCache

IS_JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
FLOAT_BYTES = 8
FLOATS_PER_CACHE_LINE = 8  # a cache line has 64 bytes

_DEFAULT_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_COMPILATION_NOTICE = (
    "pgm_treeising: compiling kernels for first use. "
    "`python -m pgm_treeising.precompile` compiles all of them in advance."
)


class Dispatcher(CPUDispatcher):
    """numba's dispatcher, changed so that it compiles fewer signatures, and each in less time."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._registered_type_codes: set[tuple[int, ...]] = set()
        super().__init__(function, targetoptions=options)
        with suppress(RuntimeError):  # the function has no source file, so it cannot be cached
            self._cache = KernelCache(function)

    def find_cache_entry(self, signature: Any) -> Path | None:
        """Return the file with the machine code of ``signature``, or None if there is none."""
        return self._cache.find_entry(signature, self.targetctx)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Drop literal types, so that a callee is not compiled again for each constant argument."""
        argument_types = tuple(map(numba.types.unliteral, args))
        keyword_types = {name: numba.types.unliteral(value) for name, value in dict(kws).items()}
        return super().get_call_template(argument_types, keyword_types)

    def compile(self, sig: Any) -> Any:
        """Compile with garbage collection deferred until the end."""
        if not gc.isenabled():
            return super().compile(sig)
        gc.disable()
        try:
            return super().compile(sig)
        finally:
            gc.enable()

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Return the code for a call from Python. Read-only arrays share that of writable ones.

        A kernel writes only to arrays that the package has allocated for it.
        """
        argument_types: Any = tuple(map(numba.typeof, arguments))
        entry_point = self.compile(tuple(map(_drop_read_only, argument_types)))
        self._insert([argument_type._code for argument_type in argument_types], entry_point, False)
        return entry_point

    def _insert(self, type_codes: list[int], entry_point: Any, is_object_mode: bool) -> None:
        """Register ``entry_point`` at most once, because a duplicate would be ambiguous."""
        with global_compiler_lock:
            if tuple(type_codes) not in self._registered_type_codes:
                super()._insert(type_codes, entry_point, is_object_mode)  # type: ignore[misc]
                self._registered_type_codes.add(tuple(type_codes))


def _drop_read_only(value_type: Any) -> Any:
    """Return ``value_type`` with each of its arrays marked as writable."""
    if isinstance(value_type, numba.types.Array):
        return value_type.copy(readonly=False)
    if isinstance(value_type, numba.types.BaseTuple):
        member_types = list(map(_drop_read_only, value_type))  # type: ignore[call-overload]
        tuple_class = getattr(value_type, "instance_class", tuple)
        return numba.types.BaseTuple.from_types(member_types, tuple_class)
    return value_type


class _CompilationListener(event.Listener):
    """Prints one line when a terminal or notebook first has to wait for a kernel to compile."""

    _has_printed = False

    def on_start(self, compilation: Any) -> None:
        is_kernel = isinstance(compilation.data["dispatcher"], Dispatcher)
        if is_kernel and not self._has_printed and is_interactive():
            self._has_printed = True
            print(_COMPILATION_NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def _create_decorator(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that compiles a function lazily with these numba target options."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not IS_JIT_ENABLED:
            # Compiled code does not warn of overflow or division by zero, so neither does this.
            return np.errstate(all="ignore")(function)
        return Dispatcher(function, _DEFAULT_OPTIONS | options)

    return decorate


kernel = _create_decorator()
"""Compile on the first call, cache on disk, and release the GIL."""

summing_kernel = _create_decorator(fastmath={"reassoc", "contract"})
"""Compile a kernel whose sums may be reassociated, so that they are vectorized."""

subroutine = _create_decorator(no_cpython_wrapper=True)
"""Compile a function that only kernels can call, which takes less time than `kernel`."""

inlined = _create_decorator(forceinline=True, no_cpython_wrapper=True)
"""Compile a subroutine that is inlined into its callers, for use in inner loops."""

fused = _create_decorator(forceinline=True, no_cpython_wrapper=True, fastmath={"contract"})
"""Compile an inlined subroutine that may use fused multiply-add instructions."""

vectorized = register_jitable(error_model="numpy")
"""Run array expressions in NumPy, and compile them only as part of a kernel that calls them."""


def register_overload(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a decorator that registers a compiled implementation of ``function``.

    The decorated function receives the argument types, and returns the implementation for them.
    """
    return overload(function, jit_options={"error_model": "numpy"}, strict=False)


@kernel
def allocate_aligned_buffer(row_count: int, width: int) -> np.ndarray:
    """Return a (row_count, width) array of zeros that starts on a cache line.

    Without the alignment, each vector load would span two cache lines.
    """
    element_count = row_count * width
    buffer = np.zeros(element_count + FLOATS_PER_CACHE_LINE)
    address = np.int64(buffer.ctypes.data)
    offset = -(address // FLOAT_BYTES) % FLOATS_PER_CACHE_LINE
    return buffer[offset : offset + element_count].reshape(row_count, width)
