"""Compile every kernel of pgm_treeising into the disk cache, so that no later call has to."""

import argparse
import io
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from multiprocessing import get_context
from pathlib import Path

import joblib
from tqdm import tqdm

from ..core.jit.kernel import IS_JIT_ENABLED
from .signatures import SIGNATURES

# With this many workers, the slowest single signature determines the total time.
_MAX_DEFAULT_WORKER_COUNT = 16

_TARGETS = [(kernel, signature) for kernel in SIGNATURES for signature in SIGNATURES[kernel]]


def main(argv: list[str] | None = None) -> None:
    """Run the command. Exit with status 1 if a signature is not in the cache afterward."""
    arguments = _parse_arguments(argv)
    if not IS_JIT_ENABLED:
        sys.exit("Nothing can be compiled, because NUMBA_DISABLE_JIT is set.")
    missing_indices = _list_missing_indices()
    if missing_indices and not arguments.check:
        _compile_in_processes(missing_indices, arguments.jobs)

    paths = _find_cache_entries()
    if None in paths:
        remedy = (
            "Run the command without --check, on this type of processor."
            if arguments.check
            else "Set NUMBA_CACHE_DIR to a writable directory with free space."
        )
        sys.exit(f"{paths.count(None)} of {len(paths)} kernel signatures are not cached. {remedy}")
    directories = sorted({str(path.parent) for path in paths if path})
    print(
        f"Compiled {len(missing_indices)} kernel signatures. "
        f"All {len(paths)} are cached in {' and '.join(directories)}"
    )


def _parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m pgm_treeising.precompile", description=__doc__)
    parser.add_argument(
        "--jobs",
        type=int,
        # Unlike `os.process_cpu_count`, this respects the CPU quota of a container.
        default=min(joblib.cpu_count(), _MAX_DEFAULT_WORKER_COUNT),
        help="the number of worker processes (default: %(default)s)",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="compile nothing, and exit with status 1 if the cache is incomplete",
    )
    arguments = parser.parse_args(argv)
    if arguments.jobs < 1:
        parser.error(f"--jobs must be at least 1, not {arguments.jobs}")
    return arguments


def _find_cache_entries() -> list[Path | None]:
    """Return the cache file of each target, or None where there is none."""
    return [kernel.find_cache_entry(signature) for kernel, signature in _TARGETS]


def _list_missing_indices() -> list[int]:
    return [index for index, path in enumerate(_find_cache_entries()) if path is None]


def _compile_in_processes(target_indices: list[int], worker_count: int) -> None:
    """Compile these targets. Threads would not help, because numba has a global compiler lock."""
    # Neighboring targets share subroutines, which two workers should not compile simultaneously.
    shuffled_indices = random.Random(0).sample(target_indices, len(target_indices))
    with ProcessPoolExecutor(worker_count, get_context("spawn")) as pool:
        results = pool.map(_compile_target, shuffled_indices)
        # `disable=None` hides the bar unless stderr is a terminal.
        for _ in tqdm(results, "Compiling", len(target_indices), unit="signature", disable=None):
            pass


def _compile_target(index: int) -> None:
    kernel, signature = _TARGETS[index]
    with redirect_stderr(io.StringIO()):  # the notice of compilation would break the progress bar
        kernel.compile(signature)
