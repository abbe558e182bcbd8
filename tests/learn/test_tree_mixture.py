from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from examples import (
    build_abc_network,
    build_random_model,
    get_data_path,
    load_density_table,
    mask_values,
)
from pgm_treeising import (
    PairCounts,
    TooWide,
    TreeMixture,
    chow_liu,
    kl_divergence,
    local_tv,
    moment_match,
    tree_mixture,
)
from pgm_treeising.data import UNWEIGHTED, open_table, read_samples
from pgm_treeising.learn.mixture.resampling import remove_weights
from pgm_treeising.parallel import ParallelExecutor


def build_three_tree_mixture(fields=1.0, p=14, seed=0):
    rng = np.random.default_rng(seed)
    return TreeMixture([build_random_model(p, rng, fields=fields) for _ in range(3)], [5, 3, 2])


TRUTH = build_three_tree_mixture()
ROWS = TRUTH.sample(6000, seed=0)


@pytest.mark.parametrize("fields", [1.0, 0.0])
def test_tree_mixture_with_or_without_fields_recovers_clusters(fields):
    truth = build_three_tree_mixture(fields, 20)
    rows = truth.sample(6000, seed=0)
    model = tree_mixture(rows, components=3, seed=0)
    assert model.weights == pytest.approx(truth.weights, abs=0.03)
    actual = model.memberships(rows).idxmax(axis=1)
    expected = truth.memberships(rows).idxmax(axis=1)
    assert adjusted_rand_score(actual, expected) > 0.95


@pytest.mark.parametrize("components", ["auto", 8, 17, 40])
def test_tree_mixture_on_mixture_sample_has_much_lower_kl_than_chow_liu(components):
    model = tree_mixture(ROWS, components=components, seed=0)
    assert len(model.components) == (64 if components == "auto" else components)
    assert kl_divergence(TRUTH, model) < 0.15 * kl_divergence(TRUTH, chow_liu(ROWS))


def test_tree_mixture_with_residual_correction_has_lower_local_tv(monkeypatch):
    rows = load_density_table("plants", "train")

    def compute_mean_error():
        return np.mean([local_tv(tree_mixture(rows, seed=seed), rows).value for seed in range(4)])

    corrected_error = compute_mean_error()
    monkeypatch.setattr("pgm_treeising.learn.mixture.stochastic_em._MAX_CORRECTED_VARIABLES", 0)
    assert corrected_error < 0.9 * compute_mean_error()


@pytest.mark.parametrize("row_count", [1000, 5000])
@pytest.mark.parametrize("shape", ["chain", "star", "random"])
def test_tree_mixture_on_large_tree_sample_returns_chow_liu_model(shape, row_count):
    rows = build_random_model(25, np.random.default_rng(row_count), shape).sample(row_count, seed=0)
    assert tree_mixture(rows, seed=0).components == (chow_liu(rows),)


def test_tree_mixture_with_seed_is_invariant_to_n_jobs_and_table_type():
    model = tree_mixture(ROWS, seed=3, n_jobs=1)
    padded = pd.concat([ROWS[:70], ROWS[:5] * np.nan, ROWS[70:]])
    for table in (ROWS, sparse.csr_array(ROWS), padded):
        assert tree_mixture(table, seed=3, n_jobs=2) == model
    assert tree_mixture(ROWS, seed=4) != model


def test_tree_mixture_with_fixed_tree_uses_it_in_every_component():
    edges = [(j, j + 1) for j in range(9)]
    model = tree_mixture(ROWS, tree=edges, seed=0)
    assert len(model.components) > 1
    assert {frozenset(component.edges) for component in model.components} == {frozenset(edges)}
    assert model.to_bayesian_network().check_model()
    assert tree_mixture(ROWS, tree=edges, components=1).components == (moment_match(ROWS, edges),)


@pytest.mark.parametrize(("scale", "weight_type"), [(1, None), (10**9, "frequency"), (1e-7, None)])
def test_tree_mixture_with_weights_at_any_scale_matches_weighted_rows(scale, weight_type):
    rows = build_three_tree_mixture(seed=1).sample(6000, seed=1)
    weights = np.r_[np.full(6000, 4), np.zeros(3000), np.ones(3000)] * scale
    model = tree_mixture(
        pd.concat([ROWS, rows]), weights=weights, weight_type=weight_type, components=6, seed=0
    )
    assert local_tv(model, pd.concat([ROWS] * 4 + [rows[3000:]])).value < 0.02


def test_tree_mixture_with_sampling_weights_on_noise_does_not_memorize_rows():
    rng = np.random.default_rng(0)
    rows, test_rows = rng.integers(2, size=(2, 150, 20))
    model = tree_mixture(rows, weights=rng.lognormal(size=150) * 100, seed=0)
    assert model.log_prob(test_rows).mean() > -1.01 * 20 * np.log(2)


def test_tree_mixture_on_repeated_one_hot_patterns_fits_mixture():
    patterns = [
        [*np.eye(5, dtype=int)[category], *bits]
        for category in range(5)
        for bits in np.ndindex(2, 2, 2)
    ]
    rows = np.repeat(patterns, 50, axis=0)
    model = tree_mixture(rows, seed=0)
    for u, v in combinations(range(5), 2):
        assert model.query([v], {u: 1}).values[1] <= 0.02
    assert model.log_prob(rows).mean() > -3.76


