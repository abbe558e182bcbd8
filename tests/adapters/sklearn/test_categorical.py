"""The density estimator and the imputer on categorical columns and one-hot blocks."""

import io
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from pgm_treeising import CategoricalMixture, TreeIsing, chow_liu, tree_mixture
from pgm_treeising_adapters.sklearn import TreeIsingDensity, TreeIsingImputer

SEEDS = st.integers(0, 2**32)
CARDINALITIES = st.lists(st.integers(2, 5), max_size=2).map(lambda others: (4, *others))


def draw_codes(cardinalities, row_count, rng):
    """Return dependent columns, whose states are in no meaningful order."""
    shared = rng.integers(5, size=row_count)
    noisy = shared + (rng.random((len(cardinalities), row_count)) < 0.3)
    columns = [rng.permutation(count)[row % count] for row, count in zip(noisy, cardinalities)]
    return np.transpose(columns)


def enumerate_codes(cardinalities):
    return np.array(list(itertools.product(*map(range, cardinalities))))


def encode_one_hot(codes, cardinalities):
    return np.hstack([np.eye(count)[column] for column, count in zip(codes.T, cardinalities)])


def create_survey(row_count=200, missing_rate=0.2):
    rng = np.random.default_rng(0)
    size, color, sold = draw_codes((3, 4, 2), row_count, rng).T
    frame = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(size, ["S", "M", "L", "XL"], ordered=True),
            "sold": pd.array(sold, "boolean"),
            "color": pd.Categorical.from_codes(color, ["red", "green", "blue", "cyan"]),
        }
    )
    return frame.mask(rng.random(frame.shape) < missing_rate)


def create_dummies(row_count=200):
    return pd.get_dummies(create_survey(row_count, missing_rate=0), dtype=float).astype(float)


def fit_model(table, sample_weight=None, **options):
    density = TreeIsingDensity(**{"components": 1, **options})
    return density.fit(table, sample_weight=sample_weight).model_


def assert_matches_enumeration(model, complete_rows, indicators, rows):
    """Compare the model's results for `rows` with sums over all valid `complete_rows`."""
    joint = np.exp(model.log_prob(complete_rows))
    assert joint.min() > 0
    assert joint.sum() == pytest.approx(1, abs=1e-12)
    is_consistent = ((rows[:, None] == complete_rows) | np.isnan(rows[:, None])).all(axis=2)
    likelihoods = is_consistent @ joint
    assert_allclose(model.log_prob(rows), np.log(likelihoods), atol=1e-10)
    posteriors = (is_consistent * joint) @ indicators / likelihoods[:, None]
    assert_allclose(model.posteriors(rows), posteriors, atol=1e-10)
    assert_allclose(model.weights @ model.get_profiles(), joint @ indicators, atol=1e-10)

    for draw in (True, False):
        imputed = model.impute(rows, draw=draw, seed=0)
        is_match = (imputed[:, None] == complete_rows).all(axis=2)
        assert (is_match & is_consistent).any(axis=1).all()
    offsets = np.cumsum([0, *map(len, model.states.values())])[:-1]
    imputed_posteriors = np.add.reduceat((is_match @ indicators) * posteriors, offsets, axis=1)
    assert_allclose(imputed_posteriors, np.maximum.reduceat(posteriors, offsets, axis=1))


@settings(max_examples=6)
@given(CARDINALITIES, st.sampled_from([None, 1]), SEEDS)
def test_model_of_categorical_columns_matches_enumeration(cardinalities, components, seed):
    rng = np.random.default_rng(seed)
    codes = draw_codes(cardinalities, 150, rng)
    rows = np.where(rng.random(codes.shape) < 0.3, np.nan, codes)
    rows[rows[:, 0] == 1, 0] = 2  # a declared state that never occurs
    states = dict(enumerate(map(range, cardinalities)))
    model = fit_model(rows, states=states, components=components, random_state=0)
    complete_rows = enumerate_codes(cardinalities)
    indicators = encode_one_hot(complete_rows, cardinalities)
    assert_matches_enumeration(model, complete_rows, indicators, rows)


