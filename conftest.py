"""Settings for every test and doctest."""

import os
import subprocess
import sys
import threading

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# No deadline: an example that comes first may have to compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--check-signatures",
        action="store_true",
        help="fail a test that needs a kernel signature which pgm_treeising.precompile omits "
        "(the default when no path is given)",
    )


def pytest_sessionstart(session):
    """Before a full run, compile each kernel once, instead of once in each worker."""
    config = session.config
    is_worker = hasattr(config, "workerinput")
    if _is_full_run(config) and not is_worker and _is_jit_enabled():
        command = [sys.executable, "-m", "pgm_treeising.precompile"]
        subprocess.run(command, cwd=config.rootpath, check=True)


def _is_full_run(config):
    options = config.option
    return not (options.file_or_dir or options.keyword or options.collectonly)


def _is_jit_enabled():
    from pgm_treeising.core.jit.kernel import IS_JIT_ENABLED

    return IS_JIT_ENABLED


@pytest.fixture(scope="session")
def _unlisted_signatures(pytestconfig):
    """A list that receives each signature which is compiled or loaded, but not precompiled."""
    descriptions = []
    is_requested = _is_full_run(pytestconfig) or pytestconfig.option.check_signatures
    if not (is_requested and _is_jit_enabled()):
        yield descriptions
        return

    from pgm_treeising.core.jit.kernel import Dispatcher
    from pgm_treeising.precompile.signatures import SIGNATURES

    compile_signature = Dispatcher.compile
    thread_state = threading.local()

    def compile_and_record(kernel, signature):
        # A callee is compiled with its caller, so only the outermost kernel has to be listed.
        is_callee = getattr(thread_state, "is_compiling", False)
        is_in_package = kernel.__module__.startswith("pgm_treeising.")
        is_subroutine = kernel.targetoptions.get("no_cpython_wrapper", False)
        is_entry_point = is_in_package and not is_subroutine and not is_callee
        if is_entry_point and signature not in SIGNATURES.get(kernel, []):
            descriptions.append(f"{kernel.__module__}.{kernel.__name__}{signature}")
        thread_state.is_compiling = True
        try:
            return compile_signature(kernel, signature)
        finally:
            thread_state.is_compiling = is_callee

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "compile", compile_and_record)
        yield descriptions


@pytest.fixture(autouse=True)
def _check_signatures(_unlisted_signatures):
    """Fail the first test that needs a signature which `pgm_treeising.precompile` omits."""
    yield
    if _unlisted_signatures:
        report = "\n".join(_unlisted_signatures)
        _unlisted_signatures.clear()
        pytest.fail(
            "Convert the arguments to a listed signature, or add these to "
            f"pgm_treeising/precompile/signatures.py:\n{report}",
            pytrace=False,
        )


@pytest.fixture(autouse=True)
def _close_figures():
    """matplotlib warns of the twenty-first open figure, in whichever test opens it."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def _isolate_doctest(request):
    """Run each example in an empty directory and namespace, as if pasted into an interpreter."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    directory = request.getfixturevalue("tmp_path")
    request.getfixturevalue("monkeypatch").chdir(directory)
    request.node.dtest.globs = {"__name__": "__main__"}
