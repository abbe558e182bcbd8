"""`compare_learners` with a pgmpy network and incomplete test rows."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors import factor_product
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from pgm_treeising import compare_learners


@pytest.mark.parametrize("is_directed", [True, False])
@pytest.mark.parametrize("columns", ["abcde", "dca"])
def test_compare_learners_with_missing_values_sums_them_out_of_log_likelihood(columns, is_directed):
    rng = np.random.default_rng(0)
    cardinalities = {"a": 3, "b": 2, "c": 4, "d": 3, "e": 2}
    network = DiscreteBayesianNetwork([("a", "b"), ("a", "c"), ("c", "d"), ("b", "d"), ("d", "e")])
    for name, cardinality in cardinalities.items():
        parents = network.get_parents(name)
        shape = [cardinalities[parent] for parent in parents]
        values = rng.dirichlet(np.ones(cardinality), np.prod(shape, dtype=int)).T
        network.add_cpds(TabularCPD(name, cardinality, values, parents, shape))
    rows = pd.DataFrame({name: rng.integers(cardinalities[name], size=60) for name in columns})
    rows = rows.mask(rng.random(rows.shape) < 0.3).dropna(how="all")
    training_labels = []

    def get_network(table):
        training_labels.extend(table.index)
        return network if is_directed else network.to_markov_model()

    results = compare_learners(rows, [get_network], sizes=[5], repeats=1, seed=0, gaps="unrelated")
    joint = factor_product(*(cpd.to_factor() for cpd in network.cpds))
    test_rows = rows.drop(training_labels).reindex(columns=joint.variables)
    probabilities = [
        joint.values[*(slice(None) if np.isnan(code) else int(code) for code in row)].sum()
        for row in test_rows.to_numpy()
    ]
    assert results["log_likelihood"].item() == pytest.approx(np.log(probabilities).mean())
