import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from examples import (
    build_abc_model,
    build_grid_network,
    build_ladder_joint,
    build_random_model,
    draw_rows,
    load_density_table,
    mask_values,
)
from pgm_treeising import PairCounts, TreeIsing, chow_liu, local_tv, moment_match, prediction_tree


@pytest.fixture(scope="module")
def ladder_split():
    rng = np.random.default_rng(0)
    joint = build_ladder_joint()
    return draw_rows(joint, 20_000, rng), draw_rows(joint, 200_000, rng)


def test_prediction_tree_on_ladder_has_one_fifth_of_chow_liu_error(ladder_split):
    train, test = ladder_split
    model = prediction_tree(train, seed=0)
    assert 5 * local_tv(model, test).value < local_tv(chow_liu(train), test).value
    assert np.isfinite(model.log_prob(test)).all()
    assert local_tv(model, train, 1).value < 1e-5


@pytest.mark.parametrize("name", ["nltcs", "plants"])
def test_prediction_tree_on_real_table_has_40_percent_lower_error_than_chow_liu(name):
    train = load_density_table(name, "train")
    test = load_density_table(name, "test")
    assert (
        local_tv(prediction_tree(train, seed=0), test).value
        < 0.6 * local_tv(chow_liu(train), test).value
    )


@pytest.mark.parametrize("shape", ["chain", "star", "random"])
@pytest.mark.parametrize("row_count", [5, 300, 10_000])
def test_prediction_tree_on_tree_sample_returns_chow_liu_model(shape, row_count):
    rows = build_random_model(30, np.random.default_rng(0), shape).sample(row_count, seed=0)
    assert prediction_tree(rows, seed=0) == chow_liu(rows)


def test_prediction_tree_with_fixed_tree_keeps_edges_and_lowers_error(ladder_split):
    train, test = (pd.DataFrame(rows) for rows in ladder_split)
    tree = chow_liu(train)
    model = prediction_tree(train.assign(id=train.index).iloc[:, ::-1], tree=tree, seed=0)
    assert model.edges == tree.edges
    assert local_tv(model, test).value < 0.8 * local_tv(moment_match(train, tree), test).value


def test_prediction_tree_with_weights_missing_values_or_sparse_input_has_low_error(ladder_split):
    train, test = ladder_split
    distinct_rows, frequencies = np.unique(train, axis=0, return_counts=True)
    incomplete_rows = mask_values(pd.DataFrame(train), 0.02, np.random.default_rng(0))
    for data, weights in [
        (distinct_rows, frequencies),
        (incomplete_rows, None),
        (sparse.csr_array(train), None),
    ]:
        assert local_tv(prediction_tree(data, weights=weights, seed=0), test).value < 0.05


def test_prediction_tree_with_larger_likelihood_weight_has_higher_likelihood(ladder_split):
    train, _ = ladder_split
    scores = [
        prediction_tree(train, likelihood_weight=weight, seed=0).log_prob(train).mean()
        for weight in (0, 8)
    ]
    assert scores[0] < scores[1] <= chow_liu(train).log_prob(train).mean()


def test_prediction_tree_on_model_improves_on_chow_liu_or_is_exact():
    network = build_grid_network(3, np.random.default_rng(0))
    assert (
        local_tv(prediction_tree(network), network).value
        < local_tv(chow_liu(network), network).value
    )
    assert local_tv(prediction_tree(build_abc_model()), build_abc_model()).value < 1e-12


def test_prediction_tree_with_invalid_argument_raises_and_names_cause():
    rows = build_abc_model().sample(100, seed=0)
    with pytest.raises(ValueError, match="likelihood_weight must be"):
        prediction_tree(rows, likelihood_weight=-1)
    with pytest.raises(TypeError, match="prediction_tree needs individual rows.*not PairCounts"):
        prediction_tree(PairCounts(rows))
    with pytest.raises(ValueError, match="limit is 3,000"):
        prediction_tree(np.zeros((2, 3001)))


def test_prediction_tree_over_variable_limit_raises_before_fitting():
    p = 30_001  # past Chow-Liu's own limit, whose error would come first
    for data in (np.zeros((2, p)), TreeIsing({}, variables=range(p))):
        with pytest.raises(ValueError, match="30,001 pairs, and the limit is 3,000"):
            prediction_tree(data)


def test_prediction_tree_with_fixed_tree_applies_limit_to_its_variables():
    rows = pd.DataFrame(np.eye(4, 3001))
    assert prediction_tree(rows, tree=[(0, 1)]).variables == (0, 1)
