"""Thread safety, fork safety and interruption of the public functions."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pgm_treeising as pt
from examples import build_random_model, mask_values, run_python
from pgm_treeising import chow_liu, local_tv

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_queries_on_new_model_shared_by_threads_match_serial_results():
    def run_queries(model):
        return (
            model.posteriors(rows).to_numpy().tobytes(),
            model.sample(40_000, seed=0).to_numpy().tobytes(),
            model.query([0, 1], {2: 1}).values.tobytes(),
            local_tv(model, chow_liu(rows[:500]), 3),
        )

    shared_model = build_random_model(60, np.random.default_rng(0))
    serial_model = build_random_model(60, np.random.default_rng(0))
    rows = mask_values(serial_model.sample(40_000, seed=1), 0.3, np.random.default_rng(1))
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(run_queries, [shared_model] * 8))
    expected = run_queries(serial_model)
    assert actual == [expected] * 8


@posix_only
def test_threaded_queries_in_workers_forked_after_threading_match_parent():
    output = run_python("""
        import multiprocessing, warnings
        from pgm_treeising import TreeIsing

        def score_sample(seed):
            return model.log_prob(model.sample(100_000, seed=seed, n_jobs=2), n_jobs=2).sum()

        warnings.filterwarnings("ignore", ".*fork")  # BLAS has persistent threads
        model = TreeIsing({(j, j + 1): 0.5 for j in range(99)})
        expected = list(map(score_sample, range(2)))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(score_sample, range(2)) == expected)
    """)
    assert output == "True\n"


@posix_only
def test_local_tv_on_keyboard_interrupt_stops_and_joins_threads():
    output = run_python("""
        import signal, threading
        from pgm_treeising import TreeIsing, local_tv

        model = TreeIsing({(j, j + 1): 0.5 for j in range(999)})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for n_jobs in (1, 2):
            local_tv(model, model, 2)
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            try:
                local_tv(model, model, 6, max_work=1e30, n_jobs=n_jobs)
            except KeyboardInterrupt:
                print(threading.active_count())
    """)
    assert output.split() == ["1", "1"]


@pytest.mark.parametrize(
    "call",
    [
        lambda model, rows: local_tv(model, rows, n_jobs=1),
        lambda model, rows: local_tv(rows, rows, n_jobs=1),
        lambda model, rows: pt.local_tv_bounds(model, rows, 2, n_jobs=1),
        lambda model, rows: pt.certify(model, rows, n_jobs=1),
        lambda model, rows: pt.identity_test(rows, model, simulations=2, n_jobs=1),
        lambda model, rows: pt.uniformity_test(rows, simulations=2, n_jobs=1),
        lambda model, rows: pt.prediction_tree(rows, n_jobs=1),
    ],
)
def test_public_function_with_one_job_starts_no_thread(monkeypatch, call):
    model = build_random_model(20, np.random.default_rng(0))
    rows = model.sample(300_000, seed=0)
    started_threads = []
    start_thread = threading.Thread.start

    def record_start(thread):
        started_threads.append(thread)
        start_thread(thread)

    monkeypatch.setattr(threading.Thread, "start", record_start)
    call(model, rows)
    assert not started_threads
