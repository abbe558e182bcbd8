import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination
from scipy.special import logsumexp
from scipy.stats import chisquare

import oracle
from examples import (
    build_abc_model,
    build_random_model,
    build_star_model,
    enumerate_rows,
    generate_cases,
    generate_mixtures,
)
from pgm_treeising import (
    TooWide,
    TreeIsing,
    TreeMixture,
    certify,
    chow_liu,
    hellinger,
    identity_test,
    kl_divergence,
    local_tv,
    local_tv_bounds,
    marginal_tv,
    moment_match,
)

ABC_MODEL = build_abc_model()


def convert_to_evidence(row):
    return {j: int(value) for j, value in enumerate(row) if not np.isnan(value)}


def apply_evidence_to_terms(terms, evidence):
    """Return P(component, x, evidence), whose axis 0 is the component and axis j + 1 is x_j."""
    return np.array([oracle.apply_evidence(term, evidence) for term in terms])


def build_random_mixture(variable_count, component_count, seed=0):
    rng = np.random.default_rng(seed)
    components = [build_random_model(variable_count, rng) for _ in range(component_count)]
    return TreeMixture(components, rng.random(component_count))


@st.composite
def draw_mixture_and_other_model(draw):
    variable_count = draw(st.integers(1, 5))
    mixture_case = draw(generate_mixtures(variable_count))
    other_case = draw(generate_mixtures(variable_count) | generate_cases(variable_count))
    return mixture_case, other_case


@given(generate_mixtures())
def test_log_prob_posteriors_and_memberships_for_every_row_equal_enumeration(case):
    model, joint, terms = case
    rows = enumerate_rows(joint.ndim)
    probabilities = np.array(
        [oracle.apply_evidence(joint, convert_to_evidence(row)).sum() for row in rows]
    )
    assert_allclose(np.exp(model.log_prob(rows)), probabilities, rtol=1e-10)
    is_complete = ~np.isnan(rows).any(axis=1)
    complete_log_probs = model.log_prob(rows[is_complete])
    assert_allclose(np.exp(complete_log_probs), probabilities[is_complete], rtol=1e-10)

    rows = rows[probabilities > 0]
    for row, marginals, responsibilities in zip(
        rows, model.posteriors(rows), model.memberships(rows)
    ):
        posterior = apply_evidence_to_terms(terms, convert_to_evidence(row))
        posterior /= posterior.sum()
        expected_marginals = [oracle.marginalize(posterior, [j + 1])[1] for j in range(len(row))]
        assert_allclose(marginals, expected_marginals, rtol=1e-9)
        assert_allclose(responsibilities, oracle.marginalize(posterior, [0]), rtol=1e-9)


@given(generate_mixtures(), st.data())
def test_query_condition_and_map_query_with_evidence_equal_enumeration(case, data):
    model, joint, terms = case
    order = data.draw(st.permutations(range(joint.ndim)))
    query_count = data.draw(st.integers(1, joint.ndim))
    variables = order[:query_count]
    evidence = {j: data.draw(st.integers(0, 1)) for j in order[query_count:][:2]}
    posterior = apply_evidence_to_terms(terms, evidence)
    if not posterior.any():
        with pytest.raises(ValueError, match="impossible"):
            model.query(variables, evidence)
        return
    axes = [0, *(j + 1 for j in variables)]
    marginal_terms = oracle.marginalize(posterior / posterior.sum(), axes)
    marginal = marginal_terms.sum(axis=0)
    assert_allclose(model.query(variables, evidence).values, marginal, rtol=1e-9)

    conditioned = model.condition(evidence)
    assert_allclose(conditioned.weights, oracle.marginalize(marginal_terms, [0]), rtol=1e-9)
    negative_probability, positive_probability = oracle.marginalize(marginal_terms, [1])
    expected_mean = positive_probability - negative_probability
    assert conditioned.means()[variables[0]] == pytest.approx(expected_mean)

    assignment = model.map_query(variables, evidence)
    assert marginal[*assignment.values()] == pytest.approx(marginal.max())


