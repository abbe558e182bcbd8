"""`map_query` and `impute` maximize a mixture's probability, with the component summed out."""

from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pgmpy.inference import VariableElimination
from scipy.special import logsumexp

import oracle
from examples import (
    build_abc_model,
    build_abc_network,
    build_random_model,
    enumerate_rows,
    generate_mixtures,
    generate_parameters,
    load_density_table,
)
from pgm_treeising import TreeIsing, TreeMixture, parallel, tree_mixture
from pgm_treeising.core.inference import local_search
from pgm_treeising.distributions import mixture

LOG_TOLERANCE = 1e-8


def build_independent_model(probabilities):
    fields = {index: np.arctanh(2 * value - 1) for index, value in enumerate(probabilities)}
    return TreeIsing({}, fields=fields, states=(0, 1))


def build_random_mixture(variable_count, component_count, strength=0.3):
    rng = np.random.default_rng(0)
    return TreeMixture(
        [build_random_model(variable_count, rng, strength=strength) for _ in range(component_count)]
    )


def build_overlapping_mixture(variable_count, has_extreme_component):
    """Return similar components, so that their modes are not local maxima of the mixture."""
    rng = np.random.default_rng(0)
    components = [
        build_random_model(variable_count, rng, strength=0.03, fields=0.03) for _ in range(12)
    ]
    weights = [1.0] * len(components)
    if has_extreme_component:  # makes the variables unbounded, with a negligible weight
        components.append(build_random_model(variable_count, rng, "star", strength=1000.0))
        weights.append(1e-100)
    return TreeMixture(components, weights)


def mask_values(rows, proportion):
    missing_mask = np.random.default_rng(0).random(rows.shape) < proportion
    return np.where(missing_mask, np.nan, rows)


@cache
def learn_mixture(seed):
    rows = build_random_mixture(5, 6, strength=1.0).sample(500, seed=seed)
    model = tree_mixture(rows, components=8, seed=seed)
    return model, np.exp(model.log_prob(enumerate_rows(5, (0, 1)))).reshape((2,) * 5)


@st.composite
def draw_extreme_mixture(draw):
    """Return a mixture whose odds overflow, and its log joint from enumeration."""
    variable_count = draw(st.integers(2, 5))
    components = []
    log_terms = []
    for magnitude in draw(st.lists(st.sampled_from([1.0, 30.0, 2000.0]), min_size=2, max_size=4)):
        couplings, fields = draw(generate_parameters(variable_count, largest=magnitude))
        components.append(TreeIsing(couplings, fields=fields, states=(0, 1)))
        energy = oracle.compute_ising_energy(variable_count, couplings, fields)
        log_terms.append(energy - logsumexp(energy))
    return TreeMixture(components), logsumexp(log_terms, axis=0)


def convert_to_log(case):
    model, joint, *_ = case
    with np.errstate(divide="ignore"):
        return model, np.log(joint)


MIXTURES_WITH_LOG_JOINT = (
    generate_mixtures().map(convert_to_log)
    | st.integers(0, 2).map(learn_mixture).map(convert_to_log)
    | draw_extreme_mixture()
)


@st.composite
def draw_query(draw):
    """Return a mixture, query variables, evidence, and the variables' unnormalized log marginal."""
    model, log_joint = draw(MIXTURES_WITH_LOG_JOINT)
    order = draw(st.permutations(range(log_joint.ndim)))
    query_count = draw(st.integers(1, log_joint.ndim))
    evidence_count = draw(st.integers(0, log_joint.ndim - query_count))
    evidence = {j: draw(st.integers(0, 1)) for j in order[query_count:][:evidence_count]}
    index = (slice(None),) * query_count + tuple(evidence.values())
    log_slice = log_joint.transpose(order)[index]
    log_marginal = logsumexp(log_slice.reshape((2,) * query_count + (-1,)), axis=-1)
    assume(log_marginal.max() > -np.inf)
    return model, order[:query_count], evidence, log_marginal


def assert_local_maximum(log_table, states, free_indices):
    assert log_table[*states] > -np.inf
    for index in free_indices:
        neighbor = list(states)
        neighbor[index] = 1 - neighbor[index]
        assert log_table[*neighbor] <= log_table[*states] + LOG_TOLERANCE


def assert_no_flip_increases_log_prob(model, rows, free_mask):
    scores = model.log_prob(rows)
    assert np.isfinite(scores).all()
    row_indices, variables = np.nonzero(free_mask)
    neighbors = rows[row_indices]
    neighbors[np.arange(len(variables)), variables] = 1 - rows[row_indices, variables]
    assert (model.log_prob(neighbors) <= scores[row_indices] + LOG_TOLERANCE).all()


@given(draw_query())
def test_map_query_with_few_variables_equals_enumeration(query):
    model, variables, evidence, log_marginal = query
    states = model.map_query(variables, evidence)
    assert log_marginal[*states.values()] >= log_marginal.max() - LOG_TOLERANCE


@given(draw_query())
def test_map_query_above_enumeration_limit_returns_local_maximum(query):
    model, variables, evidence, log_marginal = query
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mixture, "MAX_EXACT_MODE_STATES", 1)
        states = model.map_query(variables, evidence)
    assert_local_maximum(log_marginal, list(states.values()), range(len(variables)))


