import os
import shutil

import pytest

from examples import ROOT, run_python

pytestmark = pytest.mark.slow

# Prints the number of compilations of one small kernel. It skips the package's `__init__`, whose
# imports would take most of the time.
COUNT_MISSES_SCRIPT = """
import sys, types
import numpy as np
sys.modules["pgm_treeising"] = types.ModuleType("pgm_treeising")
sys.modules["pgm_treeising"].__path__ = ["pgm_treeising"]
from pgm_treeising.core import forest
assert forest.Forest(None, np.array([-1, 0]), np.array([0, 1])).diameter == 1
print(len(forest._compute_diameter.stats.cache_misses))
"""
# File permissions do not restrict root, but this limit does.
FORBID_WRITES_SCRIPT = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""
# Prints what is written to a stderr that claims to be a terminal.
CAPTURE_TERMINAL_SCRIPT = """
import sys
sys.stderr = sys.stdout
sys.stderr.isatty = lambda: True
"""


@pytest.fixture
def installation(tmp_path):
    """A directory with a copy of the package that has no cache."""
    directory = tmp_path / "site-packages"
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "pgm_treeising", directory / "pgm_treeising", ignore=ignore_caches)
    return directory


def run_kernel(directory, preamble="", epilogue="", **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment["XDG_CACHE_HOME"] = str(directory.parent / "user-cache")
    script = preamble + COUNT_MISSES_SCRIPT + epilogue
    return run_python(script, cwd=directory, env=environment | variables).splitlines()


def test_cache_after_edit_of_another_core_file_is_not_used(installation):
    assert run_kernel(installation) == ["1"]
    with (installation / "pgm_treeising/core/inference/messages.py").open("a") as file:
        file.write("# edited\n")
    assert run_kernel(installation) == ["1"]


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_cache_copied_with_new_timestamps_and_not_writable_is_used(installation, tmp_path):
    assert run_kernel(installation, FORBID_WRITES_SCRIPT) == ["1"]
    assert not list(tmp_path.rglob("*.tmp"))
    assert run_kernel(installation) == ["1"]
    copy = shutil.copytree(installation, tmp_path / "moved", copy_function=shutil.copyfile)
    assert run_kernel(copy, FORBID_WRITES_SCRIPT) == ["0"]


@pytest.mark.skipif(os.name != "posix", reason="needs XDG_CACHE_HOME")
def test_cache_with_unusable_directory_falls_back_to_user_directory(installation, tmp_path):
    regular_file = tmp_path / "file"
    regular_file.touch()
    assert run_kernel(installation, NUMBA_CACHE_DIR=str(regular_file)) == ["1"]
    assert run_kernel(installation, NUMBA_CACHE_DIR=str(regular_file)) == ["0"]


def test_cache_for_another_processor_is_not_used(installation):
    assert run_kernel(installation) == ["1"]
    assert run_kernel(installation, NUMBA_CPU_NAME="generic") == ["1"]


def test_notice_in_terminal_is_printed_once_and_only_when_compiling(installation):
    second_kernel = "forest.build_spanning_forest(2, [[0, 1]])"
    notice, miss_count = run_kernel(installation, CAPTURE_TERMINAL_SCRIPT, second_kernel)
    assert "python -m pgm_treeising.precompile" in notice
    assert miss_count == "1"
    assert run_kernel(installation, CAPTURE_TERMINAL_SCRIPT, second_kernel) == ["0"]
