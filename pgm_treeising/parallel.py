"""Parallel execution: thread pools, progress bars and BLAS thread limits.

Long computations are split into short tasks, between which Ctrl-C can interrupt them.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from numbers import Integral
from threading import Lock
from typing import Any

# The minimum and maximum number of elements (rows × columns) in a block of rows.
MIN_BLOCK_SIZE = 1 << 21  # a smaller block does not justify the overhead of a thread
MAX_BLOCK_SIZE = 1 << 25  # about 0.1 s of computation, and 12 MB as bit planes
PROGRESS_DELAY_SECONDS = 2.0  # the delay before a progress bar is displayed

_ROW_ALIGNMENT = 64  # blocks start on a word of the bit planes
_PENDING_TASKS_PER_THREAD = 2  # keeps the threads busy, and bounds the memory for results

_BLAS_LOCK = Lock()
_active_blas_limits: list[Any] = []  # restored last in, first out, whichever thread exits first


class ParallelExecutor:
    """The thread count and progress reporting of one public call.

    Parameters
    ----------
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores, -2 all but one, and so on.
    show_progress : bool, default=True
        Whether a long computation displays a progress bar in a terminal or notebook.
    """

    def __init__(self, n_jobs: int | None = None, show_progress: bool = True) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}.")
        n_jobs = int(n_jobs or -1)
        if n_jobs > 0:
            self.thread_count = n_jobs
        else:
            core_count = os.process_cpu_count() or 1
            self.thread_count = max(1, core_count + 1 + n_jobs)
        self._show_progress = show_progress

    def limit_threads(self, max_thread_count: int) -> ParallelExecutor:
        """Return a copy of this executor with at most ``max_thread_count`` threads."""
        return ParallelExecutor(min(self.thread_count, max_thread_count), self._show_progress)

    def limit_blas(self) -> AbstractContextManager[None]:
        """Return a context in which BLAS uses one thread if this executor does, not all cores."""
        return use_single_blas_thread() if self.thread_count == 1 else nullcontext()

    def split_rows(self, row_count: int, width: int) -> list[slice]:
        """Split rows of ``width`` elements into about one block per thread.

        The blocks depend on the thread count, so use them only where rows are independent.
        """
        elements_per_thread = row_count * width // self.thread_count
        rounding_margin = _ROW_ALIGNMENT * width
        block_size = min(max(elements_per_thread + rounding_margin, MIN_BLOCK_SIZE), MAX_BLOCK_SIZE)
        return split_row_range(row_count, width, block_size)

    def run[Task](self, function: Callable[[Task], object], tasks: Iterable[Task]) -> None:
        """Call ``function`` on each of ``tasks`` for its side effects."""
        deque(self.map(function, tasks), maxlen=0)

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task], total: int | None = None
    ) -> Iterator[Result]:
        """Yield ``function(task)`` for each of ``tasks``, in order.

        ``total`` is the number of tasks, for an iterable that has no length.
        """
        if isinstance(tasks, Sized):
            total = len(tasks)
        if self.thread_count == 1 or total == 1:
            # The built-in map would treat a StopIteration from ``function`` as the end of input.
            return self.track_progress((function(task) for task in tasks), total)
        return self.track_progress(self._map_in_threads(function, tasks), total)

    def track_progress[Result](
        self, steps: Iterable[Result], total: int | None = None
    ) -> Iterator[Result]:
        """Yield from ``steps``, with a progress bar after ``PROGRESS_DELAY_SECONDS``."""
        remaining_steps = iter(steps)
        for completed_count, step in enumerate(remaining_steps, start=1):
            yield step
            if completed_count == 1:  # the first step may include compilation, so it is not timed
                display_time = time.monotonic() + PROGRESS_DELAY_SECONDS
            elif (
                self._show_progress
                and completed_count != total
                and time.monotonic() >= display_time
                and is_interactive()
            ):
                from tqdm import tqdm

                self._show_progress = False  # prevents a second bar from a nested loop
                yield from tqdm(remaining_steps, total=total, initial=completed_count, leave=False)
                self._show_progress = True

    def _map_in_threads[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        # One pool per call, because the threads of a persistent pool do not survive a fork.
        pool = ThreadPoolExecutor(self.thread_count)
        pending: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                pending.append(pool.submit(function, task))
                if len(pending) > _PENDING_TASKS_PER_THREAD * self.thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def split_row_range(row_count: int, width: int, block_size: int) -> list[slice]:
    """Split rows of ``width`` elements into word-aligned blocks of about ``block_size``."""
    words_per_block = max(1, block_size // (_ROW_ALIGNMENT * max(width, 1)))
    rows_per_block = words_per_block * _ROW_ALIGNMENT
    starts = range(0, row_count, rows_per_block)
    return [slice(start, min(start + rows_per_block, row_count)) for start in starts]


def is_interactive() -> bool:
    """Return whether the process runs in a notebook or writes its errors to a terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def use_single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, for ``n_jobs=1`` or for products too small to gain from more."""
    controller = _get_threadpool_controller()
    with _BLAS_LOCK:
        _active_blas_limits.append(controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _active_blas_limits.pop().restore_original_limits()


@cache
def _get_threadpool_controller() -> Any:
    """Return threadpoolctl's controller, cached because its library search takes milliseconds."""
    import_module("scipy.linalg")  # loads SciPy's separate BLAS, so that the controller finds it
    return import_module("threadpoolctl").ThreadpoolController()
