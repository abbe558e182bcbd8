"""`certify`, `posterior_interval` and `two_sample_test` on variables with over two states."""

import math
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, hypergeom

import oracle
from examples import build_markov_network, mask_values
from pgm_treeising import TooWide, certify, posterior_interval, two_sample_test

ROWS = pd.DataFrame(
    {
        "level": ["low", "mid", "high", "high", None, "high", "low"] * 10,
        "ill": ["no", "no", "yes", "no", "yes", "yes", "yes"] * 10,
        "id": range(70),
    }
)


def enumerate_events(first, second):
    """Yield the variables of each event, and a function that marks the rows that have it."""
    states = {name: sorted({*first[name].dropna(), *second[name].dropna()}) for name in first}
    for name, values in states.items():
        for value in values[1:] if len(values) == 2 else values:
            yield [name], lambda rows, value=value: rows[:, 0] == value
    for u, v in combinations(states, 2):
        for cell in product(states[u], states[v]):
            yield [u, v], lambda rows, cell=cell: (rows == cell).all(axis=1)
        if len(states[u]) == len(states[v]) == 2:
            yield [u, v], lambda rows: rows[:, 0] == rows[:, 1]


@settings(max_examples=10)
@given(st.permutations([2, 2, 3, 4]), st.sampled_from([0, 0.2]), st.integers(0, 99))
def test_two_sample_test_matches_enumerated_fisher_tests(shape, missing_rate, seed):
    rng = np.random.default_rng(seed)
    first, second = (pd.DataFrame(rng.integers(0, shape, (size, 4))) for size in (150, 200))
    second.iloc[:140, 1] = second.iloc[:140, 0] % shape[1]
    groups = [mask_values(rows, missing_rate, rng) for rows in (first, second)]
    tests = []
    for names, has_event in enumerate_events(*groups):
        marks = [has_event(rows[names].dropna().to_numpy()) for rows in groups]
        pooled = np.concatenate(marks)
        parameters = (len(pooled), pooled.sum(), len(marks[0]))
        count = marks[0].sum()
        tail = min(hypergeom.cdf(count, *parameters), hypergeom.sf(count - 1, *parameters))
        tests.append((tail, tuple(names), [mark.mean() for mark in marks]))
    tail, variables, shares = min(tests)
    actual = two_sample_test(*groups)
    assert actual.pvalue == pytest.approx(min(1, 2 * len(tests) * tail), rel=1e-6, abs=0)
    assert actual.variables == variables
    assert actual.shares == pytest.approx(shares)


def test_two_sample_test_with_state_in_one_group_reports_its_name():
    first = pd.DataFrame({"level": ["low", "mid"] * 50})
    second = pd.DataFrame({"level": ["low", "mid", "high", "high"] * 25})
    assert two_sample_test(first, second)[1:] == (("level",), "high", (0, 0.5))
    assert two_sample_test(first, pd.concat([first, second[2:3]])).pvalue == 1


def test_two_sample_test_with_invalid_multistate_group_raises_descriptive_error():
    with pytest.raises(ValueError, match="'id' is an identifier"):
        two_sample_test(ROWS, ROWS)
    with pytest.raises(ValueError, match="group b is empty"):
        two_sample_test(ROWS[["level"]], ROWS[["level"]][:0])
    rows = pd.DataFrame({"zip": np.arange(14_000) // 2})
    with pytest.raises(TooWide, match="limit is 6,000 states. Column 'zip'"):
        two_sample_test(rows, rows)


@pytest.mark.parametrize(
    ("target", "state", "evidence", "counts"),
    [
        ("level", "high", {"ill": "yes"}, (20, 30)),
        ("level", " MID", None, (10, 60)),
        ("ill", None, {"level": "high"}, (20, 30)),
        ("ill", "no", {"level": "high"}, (10, 30)),
        ("ill", "no", None, (30, 70)),
    ],
)
def test_posterior_interval_matches_scipy_exact_interval(target, state, evidence, counts):
    actual = posterior_interval(ROWS, target, evidence, target_state=state)
    expected = binomtest(*counts).proportion_ci()
    assert actual == pytest.approx((*expected, counts[0] / counts[1], counts[1]))


def test_posterior_interval_counts_no_rows_for_declared_but_unobserved_state():
    states = ["low", "mid", "high", "top"]
    categorical = ROWS.astype({"level": pd.CategoricalDtype(states)})
    for rows, options in [(categorical, {}), (ROWS, {"states": {"level": states}})]:
        assert posterior_interval(rows, "ill", {"level": "top"}, **options).rows == 0
        actual = posterior_interval(rows, "level", None, target_state="top", **options)
        assert (actual.share, actual.rows) == (0, 60)


@pytest.mark.parametrize(
    ("target", "state", "evidence", "message"),
    [
        ("level", None, None, "'level' has 3 states .* target_state="),
        ("level", "top", None, "'top' is not a state of 'level'"),
        ("ill", None, {"level": "top"}, "'top' is not a state of 'level'"),
        ("ill", None, {"id": 3}, "'id' is an identifier"),
    ],
)
def test_posterior_interval_with_invalid_query_names_column(target, state, evidence, message):
    with pytest.raises(ValueError, match=message):
        posterior_interval(ROWS, target, evidence, target_state=state)


def test_certify_takes_union_bound_over_events_of_largest_pair():
    rng = np.random.default_rng(0)
    shape = (3, 2, 4)
    potentials = rng.uniform(0.1, 1, shape)
    model = build_markov_network([("abc", potentials)])
    rows = rng.integers(0, shape, (5000, 3))
    joint = oracle.compute_empirical_joint(rows, shape)
    distance = oracle.compute_local_tv(potentials / potentials.sum(), joint, 2)
    radius = math.sqrt(math.log(3 * (2**12 - 2) / 0.05) / (2 * 5000))
    table = pd.DataFrame(rows, columns=list("abc"))
    assert certify(model, table)[:3] == pytest.approx(
        (distance - radius, distance + radius, distance)
    )
    patterns = table.value_counts().reset_index()
    weights = patterns.pop("count")
    assert certify(model, patterns, weights=weights).upper == pytest.approx(distance + radius)
    with pytest.raises(ValueError, match="column 'c' holds 4"):
        certify(model, table.assign(c=table["c"] + 1))