def test_tree_mixture_on_wide_noise_table_is_as_good_as_independent_columns():
    rows, test_rows = np.random.default_rng(0).random((2, 60, 300)) < 0.5
    assert tree_mixture(rows, seed=0).log_prob(test_rows).mean() > -1.005 * 300 * np.log(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("components", ["auto", 1])
@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1, 1]],
        [[0], [1]],
        [[0, 1], [1, None]],
        [[0, None], [None, 1], [1, None]],
        np.zeros((500, 5)),
    ],
)
def test_tree_mixture_on_degenerate_table_has_full_support(rows, components):
    model = tree_mixture(rows, components=components, states=(0, 1), seed=0)
    assert model.query(model.variables).values.min() > 0


def test_tree_mixture_with_frequency_weights_expands_to_same_size_at_any_large_scale():
    samples = read_samples(open_table(ROWS[:300]), None, UNWEIGHTED, None, ParallelExecutor())
    rng = np.random.default_rng(0)
    sizes = {
        len(remove_weights(samples.replace_weights(np.full(300, scale)), rng).samples)
        for scale in (1e3, 1e4, 1e12)
    }
    assert sizes == {2**15}


@pytest.mark.parametrize("components", ["auto", 2])
def test_tree_mixture_warns_when_max_iter_is_reached(components):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        tree_mixture(ROWS, components=components, max_iter=1, seed=0)


def test_tree_mixture_with_empty_tree_has_no_edges_on_all_columns():
    model = tree_mixture(ROWS[:200], tree=[], seed=0)
    assert model.variables == TRUTH.variables
    assert not any(component.edges for component in model.components)


def test_tree_mixture_with_missing_values_has_lower_kl_than_chow_liu():
    model = tree_mixture(mask_values(ROWS, 0.4, np.random.default_rng(0)), seed=0)
    assert kl_divergence(TRUTH, model) < 0.3 * kl_divergence(TRUTH, chow_liu(ROWS))


def test_tree_mixture_on_model_or_network_approximates_it():
    assert local_tv(TRUTH, tree_mixture(TRUTH, components=3, seed=0)).value < 0.015
    network = build_abc_network(["no", "yes"])
    assert local_tv(network, tree_mixture(network, seed=0), 3).value < 1e-12


def test_tree_mixture_on_tiny_table_with_constant_column_has_full_support():
    rows = pd.DataFrame({"a": [0, 0, 0], "b": [0, 1, 1], "c": [0, 1, 1]})
    model = tree_mixture(rows, components=3, seed=0)
    assert model.query(list(rows)).values.min() > 1e-4
    assert len(tree_mixture(rows[["b"]], components=2).components) == 2


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (ROWS[:5], {"components": 6}, ValueError, "components is 6, but the table has 5 rows"),
        (ROWS, {"components": "many"}, ValueError, "components, unless .* not 'many'"),
        (ROWS, {"components": 0}, ValueError, "at least 1"),
        (ROWS, {"components": 2, "smoothing": -1}, ValueError, "smoothing must be .* not -1"),
        (ROWS, {"components": 2, "n_init": 0}, ValueError, "n_init must be .* at least 1"),
        (ROWS, {"max_iter": 0}, ValueError, "max_iter must be .* at least 1"),
        (ROWS, {"smoothing": 2}, ValueError, "smoothing=2 applies to components from 1 to 16"),
        (ROWS, {"components": 1025}, TooWide, "limit is 1,024"),
        (np.zeros((2, 3001)), {}, TooWide, "^tree_mixture .* limit is 3,000 variables"),
        (PairCounts(ROWS), {}, TypeError, "tree_mixture needs individual rows.*not PairCounts"),
    ],
)
def test_tree_mixture_with_invalid_argument_raises_and_names_cause(data, options, error, message):
    with pytest.raises(error, match=message):
        tree_mixture(data, **options)


@pytest.mark.parametrize(
    ("name", "min_log_likelihood", "max_distance"),
    [
        ("nltcs", -6.02, 0.025),
        ("plants", -12.75, 0.04),
        ("jester", -52.65, 0.06),
        ("dna", -85.2, 0.1),
    ],
)
def test_tree_mixture_on_real_table_reaches_likelihood_and_distance_targets(
    name, min_log_likelihood, max_distance
):
    model = tree_mixture(load_density_table(name, "train"), seed=0)
    test = load_density_table(name, "test")
    assert model.log_prob(test).mean() > min_log_likelihood
    assert local_tv(model, test).value < max_distance


@pytest.mark.parametrize("name", ["digits", "house-votes-84.data", "diabetes_data_upload.csv"])
@pytest.mark.parametrize("row_count", [50, 150])
def test_tree_mixture_on_small_real_table_is_no_worse_than_chow_liu(name, row_count):
    if name == "digits":
        rows = pd.DataFrame(load_digits().data > 7)
    else:
        rows = pd.read_csv(get_data_path(f"tables/{name}"), na_values="?").select_dtypes("str")
    for seed in range(3):
        rows = rows.drop_duplicates().sample(frac=1, random_state=seed)
        mixture = tree_mixture(rows[:row_count], seed=seed)
        baseline = chow_liu(rows[:row_count])
        assert (
            mixture.log_prob(rows[row_count:]).mean()
            > baseline.log_prob(rows[row_count:]).mean() - 0.05
        )