@settings(max_examples=5)
@given(st.tuples(st.integers(3, 5), st.integers(3, 5)), st.sampled_from([0, 0.1]), SEEDS)
def test_model_of_partly_observed_blocks_matches_enumeration(cardinalities, missing_rate, seed):
    rng = np.random.default_rng(seed)
    one_hot = encode_one_hot(draw_codes(cardinalities, 300, rng), cardinalities)
    training_rows = np.where(rng.random(one_hot.shape) < missing_rate, np.nan, one_hot)
    model = fit_model(training_rows, components=None, random_state=0)
    assert tuple(map(len, model.variables)) == cardinalities
    rows = np.where(rng.random(one_hot.shape) < 0.6, np.nan, one_hot)[:70]
    complete_rows = encode_one_hot(enumerate_codes(cardinalities), cardinalities)
    assert_matches_enumeration(model, complete_rows, complete_rows, rows)


@pytest.mark.parametrize("zero_column", ["size_S", "color_green", "color_blue", "color_red"])
def test_impute_with_draw_follows_posterior_of_partly_observed_block(zero_column):
    model = fit_model(create_dummies(), components=2)
    rows = pd.DataFrame({zero_column: np.zeros(20_000)})
    frequencies = model.impute(rows, draw=True, seed=0).mean()
    assert frequencies[zero_column] == 0
    assert_allclose(frequencies, model.posteriors(rows[:1]).iloc[0, 1:], atol=0.015)


def test_sample_has_the_marginals_of_the_model():
    model = fit_model(create_survey(), components=2)
    frequencies = model.sample(20_000, seed=0)["color"].value_counts(normalize=True, sort=False)
    assert_allclose(frequencies, model.weights @ model.get_profiles()["color"], atol=0.015)


def test_transform_keeps_pandas_dtypes_index_and_observed_cells():
    frame = create_survey().set_axis(range(400, 0, -2))
    imputed = TreeIsingImputer(components=2).set_output(transform="pandas").fit_transform(frame)
    assert imputed.notna().all(axis=None)
    assert_frame_equal(imputed.mask(frame.isna()), frame)


@pytest.mark.parametrize("library", ["polars", "arrow", "pandas with Arrow dtypes"])
def test_impute_on_other_libraries_keeps_schema_and_matches_pandas(library):
    frame = create_survey()
    expected = fit_model(frame).impute(frame)
    table = pa.table(frame)
    if library == "polars":
        enums = {name: pl.Enum(frame[name].cat.categories) for name in ("size", "color")}
        table = pl.from_arrow(table).cast(enums)
    elif library != "arrow":
        table = table.to_pandas(types_mapper=pd.ArrowDtype)
    imputed = fit_model(table).impute(table)
    assert pa.table(imputed).schema == pa.table(table).schema
    assert pa.table(imputed).to_pydict() == expected.to_dict("list")


def test_transform_keeps_polars_categorical_dtype():
    table = pl.DataFrame({"size": [*"SSML", None]}, {"size": pl.Categorical})
    imputed = TreeIsingImputer(components=1).set_output(transform="polars").fit_transform(table)
    assert imputed.schema == table.schema
    assert imputed["size"].to_list() == [*"SSMLS"]


def test_transform_with_declared_strings_in_list_returns_strings():
    rows = [["a", "no"], ["b", "yes"], ["c", "no"]] * 20
    imputer = TreeIsingImputer(states={0: [*"abc"]}, random_state=0).fit(rows)
    assert imputer.transform([[None, "yes"], ["c", None]]).tolist() == [["b", "yes"], ["c", "no"]]


def test_fit_with_integer_weights_equals_fit_to_repeated_rows():
    frame = create_dummies(60)
    frame.iloc[0] = 1  # this row has no weight, so it does not break the blocks
    weights = np.arange(60) % 3
    repeated = fit_model(frame.loc[frame.index.repeat(weights)])
    assert_allclose(fit_model(frame, weights).log_prob(frame), repeated.log_prob(frame))


def test_bic_of_independent_variables_counts_one_parameter_less_than_the_states():
    frame = create_survey()
    density = TreeIsingDensity(tree=[], components=2).fit(frame)
    parameter_count = 2 * (3 + 1 + 3) + 1
    penalty = parameter_count * np.log(frame.notna().any(axis=1).sum())
    assert density.bic(frame) == pytest.approx(penalty - 2 * density.score_samples(frame).sum())


@pytest.mark.parametrize("create_table", [create_survey, create_dummies])
def test_pickle_of_imputer_restores_model_and_draws(create_table):
    table = create_table()
    imputer = TreeIsingImputer(sample_posterior=True, random_state=0).fit(table)
    restored = pickle.loads(pickle.dumps(imputer))
    assert restored.model_ == imputer.model_ != fit_model(table)
    rows = table.mask(np.random.default_rng(0).random(table.shape) < 0.5)
    assert_array_equal(restored.transform(rows), imputer.transform(rows))


