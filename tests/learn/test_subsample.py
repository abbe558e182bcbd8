import numpy as np
import pytest

from examples import build_random_model
from pgm_treeising import PairCounts


@pytest.mark.parametrize("chunk_size", [37, 5000])
def test_subsample_past_its_limit_is_bounded_and_uniform_over_chunks(monkeypatch, chunk_size):
    monkeypatch.setattr("pgm_treeising.learn.subsample._MAX_ROW_COUNT", 8000)
    rows = build_random_model(20, np.random.default_rng(0)).sample(30_000, seed=0).to_numpy().copy()
    rows[:, 0] = np.arange(30_000) < 10_000
    weights = 1.5 + rows[:, 1]
    chunks = [slice(start, start + chunk_size) for start in range(0, 30_000, chunk_size)]
    counts = sum(PairCounts(rows[chunk], weights=weights[chunk], states=(0, 1)) for chunk in chunks)
    samples = counts._statistics.get_subsample()
    assert 2000 < len(samples) <= 8000
    state_counts = samples.replace_weights(None).count_marginals().state_counts
    assert state_counts[1, 0] / len(samples) == pytest.approx(1 / 3, abs=0.15)
    assert samples.weights.sum() == 1.5 * len(samples) + state_counts[1, 1]
