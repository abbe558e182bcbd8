"""Input and output of user tables. Every function that takes rows reads them through here."""

from .dispatch import is_table, open_table
from .reader import TableReader
from .samples import MarginalCounts, Samples
from .schema import Schema, read_samples
from .table import Table, TableLike
from .weights import UNWEIGHTED, WeightArguments, WeightType, read_weights