def test_fit_to_binary_table_equals_the_binary_learners():
    rows = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}).sample(200, seed=0)
    assert TreeIsingDensity().fit(rows).model_ == chow_liu(rows)
    assert fit_model(rows, components=2) == tree_mixture(rows, components=2)


@pytest.mark.parametrize("cells", [(0, 0, 0, 0), (1, 0, 1, 0), (1, np.nan, 1, 0)])
def test_invalid_block_is_impossible_but_keeps_its_cells_and_is_no_evidence(cells):
    frame = create_dummies()
    model = fit_model(frame)
    row = frame[:1].assign(sold=np.nan)
    columns = list(model.variables[1])
    row[columns] = cells
    assert model.log_prob(row).item() == -np.inf
    assert_array_equal(model.impute(row)[columns].iloc[0], np.nan_to_num(cells))
    assert_frame_equal(model.posteriors(row), model.posteriors(row.drop(columns=columns)))


def test_fit_assigns_all_zero_columns_to_blocks_by_name():
    frame = create_dummies()
    frame.insert(5, "color_black", 0.0)
    frame["returned"] = 0.0
    names = tuple(frame.columns)
    assert fit_model(frame).variables == ("sold", names[1:5], names[5:10], "returned")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda rows: rows > 0])
def test_fit_finds_block_of_many_columns_in_any_array(convert):
    rows = np.eye(40).repeat(3, axis=0)
    assert fit_model(convert(rows)).variables == (tuple(range(40)),)


@pytest.mark.parametrize(
    "rows",
    [
        np.eye(3),
        np.eye(2).repeat(50, axis=0),
        np.insert(np.eye(3).repeat(50, axis=0), 1, 0, axis=0),
        np.insert(np.eye(3).repeat(50, axis=0), 1, 1, axis=0),
        2 * np.eye(3).repeat(50, axis=0) - 1,
    ],
    ids=["chance", "two columns", "row of zeros", "row of ones", "spins"],
)
def test_fit_without_exact_block_returns_one_tree(rows):
    assert TreeIsingDensity().fit(rows).model_ == chow_liu(rows)


@pytest.mark.parametrize(
    "options", [{"tree": [("sold", "size")]}, {"fields": False}, {"penalty": "bic"}]
)
def test_fit_with_binary_option_names_categorical_columns(options):
    with pytest.raises(ValueError, match="requires binary columns.*'size', 'color'"):
        TreeIsingDensity(**options).fit(create_survey())


def test_fit_with_binary_option_treats_one_hot_columns_separately():
    frame = create_dummies()
    assert TreeIsingDensity(penalty="bic").fit(frame).model_ == chow_liu(frame, penalty="bic")


@pytest.mark.parametrize(
    ("values", "categories", "expected"),
    [
        (["no", "yes"], ["no", "yes", "maybe"], CategoricalMixture),
        (["no", "yes"], ["no", "yes", "?"], TreeIsing),
        (["no", "yes"], ["no", "yes", "-"], TreeIsing),
        (["-", "x"], ["-", "x", "?"], TreeIsing),
        (["-", "+", "++"], ["-", "+", "++"], CategoricalMixture),
        (["-", "1+", "2+"], ["-", "1+", "2+"], CategoricalMixture),
        (["no", "yes", "Yes"], ["no", "yes", "Yes"], TreeIsing),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], CategoricalMixture),
    ],
)
def test_fit_counts_declared_categories_without_markers_or_spellings(values, categories, expected):
    frame = pd.DataFrame({"answer": pd.Categorical(values * 5, categories)})
    assert type(fit_model(frame)) is expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (
            np.arange(200) % 3,
            r"'extra' has 3 different values[^.]*\. If the .*astype\(\"category\"\).*states=",
        ),
        (pd.Categorical(np.arange(200) % 33), "'extra' has 33 categories, and the limit is 32"),
        (pd.Categorical(["1", "2", "3+", "-"] * 50), "'extra' has 4 .*na_values=\"-\""),
        (pd.Categorical([*"abcA"] * 50), "'extra' has the categories 'A' and 'a'.*letter case"),
        (pd.Categorical([*"abc", " a"] * 50), "'extra' has the categories ' a' and 'a'"),
        (pd.Categorical(["AA", "Aa", "aa", "aa "] * 50), "categories 'aa' and 'aa '"),
        (pd.Categorical([*"abc?"] * 50), "'extra' has 4 different values.*na_values"),
    ],
)
@pytest.mark.parametrize("other_columns", [["sold"], ["sold", "size"]])
def test_fit_with_invalid_column_names_it(column, message, other_columns):
    with pytest.raises(ValueError, match=message):
        fit_model(create_survey()[other_columns].assign(extra=column))