@given(draw_mixture_and_other_model())
def test_distances_with_mixture_operand_equal_enumeration(cases):
    p, q = cases
    for k in range(1, p.joint.ndim + 1):
        expected_local_tv = oracle.compute_local_tv(p.joint, q.joint, k)
        assert local_tv(p.model, q.model, k).value == pytest.approx(expected_local_tv, abs=1e-12)
    expected_tv = oracle.compute_tv(p.joint, q.joint, [0])
    assert marginal_tv(q.model, p.model, [0]) == pytest.approx(expected_tv)
    expected_kl = oracle.compute_kl(p.joint, q.joint)
    assert kl_divergence(p.model, q.model) == pytest.approx(expected_kl, abs=1e-9)
    expected_hellinger = oracle.compute_hellinger(p.joint, q.joint)
    assert hellinger(p.model, q.model) == pytest.approx(expected_hellinger, abs=1e-7)


@given(generate_mixtures())
def test_to_markov_network_returns_joint_of_component_and_variables(case):
    states = {"component": range(len(case.terms)), **case.model.states}
    actual = oracle.multiply_factors(case.model.to_markov_network(), states)
    assert_allclose(actual, case.terms, rtol=1e-10)


@given(generate_mixtures())
def test_moment_match_and_chow_liu_on_mixture_preserve_its_marginals(case):
    assume(case.joint.ndim > 1)
    actual = moment_match(case.model, [(0, 1)]).query([0, 1]).values
    assert_allclose(actual, oracle.marginalize(case.joint, [0, 1]), rtol=1e-9)
    assert_allclose(chow_liu(case.model).means(), case.model.means(), atol=1e-12)


def test_to_bayesian_network_with_shared_tree_gives_same_posteriors_in_pgmpy():
    rng = np.random.default_rng(0)
    edges = [(0, 1), (2, 1), (2, 3)]
    components = []
    for component_edges in (edges, edges[::-1], edges[:1]):
        couplings = dict(zip(component_edges, rng.normal(size=3)))
        fields = dict(enumerate(rng.normal(size=4)))
        components.append(TreeIsing(couplings, fields=fields))
    model = TreeMixture(components, weights=[1, 2, 3])
    network = model.to_bayesian_network(root=3, selector="group")
    assert network.check_model()
    assert set(network.predecessors(2)) == {"group", 3}
    engine = VariableElimination(network)
    assert_allclose(engine.query([0], {3: 1}).values, model.query([0], {3: 1}).values)
    assert_allclose(engine.query(["group"], {3: 1}).values, model.memberships({3: 1}))


def test_to_bayesian_network_with_cycle_in_edge_union_raises_value_error():
    with pytest.raises(ValueError, match="do not share a tree.*cycle.*to_markov_network"):
        build_random_mixture(6, 3).to_bayesian_network()


def test_to_markov_network_with_variable_as_selector_raises_value_error():
    with pytest.raises(ValueError, match="selector='A' is already the name of a variable"):
        TreeMixture([ABC_MODEL]).to_markov_network(selector="A")


def test_inference_with_likelihood_below_float_range_equals_closed_form():
    model = TreeMixture([build_star_model(1600, 0.9), build_star_model(1600, 0.9001)])
    row = np.r_[np.nan, np.ones(801), np.zeros(799)][None]
    log_edge_probabilities = np.log([[0.9, 0.1], [0.9001, 0.0999]])  # [component, is mismatch]
    edge_counts = [[799, 801], [801, 799]]  # [is mismatch, hub state]
    log_joint = log_edge_probabilities @ edge_counts + np.log(0.25)
    assert model.log_prob(row)[0] == pytest.approx(logsumexp(log_joint), rel=1e-12)
    posterior = np.exp(log_joint - logsumexp(log_joint))
    assert_allclose(model.memberships(row)[0], posterior.sum(axis=1), rtol=1e-9)
    assert model.posteriors(row)[0, 0] == pytest.approx(posterior[:, 1].sum(), rel=1e-9)
    evidence = dict(enumerate(row[0, 1:].astype(int).tolist()))
    assert_allclose(model.query(["hub"], evidence).values, posterior.sum(axis=0), rtol=1e-9)


def test_posteriors_impute_and_memberships_with_impossible_row_raise_with_its_label():
    component = TreeIsing.from_correlations({("a", "b"): 1.0})
    model = TreeMixture([component, component])
    rows = pd.DataFrame({"a": [1], "b": [-1]}, index=["x"])
    for method in (model.posteriors, model.impute, model.memberships):
        with pytest.raises(ValueError, match="row 'x'.*impossible"):
            method(rows)


