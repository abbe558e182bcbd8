import numpy as np
import pytest
from hypothesis import given
from pgmpy.readwrite import BIFReader

import oracle
from examples import (
    build_abc_model,
    build_markov_network,
    build_random_model,
    generate_case_tuples,
    generate_network_pairs,
    generate_pairs_on_one_tree,
    get_data_path,
)
from pgm_treeising import TreeIsing, hellinger, kl_divergence, local_tv, marginal_tv, symmetric_kl


@given(generate_case_tuples(2) | generate_pairs_on_one_tree() | generate_network_pairs())
def test_divergences_on_small_models_match_enumeration(cases):
    (p, joint_p), (q, joint_q) = cases
    assert kl_divergence(p, q) == pytest.approx(oracle.compute_kl(joint_p, joint_q), abs=1e-11)
    assert hellinger(p, q) == pytest.approx(oracle.compute_hellinger(joint_p, joint_q), abs=1e-11)


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_symmetric_kl_on_different_large_trees_matches_exponential_family_identity(shape):
    rng = np.random.default_rng(0)
    p = build_random_model(400, rng, shape, strength=3)
    q = build_random_model(400, rng, "chain", strength=3)
    moment_differences = p.correlations() - q.correlations()
    mean_differences = p.means() - q.means()

    def compute_inner_product(model):
        couplings = model.couplings.items()
        coupling_term = sum(theta * moment_differences.loc[edge] for edge, theta in couplings)
        field_term = sum(theta * mean_differences[v] for v, theta in model.fields.items())
        return coupling_term + field_term

    expected = compute_inner_product(p) - compute_inner_product(q)
    assert symmetric_kl(p, q) == pytest.approx(expected)


def test_divergences_from_product_of_marginals_match_reference_values():
    model = build_abc_model()
    independent_model = TreeIsing.from_correlations({}, means=model.means(), states=(0, 1))
    assert kl_divergence(model, independent_model) == pytest.approx(0.376360, abs=1e-6)
    assert kl_divergence(independent_model, model) == pytest.approx(0.465213, abs=1e-6)
    assert hellinger(model, independent_model) == pytest.approx(0.315949, abs=1e-6)


@pytest.mark.parametrize("compute_divergence", [kl_divergence, symmetric_kl, hellinger])
def test_divergences_between_two_rootings_of_one_model_are_zero(compute_divergence):
    model = build_abc_model()
    actual = compute_divergence(model.to_bayesian_network("A"), model.to_bayesian_network("C"))
    assert actual < 1e-15


def test_divergences_on_agrum_networks_match_published_values():
    p = BIFReader(get_data_path("models/bnP.bif")).get_model()
    q = BIFReader(get_data_path("models/bnQ.bif")).get_model()
    assert kl_divergence(p, q) / np.log(2) == pytest.approx(0.241864114, abs=1e-8)
    assert kl_divergence(q, p) / np.log(2) == pytest.approx(0.399826689, abs=1e-8)
    assert np.sqrt(2) * hellinger(p, q) == pytest.approx(0.321089688, abs=1e-8)
    assert [local_tv(p, q, k).value for k in (1, 2)] == pytest.approx([0.12, 0.16])


def test_divergences_of_tiny_perturbation_on_shared_tree_keep_relative_precision():
    epsilon = 1e-10
    fisher_information = 1 - np.tanh(0.5) ** 2
    p = TreeIsing({(0, 1): 0.5, (1, 2): 0.3})
    q = TreeIsing({(0, 1): 0.5 + epsilon, (1, 2): 0.3})
    assert kl_divergence(p, q) / epsilon**2 == pytest.approx(fisher_information / 2, rel=1e-4)
    assert hellinger(p, q) / epsilon == pytest.approx(np.sqrt(fisher_information / 8), rel=1e-4)
    assert marginal_tv(p, q, [0, 1]) / epsilon == pytest.approx(fisher_information / 2, rel=1e-4)


def test_divergences_of_tiny_perturbation_on_different_graphs_keep_relative_precision():
    epsilon = 1e-10
    p = TreeIsing({(0, 1): epsilon, (1, 2): 0}, states=(0, 1))
    uniform_tree = TreeIsing({(0, 2): 0, (1, 2): 0}, states=(0, 1))
    cycle_edges = [(0, 1), (1, 2), (2, 0)]
    uniform_cycle = build_markov_network([(edge, np.ones((2, 2))) for edge in cycle_edges])
    for q in (uniform_tree, uniform_cycle):
        assert kl_divergence(p, q) / epsilon**2 == pytest.approx(1 / 2, rel=1e-4)
        assert hellinger(p, q) / epsilon == pytest.approx(np.sqrt(1 / 8), rel=1e-4)


def test_kl_divergence_is_infinite_for_zero_probability_but_not_for_underflow():
    uniform_model = TreeIsing({(0, 1): 0})
    strong_model = TreeIsing({(0, 1): 1000})
    assert kl_divergence(uniform_model, strong_model) == pytest.approx(1000 - np.log(2))
    assert kl_divergence(strong_model, TreeIsing({(0, 1): np.inf})) == np.inf


@pytest.mark.parametrize("coupling", [5, 15, 20, 100])
def test_kl_divergence_of_nearly_equivalent_trees_keeps_relative_precision(coupling):
    p = TreeIsing({(0, 1): coupling, (1, 2): 1})
    q = TreeIsing({(0, 1): coupling, (0, 2): 1})
    expected = 2 * np.tanh(1) / (1 + np.exp(2 * coupling))
    assert kl_divergence(p, q) == pytest.approx(expected, rel=1e-8, abs=1e-30)
