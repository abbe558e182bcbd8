"""Every SciPy sparse format gives the result of the dense array."""

import numpy as np
import pytest
from scipy import sparse

import pgm_treeising as ti

DENSE = np.random.default_rng(0).integers(2, size=(20, 4))
CHAIN = [(0, 1), (1, 2), (2, 3)]
MODEL = ti.TreeIsing(dict.fromkeys(CHAIN, 0.5), states=(0, 1))
FUNCTIONS = {
    "chow_liu": ti.chow_liu,
    "moment_match": lambda table: ti.moment_match(table, CHAIN),
    "PairCounts": lambda table: ti.chow_liu(ti.PairCounts(table)),
    "edge_support": lambda table: ti.edge_support(table, resamples=3, seed=0).to_csv(),
    "local_tv": lambda table: ti.local_tv(MODEL, table),
    "certify": lambda table: ti.certify(MODEL, table),
    "posterior_interval": lambda table: ti.posterior_interval(table, 2, {0: 1}),
    "log_prob": lambda table: MODEL.log_prob(table).tolist(),
    "posteriors": lambda table: MODEL.posteriors(table).tolist(),
    "impute": lambda table: MODEL.impute(table).tolist(),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("sparse_format", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_public_function_on_sparse_table_returns_dense_result(sparse_format, container, function):
    table = getattr(sparse, f"{sparse_format}_{container}")(DENSE)
    assert function(table) == function(DENSE)


def test_chow_liu_rejects_list_of_dok_rows():
    with pytest.raises(ValueError, match="shape"):
        ti.chow_liu([sparse.dok_array(row[None]) for row in DENSE])
