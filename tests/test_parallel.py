import io
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pgm_treeising import parallel
from pgm_treeising.parallel import ParallelExecutor, use_single_blas_thread


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("stream_type", "delay_seconds", "show_progress", "expects_bar"),
    [
        (FakeTerminal, 0, True, True),
        (FakeTerminal, 0, False, False),
        (FakeTerminal, 60, True, False),
        (io.StringIO, 0, True, False),
    ],
)
def test_map_shows_progress_bar_only_if_enabled_on_terminal_after_delay(
    monkeypatch, stream_type, delay_seconds, show_progress, expects_bar
):
    stream = stream_type()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.delitem(parallel.sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", delay_seconds)
    executor = ParallelExecutor(n_jobs=2, show_progress=show_progress)
    actual = list(executor.map(abs, range(-9, 0)))
    assert actual == list(range(9, 0, -1))
    assert ("/9" in stream.getvalue()) == expects_bar


def test_run_with_slow_first_task_shows_no_progress_bar(monkeypatch):
    stream = FakeTerminal()
    durations = [0.0]
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(parallel.time, "monotonic", lambda: sum(durations))
    ParallelExecutor(n_jobs=1).run(durations.append, [30.0, 0.1, 0.1, 0.1])
    assert not stream.getvalue()


def test_run_on_keyboard_interrupt_cancels_remaining_tasks_and_joins_threads():
    started_tasks = []
    initial_thread_count = threading.active_count()

    def run_task(task):
        started_tasks.append(task)
        if task == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ParallelExecutor(n_jobs=2).run(run_task, range(1000))
    assert len(started_tasks) < 10
    assert threading.active_count() <= initial_thread_count


def test_use_single_blas_thread_with_overlapping_contexts_restores_limit_after_last_exit():
    with use_single_blas_thread():  # loads every BLAS library
        pass
    with threadpool_limits(2, "blas"):
        first_context = use_single_blas_thread()
        second_context = use_single_blas_thread()
        first_context.__enter__()
        second_context.__enter__()
        first_context.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second_context.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


def test_split_rows_with_narrow_numpy_n_jobs_equals_that_with_int():
    expected = ParallelExecutor(2).split_rows(100_000, 300)
    assert ParallelExecutor(np.uint8(2)).split_rows(100_000, 300) == expected
