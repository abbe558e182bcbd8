"""Tree Ising models for pgmpy: fast learning, exact posteriors, and a measure of their error."""

from . import migrations
from .compare import (
    LocalBounds,
    LocalDistance,
    compare_conditionals,
    compare_learners,
    compare_marginals,
    hellinger,
    hellinger_bound,
    kl_divergence,
    local_tv,
    local_tv_bounds,
    marginal_tv,
    posterior_error,
    symmetric_kl,
)
from .learn.chow_liu import chow_liu
from .learn.edge_support import edge_support
from .learn.moment_match import moment_match
from .learn.multiple_imputations import multiple_imputations
from .learn.pair_counts import PairCounts
from .learn.prediction_tree import prediction_tree
from .learn.tree_mixture import tree_mixture
from .limits import TooMuchWork, TooWide
from .model import CategoricalMixture, TreeIsing, TreeMixture
from .stats.certificate import Certificate, certify
from .stats.goodness_of_fit import FitResult, identity_test, uniformity_test
from .stats.intervals import PosteriorInterval, posterior_interval
from .stats.two_sample import TwoSampleResult, two_sample_test
from .theory import error_bound, fano, markov, sample_size

migrations.register_legacy_names()

__version__ = "0.2.0.dev0"
__all__ = [
    "CategoricalMixture",
    "Certificate",
    "FitResult",
    "LocalBounds",
    "LocalDistance",
    "PairCounts",
    "PosteriorInterval",
    "TooMuchWork",
    "TooWide",
    "TreeIsing",
    "TreeMixture",
    "TwoSampleResult",
    "certify",
    "chow_liu",
    "compare_conditionals",
    "compare_learners",
    "compare_marginals",
    "edge_support",
    "error_bound",
    "fano",
    "hellinger",
    "hellinger_bound",
    "identity_test",
    "kl_divergence",
    "local_tv",
    "local_tv_bounds",
    "marginal_tv",
    "markov",
    "moment_match",
    "multiple_imputations",
    "posterior_error",
    "posterior_interval",
    "prediction_tree",
    "sample_size",
    "symmetric_kl",
    "tree_mixture",
    "two_sample_test",
    "uniformity_test",
]
