import os

import numpy as np
import pytest

from examples import run_python
from pgm_treeising.core.jit.kernel import IS_JIT_ENABLED, kernel
from pgm_treeising.core.mixture import Mixture

pytestmark = pytest.mark.slow

# Prints a result from each family of kernels.
KERNEL_COVERAGE_SCRIPT = """
    import numpy as np, pandas as pd
    import pgm_treeising as pt

    edges = {(j // 2, j): 0.9 for j in range(1, 66)}
    wide = pt.TreeIsing(edges)
    small = pt.TreeIsing(dict(list(edges.items())[:4]), fields={1: 0.3})
    rows = small.sample(600, seed=0)
    incomplete = rows[:70].mask(np.eye(70, 5) > 0)
    fitted = pt.chow_liu(rows.map({-1: "no", 1: "yes"}.get)).relabel(states=(-1, 1))
    mixture = pt.tree_mixture(rows[:20], components=2, n_init=1)
    posterior = mixture.condition({0: 1})
    for result in (
        wide.log_prob(np.ascontiguousarray(wide.sample(70, seed=0))),
        pt.chow_liu(incomplete).posteriors(incomplete),
        pt.chow_liu((rows > 0).astype("boolean")).means(),
        fitted.impute(incomplete),
        fitted.log_prob(incomplete),
        fitted.correlations(),
        mixture.posteriors(incomplete, leave_out=True),
        mixture.impute(incomplete, draw=True, seed=0),
        pt.certify(mixture, incomplete).upper,
        pt.local_tv(mixture.to_markov_network(), posterior.to_markov_network()).value,
        pt.local_tv(small, fitted, 3).value,
        pt.certify(fitted, rows, 3).upper,
        pt.kl_divergence(small, pt.moment_match(small, [(j, j + 1) for j in range(4)])),
    ):
        print(*np.ravel(result))
"""


def run_kernels(*, disable_jit):
    environment = os.environ | {"NUMBA_DISABLE_JIT": str(int(disable_jit))}
    output = run_python(KERNEL_COVERAGE_SCRIPT, env=environment)
    return [float(value) for value in output.split()]


def test_kernels_with_jit_disabled_match_compiled_results():
    actual = run_kernels(disable_jit=True)
    expected = run_kernels(disable_jit=False)
    assert actual == pytest.approx(expected, abs=1e-7)


@pytest.mark.skipif(not IS_JIT_ENABLED, reason="inspects compiled signatures")
def test_kernel_with_read_only_arrays_reuses_signature_of_writable_arrays():
    add_entries = kernel(lambda array, pair, mixture: array[0] + pair[0][1] + mixture.order[2])
    writable = np.array([1.0, 10.0, 100.0])
    read_only = np.frombuffer(writable.tobytes())
    for array in (read_only, writable, read_only):
        assert add_entries(array, (array, 0), Mixture(writable, array, array, writable)) == 111
    assert len(add_entries.signatures) == 1


@pytest.mark.parametrize("is_gc_enabled", [True, False])
def test_kernel_after_successful_or_failed_compilation_restores_gc_state(is_gc_enabled):
    script = f"""
        import gc
        from pgm_treeising.core.jit.kernel import kernel

        gc.enable() if {is_gc_enabled} else gc.disable()
        double = kernel(lambda x: 2 * x)
        print(double(2), gc.isenabled())
        try:
            double(None)
        except Exception:
            print(gc.isenabled())
    """
    assert run_python(script).split() == ["4", str(is_gc_enabled), str(is_gc_enabled)]
