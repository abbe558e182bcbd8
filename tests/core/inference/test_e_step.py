import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from examples import enumerate_rows, generate_cases
from pgm_treeising.core.bit_planes import BitPlanes, pack_bits
from pgm_treeising.core.inference.e_step import compute_expected_pair_counts
from pgm_treeising.core.inference.schedule import build_schedule


@given(generate_cases())
def test_expected_pair_counts_on_weighted_incomplete_rows_match_enumeration(case):
    model, joint = case
    rows = enumerate_rows(joint.ndim)
    assignments = enumerate_rows(joint.ndim, (0, 1))
    is_consistent = (np.isnan(rows[:, None]) | (rows[:, None] == assignments)).all(axis=2)
    row_joints = is_consistent * joint.ravel()
    is_possible = row_joints.any(axis=1)
    rows = rows[is_possible]
    posteriors = row_joints[is_possible] / row_joints[is_possible].sum(axis=1, keepdims=True)
    weights = np.random.default_rng(0).random(len(rows))
    assignment_counts = weights @ posteriors
    expected = (assignments.T * assignment_counts) @ assignments

    bits = BitPlanes(pack_bits(np.stack([rows.T == 0, rows.T == 1])), len(rows))
    actual = compute_expected_pair_counts(build_schedule(model._tree), bits, weights)
    assert_allclose(actual, expected, atol=1e-9)
