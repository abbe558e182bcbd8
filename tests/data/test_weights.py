"""Frequency and sampling weights, through each function that accepts them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oracle
import pgm_treeising as pt
from examples import build_random_model, compute_joint, mask_values
from pgm_treeising import plot

LEARNERS = {
    "chow_liu": lambda rows, weights: pt.chow_liu(rows, weights=weights).correlations(),
    "bic": lambda rows, weights: pt.chow_liu(rows, weights=weights, penalty="bic").correlations(),
    "chunks": lambda rows, weights: pt.chow_liu(
        pt.PairCounts(rows[:99], weights=weights[:99])
        + pt.PairCounts(rows[99:], weights=weights[99:])
    ).correlations(),
    "moment_match": lambda rows, weights: pt.moment_match(
        rows, [(0, 1), (1, 2)], weights=weights
    ).correlations(),
    "prediction_tree": lambda rows, weights: pt.prediction_tree(
        rows, weights=weights, seed=0
    ).correlations(),
    "tree_mixture": lambda rows, weights: pt.tree_mixture(
        rows, weights=weights, seed=0
    ).correlations(),
    "edge_support": lambda rows, weights: pt.edge_support(
        rows, weights=weights, resamples=3, seed=0
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learn", LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize("scale", [1e-200, 1e20, 1e200])
def test_learner_is_invariant_to_scale_of_sampling_weights(learn, missing_rate, scale):
    rng = np.random.default_rng(0)
    rows = mask_values(build_random_model(6, rng).sample(300, seed=0), missing_rate, rng)
    weights = rng.random(300) + 0.01
    assert_allclose(learn(rows, scale * weights), learn(rows, weights), atol=1e-7)


SURVEY_SOURCE = pt.TreeIsing({(0, 1): 0.6}, variables=range(10), states=(0, 1))
SURVEY = SURVEY_SOURCE.sample(400, seed=0)
POPULATION_WEIGHTS = np.random.default_rng(0).lognormal(8, 0.7, 400).round()
WEIGHTED_CALLS = {
    "chow_liu": lambda **options: pt.chow_liu(SURVEY, penalty="bic", **options).correlations(),
    "moment_match": lambda **options: pt.moment_match(SURVEY, [(0, 1)], **options).correlations(),
    "PairCounts": lambda **options: pt.chow_liu(pt.PairCounts(SURVEY, **options)).correlations(),
    "prediction_tree": lambda **options: pt.prediction_tree(SURVEY, seed=0, **options).means(),
    "tree_mixture": lambda **options: pt.tree_mixture(SURVEY, seed=0, **options).correlations(),
    "certify": lambda **options: pt.certify(SURVEY_SOURCE, SURVEY, **options)[:3],
    "local_tv": lambda **options: pt.local_tv(SURVEY_SOURCE, SURVEY, **options).value,
    "marginal_tv": lambda **options: pt.marginal_tv(SURVEY_SOURCE, SURVEY, [0], **options),
    "posterior_error": lambda **options: pt.posterior_error(
        SURVEY_SOURCE, SURVEY, 0, [1], **options
    ),
    "pair_errors": lambda **options: (
        plot.pair_errors(SURVEY_SOURCE, SURVEY, **options).images[0].get_array()
    ),
    "compare_learners": lambda **options: pt.compare_learners(
        SURVEY, [pt.chow_liu], sizes=[200], repeats=1, seed=0, **options
    )[["local_tv", "log_likelihood"]],
}


@pytest.mark.parametrize("call", WEIGHTED_CALLS.values(), ids=WEIGHTED_CALLS)
def test_ambiguous_integer_weights_raise_error_that_names_both_types(call):
    with pytest.raises(ValueError, match='weight_type="frequency".*weight_type="sampling"'):
        call(weights=POPULATION_WEIGHTS)


@pytest.mark.parametrize("call", WEIGHTED_CALLS.values(), ids=WEIGHTED_CALLS)
def test_declared_sampling_weights_give_result_of_fractional_weights(call):
    expected = call(weights=POPULATION_WEIGHTS * 1.0001e-3)
    actual = call(weights=POPULATION_WEIGHTS, weight_type="sampling")
    assert_allclose(actual, expected, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize("call", WEIGHTED_CALLS.values(), ids=WEIGHTED_CALLS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "survey"}, "weight_type must be .* not 'survey'"),
        ({"weights": np.full(400, 1.5), "weight_type": "frequency"}, "some are fractional"),
        ({"weights": np.full(400, 1e20), "weight_type": "frequency"}, "they sum to 4e\\+22"),
    ],
)
def test_invalid_weight_type_raises_error(call, options, message):
    with pytest.raises(ValueError, match=message):
        call(**options)


def test_certify_with_sampling_weights_uses_kish_sample_size():
    weights = POPULATION_WEIGHTS
    certificate = pt.certify(SURVEY_SOURCE, SURVEY, weights=weights, weight_type="sampling")
    unweighted = pt.certify(SURVEY_SOURCE, SURVEY)
    effective_size = weights.sum() ** 2 / (weights**2).sum()
    expected_radius = (unweighted.upper - unweighted.observed) * np.sqrt(400 / effective_size)
    empirical = np.zeros((2,) * 10)
    np.add.at(empirical, tuple(SURVEY.to_numpy().T), weights / weights.sum())
    assert certificate.observed == pytest.approx(
        oracle.compute_local_tv(compute_joint(SURVEY_SOURCE), empirical, 2)
    )
    assert certificate.upper - certificate.observed == pytest.approx(expected_radius)
    assert certificate.lower == 0


def test_chow_liu_bic_with_sampling_weights_finds_no_noise_edge():
    model = pt.chow_liu(SURVEY, weights=POPULATION_WEIGHTS, weight_type="sampling", penalty="bic")
    assert (0, 1) in model.edges
    assert len(model.edges) <= 3


@pytest.mark.parametrize("chunk_size", [1, 3, 8])
def test_pattern_counts_are_frequencies_for_any_chunking(chunk_size):
    rows = SURVEY[[0, 1, 2]]
    patterns = rows.value_counts().reset_index()
    counts = patterns.pop("count")
    assert counts.min() > 1
    starts = range(0, len(patterns), chunk_size)
    chunks = [slice(start, start + chunk_size) for start in starts]
    total = sum(pt.PairCounts(patterns[chunk], weights=counts[chunk]) for chunk in chunks)
    assert pt.chow_liu(total, penalty="bic") == pt.chow_liu(rows, penalty="bic")
    with pytest.raises(ValueError, match="weight_type"):
        pt.chow_liu(total + total)  # the rows are not distinct


def test_moment_match_on_some_columns_of_pattern_counts_infers_frequencies():
    patterns = SURVEY[[0, 1, 2]].value_counts().reset_index()
    actual = pt.moment_match(patterns, [(0, 1)], weights=patterns["count"])
    assert actual == pt.moment_match(SURVEY, [(0, 1)])


def test_pair_counts_infer_weight_type_from_all_chunks():
    weights = np.repeat([1, 50], 200)
    chunks = [pt.PairCounts(SURVEY[rows], weights=weights[rows]) for rows in np.s_[:200, 200:]]
    expected = pt.chow_liu(SURVEY, weights=weights, weight_type="frequency", penalty="bic")
    assert pt.chow_liu(sum(chunks), penalty="bic") == expected


def test_pair_counts_with_different_declared_weight_types_do_not_add():
    frequency, sampling = (
        pt.PairCounts(SURVEY, weights=POPULATION_WEIGHTS, weight_type=weight_type)
        for weight_type in ("frequency", "sampling")
    )
    with pytest.raises(ValueError, match="other rows were counted with weight_type='frequency'"):
        frequency + sampling
