import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_treeising.core.estimation.smoothing import estimate_pair_moments


@pytest.mark.parametrize("strength", [0.1, 1.0])
def test_estimate_pair_moments_with_unobserved_state_keeps_it_nearly_independent(strength):
    rows = np.column_stack([np.arange(1000) < 100, np.zeros(1000)])
    moments = estimate_pair_moments(1000.0, rows.sum(axis=0), rows.T @ rows, strength)
    assert_allclose(moments.diagonal(), [0.1, strength / 4000], rtol=0.01)
    assert moments[0, 1] / moments[1, 1] == pytest.approx(0.1, rel=0.01)
