"""A `Distribution` subclass with only the abstract members works with the public functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from examples import generate_positive_cases
from pgm_treeising import chow_liu, kl_divergence, local_tv, marginal_tv
from pgm_treeising.distributions.protocol import Distribution
from pgm_treeising.labels import Labels


class JointTableDistribution(Distribution):
    """A distribution that stores its full joint table."""

    def __init__(self, labels, joint):
        self.labels = labels
        self.joint = joint

    def compute_log_joint(self, subset):
        return np.log(oracle.marginalize(self.joint, subset))

    def permute_labels(self, alignment):
        transposed = self.joint.transpose(alignment.source_indices)
        return JointTableDistribution(alignment.labels, transposed[np.ix_(*alignment.state_orders)])


@given(st.integers(2, 5).flatmap(generate_positive_cases), st.integers(1, 3), st.integers(0, 99))
def test_distances_and_chow_liu_with_minimal_subclass_equal_enumeration(case, k, seed):
    variable_count = case.joint.ndim
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.ones(2**variable_count)).reshape(case.joint.shape)
    reversed_labels = Labels(range(variable_count)[::-1], [(1, 0)] * variable_count)
    distribution = JointTableDistribution(reversed_labels, np.flip(joint).T)

    expected_tv = pytest.approx(oracle.compute_local_tv(case.joint, joint, k))
    assert local_tv(case.model, distribution, k).value == expected_tv
    assert local_tv(distribution, case.model, k).value == expected_tv
    expected_kl = pytest.approx(oracle.compute_kl(case.joint, joint))
    assert kl_divergence(case.model, distribution) == expected_kl
    projection = chow_liu(distribution)
    edge_tv = marginal_tv(projection, distribution, projection.edges[0])
    assert edge_tv == pytest.approx(0, abs=1e-12)
