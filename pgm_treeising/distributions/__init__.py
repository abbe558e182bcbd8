"""One interface to trees, mixtures of trees, general networks and tables of samples."""

from .dispatch import (
    ModelLike,
    is_model,
    read_discrete_table,
    read_model,
    read_tractable,
    read_tree_model,
)
from .mixture import MixtureDistribution
from .protocol import Distribution, ParametricDistribution
from .tractable import TractableDistribution
from .tree import TreeDistribution, get_tree_pair
