"""Tree Ising models as a pgmpy structure search, estimator, inference engine and metric."""

from ._estimator import MomentMatchingEstimator
from ._inference import TreeIsingInference
from ._metric import LocalTV
from ._search import ChowLiuSearch

__all__ = ["ChowLiuSearch", "LocalTV", "MomentMatchingEstimator", "TreeIsingInference"]

# Pickles record __module__, so it must be the public path and not that of a private file.
for _name in __all__:
    globals()[_name].__module__ = __name__
