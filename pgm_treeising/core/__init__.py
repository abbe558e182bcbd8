"""Numerical algorithms on arrays, with no dependency on labels, pandas or pgmpy.

The p variables are the indices 0 … p−1. State 0 is the negative state (spin −1), and state 1 is the
positive state (spin +1).
"""

from .bit_planes import BitPlanes
from .counting.cooccurrence import CooccurrenceCounts
from .distance.moment_providers import MomentProvider
from .forest import Forest
from .mixture import Mixture
from .network.factors import Factor
from .tree import Tree
