import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from examples import build_random_model, get_data_path, mask_values
from pgm_treeising import TreeIsing, TreeMixture, tree_mixture
from pgm_treeising.learn.mixture import latent_classes

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def load_table(name):
    return pd.read_csv(get_data_path(f"tables/{name}.csv"))


def draw_class_rows(weights, profiles, row_count, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.choice(len(weights), row_count, p=weights)
    rates = np.array(profiles)[classes]
    return pd.DataFrame(rng.random(rates.shape) < rates)


def run_plain_em(rows, model, pseudo_row_count, iteration_count):
    """Return the weights and profiles after textbook EM without edges, started at `model`."""
    values = rows.to_numpy(float)
    is_positive = (values == 1).astype(float)
    is_negative = (values == 0).astype(float)
    weights = model.weights
    profiles = model.get_profiles().to_numpy()
    for _ in range(iteration_count):
        log_likelihoods = is_positive @ np.log(profiles.T) + is_negative @ np.log1p(-profiles.T)
        joint = weights * np.exp(log_likelihoods)
        posteriors = joint / joint.sum(axis=1, keepdims=True)
        sizes = posteriors.sum(axis=0) + pseudo_row_count
        weights = sizes / sizes.sum()
        observed_counts = posteriors.T @ (is_positive + is_negative) + pseudo_row_count
        profiles = (posteriors.T @ is_positive + pseudo_row_count / 2) / observed_counts
    return weights, profiles


def assert_same_classes(actual, expected, tolerance=1e-4):
    assert_allclose(actual.weights, expected.weights, atol=tolerance)
    assert_allclose(actual.get_profiles(), expected.get_profiles(), atol=tolerance)


THREE_CLASSES = ([0.5, 0.3, 0.2], [[0.9] * 8, [0.9] * 4 + [0.1] * 4, [0.1] * 8])
ROWS = draw_class_rows(*THREE_CLASSES, 300)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))


@pytest.fixture(params=range(3))
def start_sequence(request, monkeypatch):
    """Replace the fixed starts, so that a test cannot pass because of one sequence."""
    monkeypatch.setattr(latent_classes, "_START_SEED", request.param)


@pytest.mark.usefixtures("start_sequence")
@pytest.mark.parametrize(
    ("name", "component_count", "log_likelihood", "parameter_count"),
    [
        ("carcinoma", 2, -317.2568, 15),
        ("carcinoma", 3, -293.705, 23),
        ("values", 2, -504.4677, 9),
        ("cheating", 2, -440.0271, 9),
    ],
)
def test_tree_mixture_without_edges_or_smoothing_matches_polca(
    name, component_count, log_likelihood, parameter_count
):
    rows = load_table(name)
    model = tree_mixture(rows, components=component_count, tree=[], smoothing=0)
    assert model.log_prob(rows).sum() == pytest.approx(log_likelihood, abs=1e-4)
    expected_bic = parameter_count * np.log(len(rows)) - 2 * log_likelihood
    assert model.bic(rows) == pytest.approx(expected_bic, abs=2e-4)


@pytest.mark.usefixtures("start_sequence")
def test_tree_mixture_on_cheating_table_finds_published_small_class():
    model = tree_mixture(load_table("cheating"), components=2)
    assert model.weights[1] == pytest.approx(0.16, abs=0.03)


@pytest.mark.usefixtures("start_sequence")
def test_tree_mixture_with_rare_class_recovers_its_weight_and_adds_no_edges():
    rows = draw_class_rows([0.9, 0.1], [[0.1] * 4, [0.8] * 4], 20_000)
    model = tree_mixture(rows, components=2)
    assert model.weights[1] == pytest.approx(0.1, abs=0.01)
    assert [component.edges for component in model.components] == [(), ()]


@pytest.mark.parametrize("seed", range(5))
def test_tree_mixture_on_100_rows_has_profiles_near_maximum_likelihood(seed):
    rows = draw_class_rows(*THREE_CLASSES, 100, seed)
    unsmoothed = tree_mixture(rows, components=3, tree=[], smoothing=0)
    assert_same_classes(tree_mixture(rows, components=3), unsmoothed, tolerance=0.05)


@pytest.mark.parametrize(("smoothing", "total_pseudo_rows"), [("auto", 1), (12, 12)])
def test_tree_mixture_with_missing_values_returns_fixed_point_of_plain_em(
    smoothing, total_pseudo_rows
):
    model = tree_mixture(INCOMPLETE_ROWS, components=3, tree=[], smoothing=smoothing)
    weights, profiles = run_plain_em(INCOMPLETE_ROWS, model, total_pseudo_rows / 3, 500)
    assert_allclose(model.weights, weights, atol=1e-5)
    assert_allclose(model.get_profiles(), profiles, atol=1e-5)


