"""Error bounds, Fano families and Markov properties."""

from . import fano, markov
from .error_bounds import error_bound, sample_size
