import numpy as np
import pytest

import oracle
from examples import build_abc_model, compute_joint, mask_values
from pgm_treeising import plot


def test_pair_errors_against_table_matches_enumeration():
    model = build_abc_model()
    rows = model.sample(100, seed=0)
    model_joint = compute_joint(model)
    empirical_joint = oracle.compute_empirical_joint(rows.to_numpy())
    (image,) = plot.pair_errors(model, rows).images
    for u, v in np.ndindex(3, 3):
        expected = oracle.compute_tv(model_joint, empirical_joint, {u, v})
        assert image.get_array()[u, v] == pytest.approx(expected)


def test_pair_errors_with_never_observed_pair_masks_its_entries():
    model = build_abc_model()
    rows = mask_values(model.sample(400, seed=0), 0.2, np.random.default_rng(0))
    rows["A"] = rows["A"].mask(rows["C"].notna())
    (image,) = plot.pair_errors(model, rows, gaps="unrelated").images
    assert image.get_array().mask.sum() == 2
    figure = image.figure
    figure.draw_without_rendering()
    assert "never observed" in image.colorbar.ax.get_ylabel()
    assert all(figure.bbox.contains(*corner) for corner in image.axes.get_tightbbox().corners())
