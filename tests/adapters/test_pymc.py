"""The PyMC distribution, against enumeration."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import ancestors
from scipy.optimize import approx_fprime

import oracle
from examples import enumerate_rows
from pgm_treeising_adapters.pymc import TreeIsing

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:Numba will use object mode")]


EDGES = [(2, 0), (0, 1), (3, 0)]
COUPLINGS = np.array([0.8, -0.5, 0.3])
FIELDS = np.array([0.2, -0.4, 0.0, 0.5, -0.3])
ROWS = enumerate_rows(5, (0, 1))


def enumerate_joint(couplings=COUPLINGS, fields=FIELDS):
    energy = oracle.compute_ising_energy(5, dict(zip(EDGES, couplings)), dict(enumerate(fields)))
    return oracle.normalize_energy(energy)


@pytest.mark.parametrize("mode", [None, "NUMBA"])
def test_logp_and_gradient_match_enumeration_and_finite_differences(mode):
    parameters = pt.dvector()
    logp = pm.logp(TreeIsing.dist(EDGES, parameters[:3], parameters[3:], p=5), ROWS)
    gradient = pt.grad(logp[:7].sum(), parameters)
    evaluate = pytensor.function([parameters], [logp, gradient], mode=mode)

    def compute_expected_logp(values):
        return np.log(enumerate_joint(values[:3], values[3:]).ravel()[:7]).sum()

    point = np.r_[COUPLINGS, FIELDS]
    actual_logp, actual_gradient = evaluate(point)
    assert_allclose(np.exp(actual_logp), enumerate_joint().ravel())
    assert_allclose(actual_gradient, approx_fprime(point, compute_expected_logp), atol=1e-5)
    _, extreme_gradient = evaluate(1000 * point)
    assert np.isfinite(extreme_gradient).all()


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_draw_and_logp_with_batched_parameters_match_enumeration(mode):
    distribution = TreeIsing.dist(EDGES, [COUPLINGS, -COUPLINGS], FIELDS, shape=(30_000, 2, 5))
    draws = pm.draw(distribution, random_seed=0, mode=mode)
    assert abs(np.corrcoef(draws[:, :, 4].T)[0, 1]) < 0.02  # parameter sets are independent
    logp = pm.logp(TreeIsing.dist(EDGES, [COUPLINGS, -COUPLINGS], FIELDS), ROWS[:, None]).eval()
    for index, sign in enumerate([1, -1]):
        expected = enumerate_joint(sign * COUPLINGS)
        assert_allclose(np.exp(logp[:, index]), expected.ravel())
        assert_allclose(oracle.compute_empirical_joint(draws[:, index]), expected, atol=0.008)


def test_logp_of_non_binary_row_is_negative_infinity():
    assert pm.logp(TreeIsing.dist([(0, 1)], 0.5), [0, 2]).eval() == -np.inf


def test_sample_with_nuts_recovers_parameters_and_predictive_distribution():
    rows = pm.draw(TreeIsing.dist(EDGES, COUPLINGS, FIELDS, size=3000), random_seed=0)
    with pm.Model():
        couplings = pm.Normal("couplings", shape=3)
        fields = pm.Normal("fields", shape=5)
        TreeIsing("x", edges=EDGES, couplings=couplings, fields=fields, observed=rows)
        prior = pm.sample_prior_predictive(4, random_seed=0)
        trace = pm.sample(200, tune=300, chains=1, random_seed=0, progressbar=False)
        predicted = pm.sample_posterior_predictive(trace, random_seed=0, progressbar=False)
    assert prior.prior_predictive["x"].shape == (1, 4, 3000, 5)
    assert_allclose(trace.posterior["couplings"].mean(["chain", "draw"]), COUPLINGS, atol=0.08)
    assert_allclose(trace.posterior["fields"].mean(["chain", "draw"]), FIELDS, atol=0.08)
    draws = predicted.posterior_predictive["x"].to_numpy().reshape(-1, 5)
    assert_allclose(oracle.compute_empirical_joint(draws), enumerate_joint(), atol=0.02)


def test_logp_gradient_graph_size_is_independent_of_variable_count():
    def count_graph_nodes(variable_count):
        couplings = pt.dvector()
        edges = [(index, index + 1) for index in range(variable_count - 1)]
        logp = pm.logp(TreeIsing.dist(edges, couplings), np.zeros(variable_count))
        return len(list(ancestors([pt.grad(logp, couplings)])))

    assert count_graph_nodes(5) == count_graph_nodes(1000)


def test_sample_with_unobserved_variable_raises_not_implemented_error():
    with pm.Model():
        TreeIsing("x", EDGES, pm.Normal("coupling"))
        with pytest.raises(NotImplementedError, match="unobserved TreeIsing"):
            pm.sample(10, progressbar=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observed": [[1, -1, 1, 1]]}, "0 or 1 and not missing, got -1"),
        ({"observed": [[1, np.nan, 1, 1]]}, "not missing, got nan"),
        ({"observed": [[1, 1, 1]]}, "unknown variable 3"),
        ({"edges": [*EDGES, (1, 2)]}, "cycle"),
        ({"edges": [("a", "b")]}, "column indices"),
        ({"couplings": [1.0, 2.0]}, "couplings must have 3 entries"),
    ],
)
def test_tree_ising_with_invalid_argument_raises_value_error(options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        TreeIsing("x", **{"edges": EDGES, "couplings": 0.5} | options)


def test_dist_with_shape_sets_row_length_for_draw_and_logp():
    distribution = TreeIsing.dist([(0, 1)], 0.5, shape=(3, 4))
    assert pm.draw(distribution, random_seed=0).shape == (3, 4)
    with pytest.raises(ValueError, match="a row must have 4 entries, not 5"):
        pm.logp(distribution, np.zeros((3, 5), int))


@pytest.mark.parametrize(
    "build_options",
    [
        lambda: {"shape": (5, np.int64(4))},
        lambda: {"shape": (5, pt.constant(4))},
        lambda: {"dims": ("row", "item")},
        lambda: {"fields": pm.Normal("h", dims="item"), "size": 5},
        lambda: {"fields": pm.Normal("h", dims="item"), "dims": ("row", "item")},
        lambda: {"fields": pm.Data("h", np.zeros(4)), "size": 5},
    ],
)
def test_tree_ising_infers_variable_count_from_shape_dims_or_fields(build_options):
    with pm.Model(coords={"row": range(5), "item": list("abcd")}):
        x = TreeIsing("x", [(0, 1), (1, 2)], 0.5, **build_options())
    assert pm.draw(x, random_seed=0).shape == (5, 4)


def test_dist_with_inconsistent_variable_counts_raises_value_error():
    with pytest.raises(ValueError, match="fields must have 4 entries, not 3"):
        TreeIsing.dist([(0, 1)], 0.5, np.zeros(3), shape=(5, 4))
    with pytest.raises(ValueError, match="p is 3, but the shape has 4 columns"):
        TreeIsing.dist([(0, 1)], 0.5, p=3, shape=(5, 4))


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_logp_with_non_finite_parameter_fails_parameter_check(mode):
    parameters = pt.dvector()
    distribution = TreeIsing.dist(EDGES, parameters[:3], parameters[3:], p=5)
    compute_logp = pytensor.function([parameters], pm.logp(distribution, ROWS), mode=mode)
    for index in range(8):
        for value in (np.inf, -np.inf, np.nan):
            point = np.r_[COUPLINGS, FIELDS]
            point[index] = value
            with pytest.raises(ParameterValueError, match="couplings and fields are finite"):
                compute_logp(point)
    with pytest.raises(ParameterValueError, match="couplings and fields are finite"):
        compute_logp(np.full(8, 1e308))


def test_model_logp_with_infinite_field_is_negative_infinity():
    with pm.Model() as model:
        TreeIsing("x", [(0, 1)], 0.5, pm.Flat("fields", shape=3), observed=[[1, 1, 1]])
    assert model.compile_logp()({"fields": [0.0, 0.0, np.inf]}) == -np.inf


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_draw_treats_infinite_parameters_as_constraints_and_rejects_invalid_ones(mode):
    parameters = pt.dvector()
    distribution = TreeIsing.dist([(0, 1)], parameters[:1], parameters[1:], p=2, size=50)
    draw_rows = pm.compile([parameters], distribution, random_seed=0, mode=mode)
    assert (draw_rows([-np.inf, np.inf, 0.0]) == [1, 0]).all()
    assert (draw_rows([0.0, 0.0, 0.0]) != draw_rows([0.0, 0.0, 0.0])).any()
    for point in ([np.nan, 0.0, 0.0], [0.0, 0.0, np.nan], [np.inf, np.inf, -np.inf]):
        with pytest.raises(ValueError, match="cannot be drawn"):
            draw_rows(point)


@pytest.mark.parametrize(
    ("arguments", "expected_shape"),
    [
        ({"edges": EDGES, "couplings": COUPLINGS}, (4,)),
        ({"edges": EDGES, "couplings": np.zeros((2, 1, 3)), "fields": np.zeros((6, 4))}, (2, 6, 4)),
        ({"edges": EDGES, "couplings": 0.5, "size": 0}, (0, 4)),
        ({"edges": [], "couplings": 0.0, "size": 1}, (1, 1)),
    ],
)
def test_draw_broadcasts_parameters_without_object_mode(arguments, expected_shape):
    assert pm.draw(TreeIsing.dist(**arguments), random_seed=0).shape == expected_shape


CACHE_SCRIPT = """
import numpy as np, pymc as pm, pytensor, pytensor.tensor as pt
from pgm_treeising_adapters.pymc import TreeIsing

couplings = pt.dvector()
for edges in ([(0, 1), (1, 2)], [(0, 2), (2, 1)]):
    logp = pm.logp(TreeIsing.dist(edges, couplings, [9.0, -9.0, 9.0]), [1, 1, 1])
    function = pytensor.function([couplings], pt.grad(logp, couplings), mode="NUMBA")
    print(function([0.0, 0.0]).round().astype(int), len(function.vm.jit_fn.stats.cache_hits))
"""


def test_gradient_is_loaded_from_cache_in_second_process_for_each_forest(tmp_path):
    root_directory = Path(__file__).parents[2]
    environment = os.environ | {
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
        "PYTHONPATH": os.pathsep.join([str(root_directory), str(root_directory / "adapters")]),
    }
    environment.pop("NUMBA_CACHE_LOCATOR_CLASSES", None)  # would replace PyTensor's locator
    for hit_count in (0, 1):
        command = [sys.executable, "-c", CACHE_SCRIPT]
        output = subprocess.check_output(command, env=environment, text=True)
        assert output.splitlines() == [f"[2 2] {hit_count}", f"[0 2] {hit_count}"]