@given(MIXTURES_WITH_LOG_JOINT)
def test_impute_returns_local_maximum_and_preserves_observed_values(case):
    model, log_joint = case
    rows = enumerate_rows(log_joint.ndim)
    rows = rows[model.log_prob(rows) > -np.inf]
    for row, imputed in zip(rows, model.impute(rows).astype(int)):
        missing_mask = np.isnan(row)
        assert_array_equal(imputed[~missing_mask], row[~missing_mask])
        assert_local_maximum(log_joint, imputed, np.flatnonzero(missing_mask))


@given(generate_mixtures())
def test_impute_is_at_least_as_probable_as_joint_mode_with_component(case):
    imputed = case.model.impute(np.full((1, case.joint.ndim), np.nan))[0].astype(int)
    joint_mode_mask = np.isclose(case.terms.max(axis=0), case.terms.max(), rtol=1e-9, atol=0)
    assert case.joint[*imputed] >= case.joint[joint_mode_mask].min() * (1 - LOG_TOLERANCE)


def test_map_query_and_impute_sum_over_components():
    components = [build_independent_model([value]) for value in (0.1, 0.9, 0.9)]
    model = TreeMixture(components, [0.4, 0.3, 0.3])  # P(1) = 0.58; the largest term is state 0
    assert model.map_query([0]) == {0: 1}
    assert model.impute(np.array([[np.nan]])).tolist() == [[1]]


def test_map_query_with_16_variables_finds_mode_of_no_component():
    # Each low-weight component prefers a different variable in state 0; their sum prefers all ones.
    components = [build_independent_model(np.where(row, 0.4, 0.999)) for row in np.eye(16)]
    components.append(build_independent_model([0.001] * 16))
    model = TreeMixture(components, [1] * 16 + [4])
    assert model.map_query() == dict.fromkeys(range(16), 1)


def test_map_query_with_all_variables_observed_returns_empty_dict():
    assert build_random_mixture(2, 3).map_query(evidence={0: 1, 1: 0}) == {}


def test_map_query_and_impute_on_nltcs_agree_with_posteriors():
    rows = load_density_table("nltcs", "train").to_numpy(float)
    model = tree_mixture(rows, seed=0)
    expected = (model.means() > 0).astype(int).to_dict()
    assert expected[9] == 1
    assert {j: model.map_query([j])[j] for j in model.variables} == expected
    rows[np.arange(len(rows)), np.arange(len(rows)) % 16] = np.nan
    assert_array_equal(model.impute(rows), model.posteriors(rows) > 0.5)


@pytest.mark.parametrize("has_extreme_component", [False, True])
@pytest.mark.parametrize("query_count", [17, 60, 110])
def test_map_query_with_many_variables_returns_local_maximum(query_count, has_extreme_component):
    model = build_overlapping_mixture(120, has_extreme_component)
    evidence = dict.fromkeys(range(110, 120), 1)
    states = model.map_query(range(query_count), evidence)
    row = np.array([[(states | evidence).get(j, np.nan) for j in model.variables]])
    free_mask = np.isin([model.variables], list(states))
    assert_no_flip_increases_log_prob(model, row, free_mask)


def test_map_query_with_one_component_and_many_variables_equals_tree_mode():
    couplings = np.random.default_rng(0).normal(size=59)
    edges = {(j, j + 1): coupling for j, coupling in enumerate(couplings)}
    chain = TreeIsing(edges, fields=dict(enumerate(np.sin(np.arange(60)))))
    variables = range(1, 60, 2)
    assert TreeMixture([chain]).map_query(variables) == chain.map_query(variables)


def test_impute_with_overflowing_odds_returns_local_maximum():
    model = build_overlapping_mixture(120, has_extreme_component=True)
    rows = mask_values(model.sample(20, seed=0).to_numpy(), 0.5)
    assert_no_flip_increases_log_prob(model, model.impute(rows), np.isnan(rows))


@pytest.mark.parametrize("evidence", [None, {0: 1, 1: 0}])
def test_impute_is_independent_of_n_jobs_batches_and_other_rows(evidence, monkeypatch):
    model = build_random_mixture(30, 16).condition(evidence)
    rows = mask_values(model.sample(700, seed=0).to_numpy(), 0.5)
    expected = model.impute(rows, n_jobs=1)
    assert_no_flip_increases_log_prob(model, expected, np.isnan(rows))
    assert_array_equal(model.impute(rows[::-1]), expected[::-1])
    assert_array_equal(np.vstack([model.impute(row[None]) for row in rows[:20]]), expected[:20])
    monkeypatch.setattr(parallel, "MIN_BLOCK_SIZE", 1)
    monkeypatch.setattr(local_search, "BATCH_ELEMENT_COUNT", 1)
    assert_array_equal(model.impute(rows, n_jobs=2), expected)


@pytest.mark.parametrize(
    "model", [build_abc_model(), TreeMixture([build_abc_model(), build_abc_model()])]
)
@pytest.mark.parametrize("elimination_order", ["MinFill", ["B"], None])
def test_query_and_map_query_accept_pgmpy_arguments(model, elimination_order):
    engine = VariableElimination(build_abc_network())
    options = {"elimination_order": elimination_order, "show_progress": False}
    expected = engine.query(["A"], {"C": 1}, **options)
    assert model.query(["A"], {"C": 1}, **options) == expected
    assert model.query(["A"], {"C": 1}, None, False, **options) == {"A": expected}
    expected_states = engine.map_query(["A"], {"C": 1}, **options)
    assert model.map_query(["A"], {"C": 1}, **options) == expected_states
    assert model.map_query(["A"], {"C": 1}, None, elimination_order, False) == expected_states
