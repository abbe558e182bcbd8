import numpy as np
import pytest
from pgmpy.models import DiscreteBayesianNetwork

import oracle
from examples import compute_joint, mask_values
from pgm_treeising import PairCounts, TreeIsing, certify, compare_learners, local_tv, moment_match
from pgm_treeising_adapters.pgmpy import MomentMatchingEstimator

COUPLINGS = {("g", "a"): 1.2, ("g", "b"): -0.8, ("g", "h"): -0.7, ("h", "c"): 1.0, ("h", "d"): 0.6}
TRUTH = TreeIsing(COUPLINGS, fields={"g": 0.3, "c": -0.2}, states=("no", "yes"))
ROWS = TRUTH.sample(40_000, seed=0)[list("abcd")]


@pytest.mark.parametrize("seed", range(3))
def test_moment_match_with_latents_recovers_model_signs_and_states(seed):
    model = moment_match(ROWS, list(COUPLINGS), hidden=["g", "h"], seed=seed)
    assert model.variables == (*"abcd", "g", "h")
    assert model.states["h"] == ("no", "yes")
    assert local_tv(model, TRUTH, 3).value < 0.02


def test_moment_match_with_latents_on_incomplete_array_fits_observed_variables():
    values = mask_values(ROWS == "yes", 0.3, np.random.default_rng(0)).to_numpy()
    model = moment_match(
        values, TRUTH.relabel(dict(zip("abcd", range(4)))), hidden=["g", "h"], seed=0
    )
    assert model.posteriors(values[:3]).shape == (3, 6)
    assert local_tv(model, values, gaps="unrelated").value < 0.02


@pytest.mark.parametrize("k", [1, 2, 3, 9])
def test_local_tv_and_certify_with_latent_model_and_table_use_observed_variables(k):
    rows = ROWS[:300]
    observed_joint = oracle.marginalize(
        compute_joint(TRUTH), [TRUTH.variables.index(v) for v in rows]
    )
    expected = oracle.compute_local_tv(
        observed_joint, oracle.compute_empirical_joint((rows == "yes").to_numpy()), k
    )
    assert local_tv(TRUTH, rows, k).value == pytest.approx(expected)
    assert local_tv(
        rows, TRUTH, k, weights=np.full(300, 3), weight_type="frequency"
    ).value == pytest.approx(expected)
    assert certify(TRUTH, rows, k).observed == pytest.approx(expected)


def test_compare_learners_with_latent_learner_scores_observed_variables():
    def fit_latent_tree(rows):
        return moment_match(rows, TRUTH, hidden=["g", "h"], seed=0)

    scores = compare_learners(ROWS, [fit_latent_tree], sizes=[5000], repeats=1, seed=0).iloc[0]
    assert scores["local_tv"] < 0.02
    assert scores["log_likelihood"] == pytest.approx(TRUTH.log_prob(ROWS).mean(), abs=0.01)


def test_moment_matching_estimator_with_network_latents_recovers_model():
    network = DiscreteBayesianNetwork(list(COUPLINGS), latents={"g", "h"})
    network.fit(ROWS, estimator=MomentMatchingEstimator(seed=0))
    assert local_tv(network, TRUTH).value < 0.02


@pytest.mark.parametrize(
    ("data", "hidden", "message"),
    [
        (ROWS, ["g", "h", "a"], "hidden variable 'a' has a column"),
        (ROWS, ["g", "h", "x"], "'x'"),
        (ROWS, ["g"], "no column for 'h'"),
        (PairCounts(ROWS), ["g", "h"], "from rows"),
    ],
)
def test_moment_match_with_invalid_hidden_raises_and_names_cause(data, hidden, message):
    with pytest.raises((ValueError, TypeError), match=message):
        moment_match(data, list(COUPLINGS), hidden=hidden)
