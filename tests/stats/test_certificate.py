import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from examples import (
    build_abc_model,
    build_bayesian_network,
    build_grid_network,
    draw_rows,
    generate_cases,
    generate_mixtures,
    generate_networks,
    mask_values,
)
from pgm_treeising import TreeIsing, certify, chow_liu, local_tv, marginal_tv, moment_match
from pgm_treeising.distributions.dispatch import read_model
from pgm_treeising.parallel import ParallelExecutor

ABC_MODEL = build_abc_model()
ROWS = ABC_MODEL.sample(400, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))

MODELS_AND_JOINTS = st.one_of(
    (generate_cases() | generate_mixtures()).map(lambda case: (case.model, case.joint)),
    st.lists(st.integers(2, 3), min_size=1, max_size=4).flatmap(generate_networks),
)


def count_available_cases(rows, subset, shape):
    """Return the contingency table of the rows that observe every variable in `subset`."""
    complete_rows = rows[list(subset)].dropna().to_numpy()
    if not len(complete_rows):
        return np.zeros(shape)
    return oracle.compute_empirical_joint(complete_rows, shape) * len(complete_rows)


def compute_expected_certificate(joint, rows, k, held_out, gaps):
    """Return (lower, upper, observed) at delta=0.05, by enumerating the subsets."""
    delta = 0.025 if held_out else 0.05
    event_count = 2 ** math.prod(sorted(joint.shape)[-k:]) - 2
    lower_exponent = math.log(math.comb(joint.ndim, k) * event_count / delta)
    upper_exponent = -math.log(delta) if held_out else lower_exponent
    subset_results = []
    for subset in combinations(range(joint.ndim), k):
        marginal = oracle.marginalize(joint, subset)
        counts = count_available_cases(rows, subset, marginal.shape)
        distance = abs(counts / counts.sum() - marginal).sum() / 2
        if gaps == "unrelated":
            row_count = counts.sum()
            min_distance = distance
            max_distance = distance
        else:
            row_count = len(rows)
            min_distance = (counts / row_count - marginal).clip(min=0).sum()
            max_distance = (marginal - counts / row_count).clip(min=0).sum()
        lower = min_distance - (lower_exponent / 2 / row_count) ** 0.5
        upper = max_distance + (upper_exponent / 2 / row_count) ** 0.5
        subset_results.append([lower, upper, distance])
    return np.max(subset_results, axis=0).clip(0, 1).tolist()


@given(MODELS_AND_JOINTS, st.integers(1, 4), st.booleans(), st.booleans(), st.integers(0, 99))
def test_certify_with_missing_values_and_weights_matches_formula(
    case, k, held_out, is_weighted, seed
):
    model, joint = case
    rng = np.random.default_rng(seed)
    k = min(k, joint.ndim)
    table = mask_values(pd.DataFrame(draw_rows(joint + 0.02, 150, rng)), 0.2, rng)
    weights = rng.integers(0, 40, 150) if is_weighted else None
    if is_weighted:
        weights[0] = 1  # identifies the weights as frequencies
    expanded_rows = table.loc[table.index.repeat(weights if is_weighted else 1)]
    for gaps in ("unrelated", "any"):
        lower, upper, observed = compute_expected_certificate(
            joint, expanded_rows, k, held_out, gaps
        )
        actual = certify(model, table, k, held_out=held_out, gaps=gaps, weights=weights)
        assert (actual.lower, actual.upper, actual.observed) == pytest.approx(
            (lower, upper, observed)
        )
    options = {"gaps": "unrelated", "weights": weights}
    distance, variables = local_tv(table, model, k, **options)
    assert distance == pytest.approx(observed)
    assert marginal_tv(model, table, variables, **options) == pytest.approx(observed)


def test_certify_with_value_dependent_missingness_covers_zero_only_by_default():
    rows = ABC_MODEL.sample(20_000, seed=0).astype(float)
    rows["B"] = rows["B"].mask((rows["A"] == 1) & (rows.index % 4 > 0))
    assert certify(ABC_MODEL, rows, gaps="unrelated").lower > 0.1
    assert certify(ABC_MODEL, rows).lower == 0


def test_certify_contains_zero_when_all_missing_rows_are_sorted_last():
    truth = TreeIsing({("a", "b"): 1.0}, states=(0, 1))
    rows = truth.sample(4000, seed=0).astype(float)
    rows[(rows["a"] == 1) & (np.random.default_rng(0).random(4000) < 0.7)] = np.nan
    patterns = rows.value_counts(dropna=False).reset_index()
    expected = certify(truth, rows)
    assert expected.lower == 0
    assert certify(truth, rows.sort_values("a")) == expected
    actual = certify(truth, patterns[["a", "b"]], weights=patterns["count"])
    assert actual[:3] == pytest.approx(expected[:3])


def test_certify_contains_zero_when_all_missing_rows_are_interleaved():
    rows = ABC_MODEL.sample(5000, seed=0).astype(float)
    rows[(rows["A"] == 1) & (rows.index % 2 == 0)] = np.nan
    assert certify(ABC_MODEL, rows).lower == 0


def test_certify_ignores_all_missing_rows_when_missing_completely_at_random():
    padded_rows = pd.concat([ROWS, ROWS[:100] * np.nan], ignore_index=True)
    assert certify(ABC_MODEL, padded_rows, gaps="unrelated") == certify(ABC_MODEL, ROWS)


def test_certify_with_never_observed_pair_returns_upper_bound_one():
    rows = INCOMPLETE_ROWS.assign(A=INCOMPLETE_ROWS["A"].mask(INCOMPLETE_ROWS["C"].notna()))
    assert certify(ABC_MODEL, rows, gaps="unrelated").upper == 1


def test_certify_tree_against_grid_source_covers_true_error():
    rng = np.random.default_rng(0)
    truth = build_grid_network(3, rng)
    rows = read_model(truth).sample(200_000, rng, ParallelExecutor())
    model = chow_liu(rows)
    interval = certify(model, rows)
    assert 0 < interval.lower < local_tv(truth, model).value < interval.upper
    pair_count = math.comb(9, 2)
    event_count = 2**4 - 2
    expected_radius = np.sqrt(np.log(pair_count * event_count / 0.05) / (2 * len(rows)))
    assert interval.upper - interval.observed == pytest.approx(expected_radius)


def test_certify_with_three_states_counts_six_events():
    uniform_network = build_bayesian_network({"x": [[1 / 3]] * 3})
    interval = certify(uniform_network, np.arange(300)[:, None] % 3)
    assert interval.upper == pytest.approx(np.sqrt(np.log(6 / 0.05) / 600))


def test_certify_with_variables_selected_on_same_rows_keeps_coverage():
    rng = np.random.default_rng(0)
    miss_count = 0
    for _ in range(60):
        rows = pd.DataFrame(rng.integers(2, size=(500, 100)))
        correlations = np.triu(np.corrcoef(rows.T), k=1)
        strongest_pair = np.unravel_index(abs(correlations).argmax(), correlations.shape)
        model = moment_match(rows, [strongest_pair])
        true_error = local_tv(model, TreeIsing({strongest_pair: 0.0}, states=(0, 1))).value
        interval = certify(model, rows)
        miss_count += not interval.lower <= true_error <= interval.upper
    assert miss_count <= 3


@pytest.mark.parametrize(
    ("options", "message"), [({"gaps": "random"}, "not 'random'"), ({"delta": np.nan}, "delta")]
)
def test_certify_with_invalid_option_raises_descriptive_error(options, message):
    with pytest.raises(ValueError, match=message):
        certify(ABC_MODEL, INCOMPLETE_ROWS, **options)
