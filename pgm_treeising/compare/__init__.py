"""Distances between two distributions, and the comparison of learners."""

from .bounds import LocalBounds, hellinger_bound, local_tv_bounds
from .conditionals import compare_conditionals
from .divergences import hellinger, kl_divergence, symmetric_kl
from .learners import compare_learners
from .marginals import compare_marginals
from .total_variation import LocalDistance, local_tv, marginal_tv, posterior_error
