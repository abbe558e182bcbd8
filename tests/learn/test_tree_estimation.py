"""The default fit from incomplete rows approximates the fit from the complete table."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from examples import ROOT, build_random_model, get_data_path, load_density_table, mask_values
from pgm_treeising import PairCounts, TreeIsing, chow_liu, local_tv, moment_match, tree_mixture

ABC = TreeIsing({("a", "b"): 1.0, ("b", "c"): 1.0})
CHAIN = list(pairwise(range(20)))


def get_edge_set(model):
    return set(map(frozenset, model.edges))


def generate_noisy_copies(row_count=20_000):
    rng = np.random.default_rng(0)
    return pd.DataFrame((rng.random((row_count, 1)) < 0.5) ^ (rng.random((row_count, 20)) < 0.2))


def compute_mean_correlation(model, pairs):
    return np.mean([model.correlations().loc[pair] for pair in pairs])


def score_independent_model(train, test):
    return moment_match(train, TreeIsing({}, variables=train.columns)).log_prob(test).mean()


@pytest.mark.parametrize("rule", ["a is negative", "a and c agree"])
@pytest.mark.parametrize("row_count", [3000, 100_000])
def test_chow_liu_and_moment_match_with_mar_values_recover_chain(rule, row_count):
    rows = ABC.sample(row_count, seed=0)
    is_maskable = rows["a"] == (-1 if rule == "a is negative" else rows["c"])
    rows["b"] = rows["b"].mask(is_maskable & (np.random.default_rng(0).random(row_count) < 0.9))
    for model in (chow_liu(rows), moment_match(rows, ABC)):
        assert get_edge_set(model) == get_edge_set(ABC)
        assert local_tv(model, ABC).value < 3 / row_count**0.5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("missing_rate", [0.9, 0.99])
def test_chow_liu_with_mar_values_recovers_random_tree(seed, missing_rate):
    rng = np.random.default_rng(seed)
    truth = TreeIsing({(rng.integers(j), j): rng.uniform(0.5, 1.2) for j in range(1, 12)})
    rows = truth.sample(50_000, seed=seed).astype(float)
    predictors = set()
    masked = set()
    for u, v in rng.permuted(rng.permutation(truth.edges), axis=1):
        if u not in masked and v not in predictors | masked:
            rows.loc[(rows[u] < 0) & (rng.random(len(rows)) < missing_rate), v] = np.nan
            predictors.add(u)
            masked.add(v)
    model = chow_liu(rows)
    assert get_edge_set(model) == get_edge_set(truth)
    assert local_tv(model, truth).value < 0.008 / (1 - missing_rate) ** 0.5


def test_chow_liu_with_two_overlapping_questionnaires_recovers_model():
    truth = TreeIsing(dict.fromkeys([(0, 1), (1, 2), (0, 3), (3, 4), (2, 5), (5, 6), (1, 7)], 0.9))
    rows = truth.sample(20_000, seed=0).astype(float)
    rows.loc[:9999, [3, 4]] = rows.loc[10_000:, [5, 6, 7]] = np.nan
    assert local_tv(chow_liu(rows), truth).value < 0.015


@pytest.mark.parametrize("missing_rate", [0.1, 0.5, 0.8])
def test_chow_liu_and_moment_match_with_mcar_non_tree_source_do_not_inflate_correlations(
    missing_rate,
):
    rows = generate_noisy_copies()
    incomplete_rows = mask_values(rows, missing_rate, np.random.default_rng(1))
    expected = compute_mean_correlation(moment_match(rows, CHAIN), CHAIN)
    assert compute_mean_correlation(moment_match(incomplete_rows, CHAIN), CHAIN) == pytest.approx(
        expected, abs=missing_rate / 30
    )
    model = chow_liu(incomplete_rows)
    assert compute_mean_correlation(model, model.edges) == pytest.approx(0.36, abs=0.05)


def test_moment_match_with_uneven_row_missing_rates_does_not_inflate_correlations():
    rows = generate_noisy_copies()
    incomplete_rows = pd.concat(
        [rows[:2000].astype(float), mask_values(rows[2000:], 0.8, np.random.default_rng(1))]
    )
    assert compute_mean_correlation(moment_match(incomplete_rows, CHAIN), CHAIN) == pytest.approx(
        0.36, abs=0.015
    )


def test_moment_match_with_zero_smoothing_has_higher_likelihood_than_default():
    incomplete_rows = mask_values(generate_noisy_copies(5000), 0.8, np.random.default_rng(1))
    mle_fit = moment_match(incomplete_rows, CHAIN, smoothing=0)
    default_fit = moment_match(incomplete_rows, CHAIN)
    assert (
        mle_fit.log_prob(incomplete_rows).sum() > default_fit.log_prob(incomplete_rows).sum() + 50
    )


def test_chow_liu_with_missing_values_is_invariant_to_order_chunking_and_frequency_weights():
    incomplete_rows = mask_values(generate_noisy_copies(3000), 0.7, np.random.default_rng(1))
    model = chow_liu(incomplete_rows)
    duplicated_fit = chow_liu(pd.concat([incomplete_rows] * 2))
    assert local_tv(model, chow_liu(incomplete_rows.iloc[::-1, ::-1])).value < 1e-9
    assert (
        local_tv(
            model, chow_liu(PairCounts(incomplete_rows[:99]) + PairCounts(incomplete_rows[99:]))
        ).value
        < 1e-9
    )
    assert (
        local_tv(
            duplicated_fit,
            chow_liu(incomplete_rows, weights=np.full(3000, 2), weight_type="frequency"),
        ).value
        < 1e-9
    )


@pytest.mark.parametrize(
    ("name", "missing_rate", "min_log_likelihood"),
    [("jester", 0.9, -61.5), ("jester", 0.95, -63), ("plants", 0.9, -19.6)],
)
def test_chow_liu_on_mostly_missing_real_table_reaches_min_log_likelihood(
    name, missing_rate, min_log_likelihood
):
    incomplete_rows = mask_values(
        load_density_table(name, "train"), missing_rate, np.random.default_rng(0)
    )
    assert (
        chow_liu(incomplete_rows).log_prob(load_density_table(name, "test")).mean()
        > min_log_likelihood
    )


def test_chow_liu_on_mostly_missing_rare_words_is_no_worse_than_independence():
    words = pd.read_csv(get_data_path("tables/20news_w100.csv.gz")).iloc[:, :100]
    incomplete_rows = mask_values(words[::2], 0.95, np.random.default_rng(0))
    test = words[1::2]
    score = chow_liu(incomplete_rows, states=(0, 1)).log_prob(test).mean()
    assert score > 1.01 * score_independent_model(incomplete_rows, test)


@pytest.mark.parametrize("missing_rate", [0.5, 0.9])
def test_chow_liu_on_incomplete_independent_columns_stays_near_independence(missing_rate):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((10_000, 50)) < 0.05)
    incomplete_rows = mask_values(rows, missing_rate, rng)
    assert (
        len(chow_liu(incomplete_rows, penalty="bic").edges)
        <= len(chow_liu(rows, penalty="bic").edges) + 2
    )
    assert chow_liu(incomplete_rows).log_prob(rows).mean() > 1.005 * score_independent_model(
        incomplete_rows, rows
    )


@pytest.mark.parametrize("fields", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_moment_match_with_never_observed_edge_escapes_saddle_point(fields, sign):
    truth = TreeIsing({("a", "b"): 1.0, ("b", "c"): sign})
    rows = truth.sample(4000, seed=0).astype(float)
    rows.loc[:1999, "b"] = rows.loc[2000:, ["a", "c"]] = np.nan
    model = moment_match(rows, truth, fields=fields)
    assert model.correlations().loc["a", "c"] == pytest.approx(sign * 0.58, abs=0.04)


def test_moment_match_with_unidentified_edge_fits_zero_coupling():
    rows = ABC.sample(4000, seed=0).astype(float)
    rows.loc[:1999, "c"] = rows.loc[2000:, ["a", "b"]] = np.nan
    assert abs(moment_match(rows, ABC).couplings["b", "c"]) < 0.01


def test_learners_with_all_missing_column_fit_isolated_uniform_variable_or_require_states():
    rows = ABC.sample(500, seed=0).assign(d=np.nan)[list("adbc")]
    model = chow_liu(rows, states=(-1, 1))
    assert get_edge_set(model) == get_edge_set(ABC)
    assert model.means()["d"] == pytest.approx(0)
    assert abs(tree_mixture(rows, states=(-1, 1), components=2, seed=0).means()["d"]) < 0.1
    with pytest.raises(ValueError, match="'d' is never observed"):
        chow_liu(rows)


@pytest.mark.parametrize(
    ("name", "missing_rate", "min_log_likelihood"),
    [
        ("jester", 0.5, -53.7),
        ("jester", 0.9, -56.3),
        ("plants", 0.5, -13.3),
        ("plants", 0.9, -17.0),
    ],
)
def test_tree_mixture_on_incomplete_real_table_reaches_min_log_likelihood(
    name, missing_rate, min_log_likelihood
):
    incomplete_rows = mask_values(
        load_density_table(name, "train"), missing_rate, np.random.default_rng(0)
    )
    assert (
        tree_mixture(incomplete_rows, seed=0).log_prob(load_density_table(name, "test")).mean()
        > min_log_likelihood
    )


def test_tree_mixture_on_incomplete_tree_sample_returns_chow_liu_model():
    rng = np.random.default_rng(0)
    incomplete_rows = mask_values(build_random_model(20, rng).sample(3000, seed=0), 0.5, rng)
    assert tree_mixture(incomplete_rows, seed=0).components == (chow_liu(incomplete_rows),)


def test_manual_example_on_house_votes_returns_interval_and_complete_tables(monkeypatch):
    monkeypatch.chdir(get_data_path("tables/house-votes-84.data").parent)
    namespace = {}
    page = (ROOT / "docs" / "missing-values.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], namespace)
    interval = namespace["interval"]
    assert interval.lower < interval.observed < interval.upper < 0.5
    assert [table.notna().all(axis=None) for table in namespace["tables"]] == [True] * 5


def test_chow_liu_with_few_mar_values_recovers_tree():
    truth = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.75}, fields={"b": -1, "c": -0.65})
    rows = truth.sample(30_000, seed=0)
    rows["b"] = rows["b"].mask((rows["a"] == 1) & (rows.index % 10 > 0))
    assert get_edge_set(chow_liu(rows)) == get_edge_set(truth)


def test_chow_liu_and_moment_match_with_mostly_mar_values_recover_model():
    truth = TreeIsing(dict.fromkeys(pairwise("abcde"), 0.8))
    rows = truth.sample(100_000, seed=0)
    rng = np.random.default_rng(0)
    is_missing = rng.random(rows.shape) < np.where(rows["a"] == 1, 0.97, 0.8)[:, None]
    incomplete_rows = rows.mask(is_missing).assign(a=rows["a"])
    for model in (moment_match(incomplete_rows, truth), chow_liu(incomplete_rows)):
        assert local_tv(model, truth).value < 0.025


def test_moment_match_with_one_mar_column_does_not_inflate_other_correlations():
    incomplete_rows = mask_values(generate_noisy_copies(), 0.7, np.random.default_rng(1))
    incomplete_rows[1] = incomplete_rows[1].mask(
        (incomplete_rows[0] == 1) & (incomplete_rows.index % 2 == 0)
    )
    assert compute_mean_correlation(
        moment_match(incomplete_rows, CHAIN), CHAIN[5:]
    ) == pytest.approx(0.36, abs=0.02)


@pytest.mark.parametrize(("row_count", "missing_rate"), [(100, 0.8), (300, 0.9), (1000, 0.95)])
def test_chow_liu_with_few_pairwise_complete_rows_is_no_worse_than_independence(
    row_count, missing_rate
):
    incomplete_rows = mask_values(
        load_density_table("jester", "train")[:row_count], missing_rate, np.random.default_rng(0)
    )
    test = load_density_table("jester", "test")
    assert chow_liu(incomplete_rows).log_prob(test).mean() > 1.01 * score_independent_model(
        incomplete_rows, test
    )


CHAIN_OF_EIGHT = TreeIsing({(j, j + 1): 0.8 for j in range(7)}, states=(0, 1))


def test_learners_with_missingness_from_interaction_of_distant_variables_recover_chain():
    rows = CHAIN_OF_EIGHT.sample(20_000, seed=0).astype(float)
    is_masked = (rows[0] != rows[3]) & (np.random.default_rng(0).random(len(rows)) < 0.9)
    rows.loc[is_masked, [1, 2]] = np.nan
    for model in (chow_liu(rows), moment_match(rows, CHAIN_OF_EIGHT), tree_mixture(rows, seed=0)):
        assert local_tv(model, CHAIN_OF_EIGHT).value < 0.02


@pytest.mark.parametrize("learner", [chow_liu, lambda rows: moment_match(rows, CHAIN_OF_EIGHT)])
def test_learner_on_mostly_missing_chain_does_not_attenuate_couplings(learner):
    couplings = []
    for seed in range(4):
        rows = mask_values(
            CHAIN_OF_EIGHT.sample(4000, seed=seed), 0.85, np.random.default_rng(seed)
        )
        couplings += learner(rows).couplings.values()
    assert np.mean(couplings) == pytest.approx(0.8, abs=0.1)


def test_chow_liu_with_mar_values_does_not_depend_on_column_names():
    rows = load_density_table("nltcs", "train")[:500].astype(float)
    rows.loc[(rows[4] == 0) & (rows.index % 5 > 0), [9, 10]] = np.nan
    names = {j: f"v{15 - j:02}" for j in range(16)}
    assert (
        local_tv(chow_liu(rows).relabel(names), chow_liu(rows.rename(columns=names))).value < 1e-9
    )


def test_tree_mixture_on_small_table_keeps_never_observed_column_uniform():
    rows = load_density_table("nltcs", "train")[:120].assign(z=np.nan)
    model = tree_mixture(rows, states=(0, 1), seed=0)
    assert len(model.components) > 1
    assert model.posteriors(rows)["z"].to_numpy() == pytest.approx(0.5)