def test_tree_mixture_with_other_seed_row_order_or_n_jobs_returns_equal_model():
    expected = tree_mixture(INCOMPLETE_ROWS, components=4, seed=0, n_jobs=1)
    padded = pd.concat([INCOMPLETE_ROWS, INCOMPLETE_ROWS[:5] * np.nan])
    shuffled = padded.sample(frac=1, random_state=0)
    assert tree_mixture(shuffled, components=4, seed=1, n_jobs=2) == expected


def test_tree_mixture_with_frequency_weights_equals_fit_to_repeated_rows():
    counts = np.arange(len(ROWS)) % 4
    expected = tree_mixture(ROWS.loc[ROWS.index.repeat(counts)], components=3)
    assert tree_mixture(ROWS, components=3, weights=counts) == expected


@pytest.mark.parametrize("weight", [10_000, 10**12])
def test_tree_mixture_with_large_frequencies_matches_unweighted_maximum_likelihood(weight):
    rows = INCOMPLETE_ROWS.iloc[:, 1:6]
    weighting = {"weights": np.full(len(rows), weight), "weight_type": "frequency"}
    expected = tree_mixture(rows, components=2, tree=[], smoothing=0)
    assert_same_classes(tree_mixture(rows, components=2, tree=[], **weighting), expected)
    with_edges = tree_mixture(rows, components=2, **weighting)
    assert with_edges.log_prob(rows).sum() > expected.log_prob(rows).sum()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_tree_mixture_with_equal_sampling_weights_matches_unweighted_fit(scale):
    weights = np.full(len(ROWS), scale)
    model = tree_mixture(ROWS, components=3, weights=weights, weight_type="sampling")
    assert_same_classes(model, tree_mixture(ROWS, components=3))


@pytest.mark.parametrize("missing_share", [0, 0.3])
def test_tree_mixture_with_one_dependent_pair_adds_only_that_edge(missing_share):
    coupled = TreeIsing({(0, 1): 1.0}, fields=dict.fromkeys(range(8), 0.5))
    independent = TreeIsing({}, fields=dict.fromkeys(range(8), -0.7))
    complete_rows = TreeMixture([coupled, independent], [2, 1]).sample(4000, seed=0)
    rows = mask_values(complete_rows, missing_share, np.random.default_rng(0))
    model = tree_mixture(rows, components=2)
    assert [component.edges for component in model.components] == [((0, 1),), ()]
    assert model.components[0].couplings[0, 1] == pytest.approx(1.0, abs=0.15)


@pytest.mark.usefixtures("start_sequence")
@pytest.mark.parametrize("is_fixed", [False, True])
def test_tree_mixture_with_classes_that_differ_only_in_couplings_recovers_them(is_fixed):
    edges = [(j, j + 1) for j in range(7)]
    trees = [TreeIsing(dict.fromkeys(edges, coupling)) for coupling in (0.8, -0.8)]
    rows = TreeMixture(trees, [7, 3]).sample(3000, seed=0)
    model = tree_mixture(rows, components=2, tree=edges if is_fixed else None)
    assert_allclose(model.weights, [0.7, 0.3], atol=0.03)
    for actual, expected in zip(model.components, trees, strict=True):
        assert dict(actual.couplings) == pytest.approx(dict(expected.couplings), abs=0.15)


@pytest.mark.parametrize("smoothing", ["auto", 0])
@pytest.mark.parametrize("tree", [None, [], [(0, 1), (1, 2)]])
@pytest.mark.parametrize(
    "values",
    [
        [[0, 0, 0]] * 6,
        [[0, 0, 1], [1, 1, 1]] * 3,
        [[0, np.nan, 1], [1, np.nan, 0], [np.nan, np.nan, 1]] * 2,
    ],
)
def test_tree_mixture_with_more_classes_than_patterns_is_finite_and_round_trips(
    values, tree, smoothing, tmp_path
):
    rows = pd.DataFrame(values)
    model = tree_mixture(rows, components=5, tree=tree, smoothing=smoothing, states=(0, 1))
    assert np.isfinite(model.get_profiles()).all(axis=None)
    assert np.isfinite(model.bic(rows))
    model.save(tmp_path / "model.json")
    assert TreeMixture.load(tmp_path / "model.json") == model


def test_tree_mixture_with_never_observed_column_leaves_it_uniform():
    rows = build_random_model(6, np.random.default_rng(0)).sample(1000, seed=0)
    model = tree_mixture(rows.assign(empty=np.nan), components=2, states=(0, 1))
    assert_allclose(model.get_profiles()["empty"], 0.5, atol=1e-3)


def test_tree_mixture_with_too_many_classes_on_noise_converges():
    rows = np.random.default_rng(0).random((3000, 10)) < 0.5
    model = tree_mixture(rows, components=4)
    assert_allclose(model.weights @ model.get_profiles(), rows.mean(axis=0), atol=1e-3)


def test_tree_mixture_at_max_iter_raises_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        tree_mixture(INCOMPLETE_ROWS, components=5, max_iter=2, n_init=1)
