"""The public model classes, their queries and their file format."""

from .categorical_mixture import CategoricalMixture, restore_categorical_mixture
from .tree_ising import TreeIsing, restore, wrap_tree
from .tree_mixture import TreeMixture, restore_mixture
