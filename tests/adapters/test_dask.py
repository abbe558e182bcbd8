"""The Dask adapter on a local cluster, against the in-memory learners."""

from importlib import import_module
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from examples import build_abc_model, build_random_model, mask_values
from pgm_treeising import TooWide, chow_liu, local_tv, moment_match, tree_mixture
from pgm_treeising_adapters import dask as adapter

pytestmark = pytest.mark.usefixtures("_cluster")


@pytest.fixture(scope="module")
def _cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        yield


@pytest.fixture
def weighted_data(tmp_path):
    """Four CSV partitions, each indexed from 0, and the model fitted to their rows in memory."""
    table = build_abc_model().sample(2000, seed=0)
    table["w"] = np.where(table["A"] == table["C"], 5, 1)
    for index, start in enumerate(range(0, 2000, 500)):
        table[start : start + 500].to_csv(tmp_path / f"{index}.csv", index=False)
    return dd.read_csv(tmp_path / "*.csv"), chow_liu(table[list("ABC")], weights=table["w"])


def build_uneven_partitions(states, missing_rate):
    """Return a table and its Dask copy. Partition 0 is empty, and 1 and 2 have one state each."""
    rng = np.random.default_rng(0)
    codes = mask_values(build_random_model(5, rng).sample(900, seed=0), missing_rate, rng)
    codes.iloc[:20] = 1
    codes.iloc[20:40] = 0
    table = codes.apply(lambda column: column.map(dict(enumerate(states))))
    table.columns = list("abcde")
    boundaries = [0, 0, 20, 40, 300, 600, 900]
    partitions = [table.iloc[start:stop] for start, stop in pairwise(boundaries)]
    return table, dd.from_map(lambda partition: partition, partitions, meta=table.iloc[:0])


@pytest.mark.parametrize(
    ("states", "missing_rate"), [((-1, 1), 0), (("cold", "warm"), 0), ((0, 1), 0.1)]
)
def test_learners_and_queries_on_uneven_partitions_match_in_memory_results(states, missing_rate):
    table, data = build_uneven_partitions(states, missing_rate)
    model = chow_liu(table)
    fits = [
        (adapter.chow_liu(data), model),
        (adapter.moment_match(data, model), moment_match(table, model)),
    ]
    for actual, expected in fits:
        assert actual.states == model.states
        assert local_tv(actual, expected, 5).value <= (1e-8 if missing_rate else 0)
    pd.testing.assert_frame_equal(
        adapter.posteriors(model, data).compute(), model.posteriors(table)
    )
    pd.testing.assert_series_equal(adapter.log_prob(model, data).compute(), model.log_prob(table))


def test_moment_match_on_parquet_with_weight_series_matches_in_memory_fit(tmp_path):
    model = build_abc_model()
    table = model.sample(500, seed=0).assign(w=np.arange(500) % 3)
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path)
    actual = adapter.moment_match(data, model, weights=data["w"])
    assert actual == moment_match(table, model, weights=table["w"])


def test_queries_validate_values_lazily_and_column_names_immediately():
    data = dd.from_pandas(pd.DataFrame({"A": [0, 7]}))
    lazy_result = adapter.posteriors(build_abc_model(), data)
    with pytest.raises(ValueError, match="holds 7"):
        lazy_result.compute()
    with pytest.raises(ValueError, match="It has 'a'"):
        adapter.log_prob(build_abc_model(), data.rename(columns={"A": "a"}))


def test_chow_liu_with_repeated_index_keeps_weights_aligned(weighted_data):
    original_data, expected = weighted_data
    for data in (original_data, original_data.repartition(npartitions=3)):
        assert adapter.chow_liu(data, weights="w") == expected
        assert adapter.chow_liu(data.drop(columns="w").persist(), weights=data["w"]) == expected


@pytest.mark.parametrize(
    "misalign",
    [
        lambda data: data.repartition(npartitions=2),
        lambda data: data.shuffle("A"),
        lambda data: data[data.A > 0],
    ],
)
def test_chow_liu_with_misaligned_weights_raises_value_error(weighted_data, misalign):
    data, _ = weighted_data
    with pytest.raises(ValueError, match='weights="'):
        adapter.chow_liu(misalign(data.drop(columns="w")), weights=data["w"])


def test_chow_liu_with_known_divisions_repartitions_weights():
    table = build_abc_model().sample(500, seed=0)
    weights = pd.Series(np.arange(500) % 3)
    actual = adapter.chow_liu(dd.from_pandas(table, 4), weights=dd.from_pandas(weights, 3))
    assert actual == chow_liu(table, weights=weights)


def test_chow_liu_with_unknown_weight_column_raises_value_error(weighted_data):
    data, _ = weighted_data
    with pytest.raises(ValueError, match="no column 'W'"):
        adapter.chow_liu(data, weights="W")


def test_chow_liu_with_different_categories_per_partition_keeps_state_order(tmp_path):
    for index, values in enumerate(["MM", "FF", "FM"]):
        pd.DataFrame({"sex": list(values)}).to_csv(tmp_path / f"{index}.csv", index=False)
    data = dd.read_csv(tmp_path / "*.csv", dtype="category")
    assert adapter.chow_liu(data).states["sex"] == ("F", "M")


def test_chow_liu_with_presence_only_column_raises_value_error():
    table = pd.DataFrame({"milk": [1, None] * 50, "total": ["high", "low"] * 50})
    with pytest.raises(ValueError, match=r"notna\(\)"):
        adapter.chow_liu(dd.from_pandas(table, npartitions=3))


def test_tree_mixture_on_uneven_partitions_matches_in_memory_fit_and_posteriors():
    table, data = build_uneven_partitions(("cold", "warm"), 0.1)
    model = adapter.tree_mixture(data, components=3, seed=0)
    assert model == tree_mixture(table, components=3, seed=0)
    pd.testing.assert_frame_equal(
        adapter.posteriors(model, data).compute(), model.posteriors(table)
    )


def test_tree_mixture_excludes_weight_column_from_width_limit(weighted_data, monkeypatch):
    data, _ = weighted_data
    mixture_module = import_module("pgm_treeising.learn.tree_mixture")
    monkeypatch.setattr(mixture_module, "MAX_PAIRWISE_REPEATED", 3)
    assert adapter.tree_mixture(data, components=1, weights="w").variables == ("A", "B", "C")
    with pytest.raises(TooWide):
        adapter.tree_mixture(data, components=1)


def test_impute_with_dask_dataframe_raises_error_that_suggests_adapter():
    frame = dd.from_pandas(build_abc_model().sample(10, seed=0), npartitions=2)
    with pytest.raises(TypeError, match=r"compute\(\) first, or use pgm_treeising_adapters.dask"):
        build_abc_model().impute(frame)


@pytest.mark.parametrize("learner", [adapter.chow_liu, adapter.tree_mixture])
def test_learner_decides_weight_type_for_all_partitions_together(learner):
    table = build_abc_model().sample(200, seed=0)
    learner(dd.from_pandas(table.assign(w=np.repeat([1, 50], 100)), 4), weights="w")
    ambiguous = dd.from_pandas(table.assign(w=50), 4)
    with pytest.raises(ValueError, match="weight_type"):
        learner(ambiguous, weights="w")
    actual = learner(ambiguous, weights="w", weight_type="sampling")
    assert local_tv(actual, chow_liu(table)).value < 0.05
