"""A failure in any parallel task raises an exception instead of returning a partial result."""

import itertools

import numpy as np
import pytest

import pgm_treeising as pt
from examples import build_random_model, mask_values
from pgm_treeising import parallel

MODEL = build_random_model(150, np.random.default_rng(0))
OTHER_MODEL = MODEL.at_temperature(2)
ROWS = MODEL.sample(30_000, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.01, np.random.default_rng(0))
MAX_TASKS_PER_MAP = 4  # enough for a first, a middle and a last task

FUNCTIONS = {
    "log_prob": lambda **options: MODEL.log_prob(INCOMPLETE_ROWS, **options),
    "posteriors": lambda **options: MODEL.posteriors(INCOMPLETE_ROWS, **options),
    "impute": lambda **options: MODEL.impute(INCOMPLETE_ROWS, **options),
    "sample": lambda **options: MODEL.sample(30_000, **options),
    "chow_liu": lambda **options: pt.chow_liu(ROWS, **options),
    "EM": lambda **options: pt.moment_match(INCOMPLETE_ROWS, MODEL, **options),
    "local_tv": lambda **options: pt.local_tv(MODEL, OTHER_MODEL, 4, max_work=1e12, **options),
    "local_tv_bounds": lambda **options: pt.local_tv_bounds(MODEL, OTHER_MODEL, 6, **options),
    "certify": lambda **options: pt.certify(MODEL, ROWS, **options),
    "identity_test": lambda **options: pt.identity_test(ROWS, MODEL, simulations=5, **options),
}
ORIGINAL_MAP = parallel.ParallelExecutor.map


def inject_failure(monkeypatch, failing_index, error):
    """Make the task with `failing_index` raise `error`, and return the counter of tasks."""
    task_counter = itertools.count()

    def map_with_failure(executor, function, items, total=None):
        def run_task(indexed_item):
            task_index, item = indexed_item
            if task_index == failing_index:
                raise error
            return function(item)

        first_items = itertools.islice(items, MAX_TASKS_PER_MAP)
        indexed_items = [(next(task_counter), item) for item in first_items]
        return ORIGINAL_MAP(executor, run_task, indexed_items)

    monkeypatch.setattr(parallel.ParallelExecutor, "map", map_with_failure)
    return task_counter


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_public_function_with_failing_task_propagates_exception(monkeypatch, function, n_jobs):
    monkeypatch.setattr(parallel, "MAX_BLOCK_SIZE", 150 * 10_048)  # splits ROWS into three blocks
    task_counter = inject_failure(monkeypatch, failing_index=None, error=None)
    function(n_jobs=n_jobs)
    task_count = next(task_counter)
    assert task_count >= 3

    for failing_index in (0, task_count // 2, task_count - 1):
        for error in (StopIteration(), MemoryError(), GeneratorExit()):
            inject_failure(monkeypatch, failing_index, error)
            with pytest.raises(BaseException) as exception_info:  # noqa: PT011
                function(n_jobs=n_jobs)
            assert error in (exception_info.value, exception_info.value.__cause__)
