"""The accuracy of the estimators on public categorical tables."""

import gzip
import runpy

import numpy as np
import pandas as pd
from pgmpy.readwrite import BIFReader
from threadpoolctl import threadpool_limits

from examples import ROOT, get_data_path, load_density_table
from pgm_treeising_adapters.sklearn import TreeIsingDensity, TreeIsingImputer


def load_baseline(name):
    return runpy.run_path(ROOT / "benchmarks" / "categorical_baselines.py")[name]


def load_nhanes():
    rows = pd.read_csv(get_data_path("tables/nhanes.csv.gz")).drop(columns="SmokeNow").dropna()
    return rows.astype("category").iloc[np.random.default_rng(0).permutation(len(rows))]


def load_dna(split):
    indicators = load_density_table("dna", split).to_numpy().reshape(-1, 60, 3)
    codes = np.where(indicators.any(axis=2), indicators.argmax(axis=2), 3)
    return pd.DataFrame(codes).astype("category")


def get_codes(rows):
    return np.column_stack([rows[name].cat.codes for name in rows])


def score_density(train, test):
    return TreeIsingDensity(components="auto", random_state=0).fit(train).score_samples(test).mean()


def test_density_on_nhanes_reaches_target_log_likelihood():
    rows = load_nhanes()
    assert score_density(rows[:2500], rows[2500:]) > -14.7


def test_density_on_dna_reaches_target_log_likelihood():
    assert score_density(load_dna("train"), load_dna("test")) > -79.6


def test_density_on_alarm_exceeds_multi_state_chow_liu():
    definition = gzip.decompress(get_data_path("models/alarm.bif.gz").read_bytes()).decode()
    network = BIFReader(string=definition).get_model()
    rows = network.simulate(10_000, seed=0, show_progress=False)
    rows = rows[sorted(rows)].astype("category")
    codes = get_codes(rows)
    tree = load_baseline("MultiStateChowLiu")(codes[:5000], codes.max(axis=0) + 1)
    assert score_density(rows[:5000], rows[5000:]) > tree.score(codes[5000:]) + 0.3


def test_imputer_on_masked_nhanes_is_as_accurate_as_chained_equations():
    rows = load_nhanes()
    rng = np.random.default_rng(0)
    is_missing = rng.random(rows.shape) < 0.2
    incomplete_rows = rows.mask(is_missing)
    true_codes = get_codes(rows)
    imputer = TreeIsingImputer(random_state=0).set_output(transform="pandas")
    accuracy = (get_codes(imputer.fit_transform(incomplete_rows)) == true_codes)[is_missing].mean()
    with threadpool_limits(1):  # BLAS's threads would compete with the other test worker
        chain = load_baseline("run_chained_equations")(
            get_codes(incomplete_rows),
            true_codes.max(axis=0) + 1,
            penalty=10,
            rng=rng,
            sweep_count=4,
        )
    _, expected = load_baseline("score_probabilities")(chain.probabilities, true_codes, is_missing)
    assert accuracy >= expected
