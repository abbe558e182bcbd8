"""Tree Ising models as scikit-learn estimators."""

from ._classifier import TreeIsingClassifier
from ._density import TreeIsingDensity
from ._imputer import TreeIsingImputer

__all__ = ["TreeIsingClassifier", "TreeIsingDensity", "TreeIsingImputer"]

# Pickles record __module__, so it must be the public path and not that of a private file.
for _name in __all__:
    globals()[_name].__module__ = __name__
