from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteMLE
from scipy.special import entr

import oracle
from examples import build_abc_model, build_bayesian_network, build_markov_network, mask_values
from pgm_treeising import TreeIsing, chow_liu, compare_learners, local_tv, moment_match


def test_compare_learners_with_fixed_models_reports_their_scores():
    truth = build_abc_model()
    wrong_model = moment_match(truth, [("A", "B"), ("A", "C")])
    learners = {"truth": lambda _: truth.to_markov_network(), "wrong": lambda _: wrong_model}
    results = compare_learners(truth, learners, sizes=[10], repeats=1, seed=0).set_index("learner")
    assert results["local_tv"].tolist() == pytest.approx([0, local_tv(truth, wrong_model).value])
    assert results["wrong_edges"].tolist() == results["missed_edges"].tolist() == [0, 1]
    assert results.loc["truth", "log_likelihood"] == pytest.approx(-truth.entropy(), abs=0.03)
    assert results["error"].isna().all()


def test_compare_learners_on_ternary_cycle_matches_entropy_and_counts_wrong_edges():
    rng = np.random.default_rng(0)
    cycle_edges = ["ab", "bc", "cd", "da"]
    truth = build_markov_network([(edge, rng.uniform(0.3, 3, (3, 3))) for edge in cycle_edges])
    all_edges = list(combinations("abcd", 2))
    learners = {
        "truth": lambda _: truth,
        "complete": lambda rows: DiscreteBayesianNetwork(all_edges).fit(rows),
    }
    results = compare_learners(truth, learners, sizes=[50_000], repeats=1, seed=0)
    entropy = entr(oracle.compute_network_joint(truth, dict.fromkeys("abcd", range(3)))).sum()
    assert results["log_likelihood"].tolist() == pytest.approx([-entropy] * 2, abs=0.03)
    assert results["local_tv"].max() < 0.015
    assert results["wrong_edges"].tolist() == [0, 2]


def test_compare_learners_on_table_makes_disjoint_reproducible_split():
    rows = build_abc_model().sample(500, seed=0)
    training_tables = []

    def record_and_fit(table):
        training_tables.append(table)
        return chow_liu(table)

    results = compare_learners(rows, [record_and_fit], sizes=[50, 400], repeats=2, seed=1)
    assert results["wrong_edges"].isna().all()
    small_table, large_table = training_tables[:2]
    test_rows = rows.drop(large_table.index)
    expected = chow_liu(small_table).log_prob(test_rows).mean()
    assert results["log_likelihood"][0] == pytest.approx(expected)
    second_results = compare_learners(rows, [record_and_fit], sizes=[50, 400], repeats=2, seed=1)
    assert results.drop(columns="seconds").equals(second_results.drop(columns="seconds"))


@pytest.mark.parametrize("truth", [build_abc_model(), build_abc_model().sample(200, seed=0)])
def test_compare_learners_with_failing_learners_records_errors_and_continues(truth):
    def delete_column_and_fit(table):
        del table["B"]
        return chow_liu(table)

    learners = {
        "raises": lambda _: 1 / 0,
        "drops_column": delete_column_and_fit,
        "returns_none": lambda _: None,
        "valid": chow_liu,
    }
    results = compare_learners(truth, learners, sizes=[100], repeats=1, seed=0).set_index("learner")
    assert results["local_tv"].notna().tolist() == [False, False, False, True]
    assert "ZeroDivisionError" in results.loc["raises", "error"]
    assert "dropped 'B'" in results.loc["drops_column", "error"]


def test_compare_learners_with_size_equal_to_row_count_raises():
    with pytest.raises(ValueError, match="sizes must be less than the table's 100 rows"):
        compare_learners(build_abc_model().sample(100, seed=0), [chow_liu], sizes=[100])


@pytest.mark.parametrize(("states", "field"), [((-1, 1), 9), ((1, 2), -9)])
def test_compare_learners_with_constant_training_columns_scores_without_error(states, field):
    truth = TreeIsing({(0, 1): 0}, fields=dict.fromkeys((0, 1), field), states=states)
    results = compare_learners(truth, chow_liu, sizes=1e2, seed=np.random.RandomState(0))
    assert results["error"].isna().all()
    assert results["local_tv"].max() < 0.01


def test_compare_learners_above_max_work_raises_before_fitting():
    truth = TreeIsing({}, variables=range(500))
    calls = []
    with pytest.raises(ValueError, match="max_work"):
        compare_learners(truth, {"spy": calls.append}, sizes=[10], k=6)
    assert not calls