def test_fit_to_file_with_title_read_as_categorical_raises():
    frame = pd.read_csv(io.StringIO("Report,\nsize,sold\nS,no\nM,yes\n"), dtype="category")
    with pytest.raises(ValueError, match="skiprows"):
        fit_model(frame)


def test_transform_with_unknown_category_names_column_and_value():
    frame = create_survey()
    imputer = TreeIsingImputer(components=1).fit(frame)
    with pytest.raises(ValueError, match=r"column 'color' holds 'pink' \(200 rows\)"):
        imputer.transform(frame.assign(color="pink"))
    imputer.transform(frame.assign(color=frame["color"].cat.add_categories("pink")))


def test_fit_with_one_spelling_in_states_equals_fit_to_clean_column():
    clean = pd.DataFrame({"color": pd.Categorical(["red", "red", "red", "green", "blue"] * 9)})
    messy = pd.DataFrame({"color": pd.Categorical(["red", "Red", " red", "green", "blue"] * 9)})
    density = TreeIsingDensity(components=1, states=("blue", "green", "red"))
    assert density.fit(messy).model_ == TreeIsingDensity(components=1).fit(clean).model_


@pytest.mark.parametrize("learner", [chow_liu, tree_mixture])
def test_binary_learner_with_categorical_column_names_alternatives(learner):
    with pytest.raises(ValueError, match="'size' has 3 .*TreeIsingDensity.*ChowLiuSearch"):
        learner(create_survey())


def test_fit_passes_n_init_and_max_iter_to_em():
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        TreeIsingDensity([], components=3, n_init=1, max_iter=2).fit(create_survey())
    with pytest.raises(ValueError, match="n_init"):
        TreeIsingDensity([], components=3, n_init=0).fit(create_survey())


def test_get_profiles_and_posteriors_name_column_levels():
    frame = create_survey()
    model = fit_model(frame)
    assert model.get_profiles().columns.names == ["variable", "state"]
    assert model.posteriors(frame).columns.names == ["variable", "state"]


@pytest.mark.parametrize("encoded_columns", [["sold"], ["sold", "size", "color"]])
def test_sample_with_two_column_block_returns_it_one_hot(encoded_columns):
    frame = pd.get_dummies(create_survey(missing_rate=0), columns=encoded_columns)
    pair = fit_model(frame).sample(20_000, seed=0).filter(like="sold_")
    assert pair.shape[1] == 2
    assert (pair.sum(axis=1) == 1).all()


@pytest.mark.parametrize("is_mcar", [True, False])
def test_fit_with_unequal_missing_rates_in_block_recovers_joint_distribution(is_mcar):
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    complete = np.column_stack([np.eye(3)[codes], rng.random(6000) < 0.2 + 0.3 * codes])
    is_missing = rng.random(complete.shape) < [0.6, 0.6, 0, 0]
    if not is_mcar:
        is_missing &= (codes == 2)[:, None]  # every state is still known
    patterns, counts = np.unique(complete, axis=0, return_counts=True)
    density = TreeIsingDensity(components=2).fit(np.where(is_missing, np.nan, complete))
    assert_allclose(np.exp(density.score_samples(patterns)), counts / 6000, atol=0.015)


def test_fit_with_first_category_in_no_complete_row_detects_block():
    rows = np.array([[0, 1, 0], [0, 0, 1]] * 30 + [[np.nan, 0, 0], [1, np.nan, 0]])
    assert fit_model(rows).variables == ((0, 1, 2),)


def test_transform_with_subset_of_ordered_categories_returns_training_dtype():
    dtype = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
    rows = pd.DataFrame({"level": pd.Series(["low", "middle", "high"] * 10, dtype=dtype)})
    imputer = TreeIsingImputer(components=1).set_output(transform="pandas").fit(rows)
    subset = pd.DataFrame({"level": pd.Categorical(["low", None], ordered=True)})
    assert imputer.transform(subset)["level"].dtype == dtype