def test_sample_with_evidence_matches_posterior_for_any_n_jobs():
    model = build_random_mixture(5, 9)
    rows = model.sample(500_000, evidence={4: 1}, seed=0, n_jobs=2)
    assert rows.equals(model.sample(500_000, evidence={4: 1}, seed=0, n_jobs=1))
    assert rows[4].all()
    actual_counts = oracle.compute_empirical_joint(rows.to_numpy()[:, :4]).ravel() * len(rows)
    expected_counts = model.query(range(4), {4: 1}).values.ravel() * len(rows)
    assert chisquare(actual_counts, expected_counts).pvalue > 0.01


def test_certify_identity_test_and_local_tv_bounds_on_large_mixtures_are_consistent():
    model = build_random_mixture(40, 3)
    true_model = build_random_mixture(40, 3, seed=1)
    rows = true_model.sample(20_000, seed=0)
    interval = certify(model, rows)
    distance = local_tv(model, true_model).value
    assert interval.lower < distance < interval.upper < interval.lower + 0.05
    assert identity_test(rows[:2000], true_model, seed=0, simulations=99).pvalue > 0.05
    assert identity_test(rows[:2000], model, seed=0, simulations=99).pvalue < 0.001
    bounds = local_tv_bounds(model, true_model, k=8)
    assert local_tv(model, true_model, k=3).value < bounds.lower <= bounds.upper
    assert marginal_tv(model, true_model, bounds.variables) == pytest.approx(bounds.lower)
    with pytest.raises(TooWide):
        kl_divergence(model, true_model)


def test_constructor_with_reordered_component_aligns_variables_and_states():
    component = TreeIsing({("a", "b"): 1.0}, fields={"a": 0.5})
    reordered = TreeIsing({("b", "a"): -1.0}, fields={"a": -0.5}, states={"a": (1, -1)})
    model = TreeMixture([component, reordered])
    assert local_tv(model, model.components[0]).value < 1e-12
    assert model.relabel({"a": "z"}).components[1].variables == ("z", "b")


@pytest.mark.parametrize(
    ("components", "weights", "message"),
    [
        ([], None, "at least one"),
        ([ABC_MODEL, TreeIsing({("A", "B"): 1.0})], None, "0 and 1 .* only the first has 'C'"),
        ([ABC_MODEL, build_abc_model("xy")], None, "0 and 1 .* different states: 'A'"),
        ([ABC_MODEL, ABC_MODEL], [1, -2], "weight 1 is -2"),
        ([ABC_MODEL, ABC_MODEL], [np.nan, 1], "weight 0 is nan"),
        ([ABC_MODEL, ABC_MODEL], [0, 0], "all zero"),
        ([ABC_MODEL, ABC_MODEL], [1], "each of the 2 components"),
        ([ABC_MODEL, ABC_MODEL], ["x", "y"], "array of real numbers"),
    ],
)
def test_constructor_with_invalid_arguments_raises_value_error(components, weights, message):
    with pytest.raises(ValueError, match=message):
        TreeMixture(components, weights)


@given(generate_mixtures())
def test_load_and_unpickle_restore_equal_mixture_with_same_edge_order(tmp_path, case):
    expected = case.model
    expected_edges = [component.edges for component in expected.components]
    path = tmp_path / "mixture.json"
    expected.save(path)
    for actual in (TreeMixture.load(path), pickle.loads(pickle.dumps(expected))):
        assert actual == expected
        assert hash(actual) == hash(expected)
        assert [component.edges for component in actual.components] == expected_edges


def test_get_profiles_with_edges_matches_enumerated_marginals():
    rng = np.random.default_rng(0)
    model = TreeMixture([build_random_model(4, rng) for _ in range(3)])
    profiles = model.get_profiles()
    assert tuple(profiles.columns) == model.variables
    for index, component in enumerate(model.components):
        joint = oracle.compute_network_joint(component.to_markov_network(), model.states)
        expected = [oracle.marginalize(joint, [j])[1] for j in range(4)]
        assert_allclose(profiles.loc[index], expected)
