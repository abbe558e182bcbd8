"""The time of a new process with an empty, a filled and a precompiled kernel cache."""

import doctest
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import format_duration, print_table

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PRECOMPILE_ARGUMENTS = ["-m", "pgm_treeising.precompile"]
WARM_RUN_COUNT = 3


def read_first_example():
    """Return the README's first example as a script.

    A later example imports pgmpy, which would add to both times and so lower their ratio.
    """
    readme = (REPOSITORY_ROOT / "README.md").read_text(encoding="utf-8")
    code_block = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    return doctest.script_from_examples(code_block)


def measure_process(arguments, cache_directory):
    """Return the elapsed time and the CPU time of a Python process and its workers."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    start_times = os.times()
    start = time.perf_counter()
    subprocess.check_output([sys.executable, *arguments], env=environment, cwd=cache_directory)
    elapsed_seconds = time.perf_counter() - start
    stop_times = os.times()
    user_seconds = stop_times.children_user - start_times.children_user
    system_seconds = stop_times.children_system - start_times.children_system
    return elapsed_seconds, user_seconds + system_seconds


def measure_scripts(precompiled_directory):
    """Yield each script's CPU times, and the number of functions compiled after `precompile`."""
    scripts = {
        "the README's first example": ["-c", read_first_example()],
        "the quickstart, which imports pgmpy": [REPOSITORY_ROOT / "tutorials" / "quickstart.py"],
    }
    for name, arguments in scripts.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            runs = [measure_process(arguments, cache_directory) for _ in range(1 + WARM_RUN_COUNT)]
        cold_seconds, *warm_durations = (cpu_seconds for _, cpu_seconds in runs)
        warm_seconds = min(warm_durations)
        entry_count = len(list_cache_entries(precompiled_directory))
        _, precompiled_seconds = measure_process(arguments, precompiled_directory)
        yield (
            name,
            format_duration(cold_seconds),
            format_duration(warm_seconds),
            f"{cold_seconds / warm_seconds:.1f}x",
            format_duration(precompiled_seconds),
            len(list_cache_entries(precompiled_directory)) - entry_count,
        )


def measure_precompile(cache_directory):
    """Yield the command's times with an empty cache, and then with a full one."""
    for cache_state in ("empty", "full"):
        durations = measure_process(PRECOMPILE_ARGUMENTS, cache_directory)
        byte_count = sum(path.stat().st_size for path in list_cache_entries(cache_directory))
        yield cache_state, *map(format_duration, durations), f"{byte_count / 1e6:.0f} MB"


def list_cache_entries(cache_directory):
    return list(Path(cache_directory).rglob("*.nbc"))


def run(_data_directory):
    with tempfile.TemporaryDirectory() as cache_directory:
        print_table(
            "`python -m pgm_treeising.precompile`",
            ["Cache", "Elapsed time", "CPU time", "Cache size afterward"],
            measure_precompile(cache_directory),
        )
        print_table(
            "CPU time of a new process",
            ["Script", "First run", "Later runs", "Ratio", "After `precompile`", "Compilations"],
            measure_scripts(cache_directory),
        )