@pytest.mark.parametrize(("training_states", "expected"), [(["x"], 0.5), (["x", "y"], 0.2)])
def test_compare_learners_gives_unobserved_state_probability_zero(training_states, expected):
    truth = build_bayesian_network({("a",): [[0.5], [0.3], [0.2]], ("b", "a"): np.eye(3)}, "xyz")

    def fit_filtered_rows(rows):
        filtered_rows = rows[rows["a"].isin(training_states)].astype(str)
        return DiscreteBayesianNetwork([("a", "b")]).fit(filtered_rows)

    scores = compare_learners(truth, [fit_filtered_rows], sizes=[4000], repeats=1, seed=0).iloc[0]
    assert scores["local_tv"] == pytest.approx(expected)
    assert scores["log_likelihood"] == -np.inf
    assert scores["wrong_edges"] == 0


def test_compare_learners_with_missing_values_and_weights_matches_expanded_table():
    table = mask_values(build_abc_model().sample(50_000, seed=0), 0.2, np.random.default_rng(0))
    patterns = table.value_counts(dropna=False).reset_index()
    counts = patterns.pop("count")
    options = {"sizes": [10_000], "repeats": 1, "seed": 0, "gaps": "unrelated"}
    expected = compare_learners(table, [chow_liu], **options).iloc[0]
    actual = compare_learners(patterns, [chow_liu], weights=counts, **options).iloc[0]
    assert max(expected["local_tv"], actual["local_tv"]) < 0.02
    assert actual["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=0.01)


def build_multistate_rows():
    """Return 300 rows, of which only the last has the state "rare"."""
    rng = np.random.default_rng(0)
    levels = [*rng.choice(["low", "mid", "high"], 299), "rare"]
    return pd.DataFrame({"a": levels, "b": rng.integers(0, 3, 300), "c": rng.random(300) < 0.5})


@pytest.mark.parametrize("is_categorical", [False, True])
@pytest.mark.parametrize("extra_states", [None, [], ["unused"]])
def test_compare_learners_on_multistate_table_matches_enumeration(is_categorical, extra_states):
    rows = build_multistate_rows()
    states = {"a": ["rare", "low", "mid", "high", *(extra_states or [])], "b": [0, 1, 2]}
    states["c"] = [False, True]
    if is_categorical:
        rows = rows.astype("category")
    fits = []

    def fit_chain(training_rows):
        estimator = DiscreteMLE(state_names=None if extra_states is None else states)
        network = DiscreteBayesianNetwork([("a", "b"), ("b", "c")]).fit(training_rows, estimator)
        fits.append((network, rows.drop(training_rows.index)))
        return network

    results = compare_learners(rows, [fit_chain], sizes=[60], repeats=1, seed=0)
    ((network, test_rows),) = fits
    assert "rare" in set(test_rows["a"])
    shape = [len(values) for values in states.values()]
    joint = np.zeros(shape)
    factor = network.get_cpds("a").to_factor() * network.get_cpds("b").to_factor()
    factor *= network.get_cpds("c").to_factor()
    for index, probability in enumerate(factor.values.ravel()):
        assignment = dict(factor.assignment([index])[0])
        joint[*(states[name].index(assignment[name]) for name in "abc")] = probability
    codes = np.array([list(map(states[name].index, test_rows[name])) for name in "abc"]).T
    expected = oracle.compute_local_tv(joint, oracle.compute_empirical_joint(codes, shape), 2)
    assert results["error"].isna().all()
    assert results["local_tv"].item() == pytest.approx(expected)
    assert results["log_likelihood"].item() == -np.inf


def test_compare_learners_scores_weighted_incomplete_multistate_table_as_expanded_table():
    rng = np.random.default_rng(0)
    rows = mask_values(pd.DataFrame(rng.integers(0, 3, (50, 2)), columns=["a", "b"]), 0.2, rng)
    weights = rng.integers(1, 4, 50)
    network = build_markov_network([("ab", rng.uniform(0.3, 3, (3, 3)))])
    options = {"sizes": [10], "repeats": 1, "seed": 0, "gaps": "unrelated"}
    actual = compare_learners(rows, [lambda _: network], weights=weights, **options)
    expected = compare_learners(
        rows.loc[rows.index.repeat(weights)], [lambda _: network], **options
    )
    assert actual["local_tv"].item() == pytest.approx(expected["local_tv"].item())


def test_compare_learners_on_multistate_table_records_errors_that_name_column():
    rows = build_multistate_rows()[["b", "c"]]
    learners = {
        "binary": chow_liu,
        "recoded": lambda rows: DiscreteBayesianNetwork([("b", "c")]).fit(
            rows.assign(b=rows["b"] + 1)
        ),
    }
    binary, recoded = compare_learners(rows, learners, sizes=[100], repeats=1, seed=0)["error"]
    assert "column 'b' has 3 different values" in binary
    assert "different states: 'b'" in recoded
