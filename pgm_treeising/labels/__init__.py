"""Conversion between user-facing labels (of variables, states and edges) and array indices."""

from .states import States
from .variables import Alignment, Labels, require_distinct, require_two_states
