import numpy as np

from examples import build_random_model, mask_values
from pgm_treeising import chow_liu
from pgm_treeising.data import column_blocks
from pgm_treeising.data.backends import pandas as pandas_backend


def test_pandas_table_with_only_public_pandas_api_returns_same_results(monkeypatch):
    samples = build_random_model(6, np.random.default_rng(0)).sample(200, seed=0)
    frame = mask_values(samples, 0.2, np.random.default_rng(1))
    frame = frame.astype({1: "Int8", 2: "boolean", 3: "category", 4: object})
    expected_model = chow_liu(frame)
    expected_frame = expected_model.impute(frame)

    monkeypatch.setattr(pandas_backend, "_get_frame_arrays", pandas_backend._get_column_arrays)
    monkeypatch.setattr(column_blocks, "_get_values_and_mask", column_blocks._copy_values_and_mask)
    assert chow_liu(frame) == expected_model
    assert expected_model.impute(frame).equals(expected_frame)
