import pandas as pd

from pgm_treeising.distributions.dispatch import read_table
from pgm_treeising.labels import Labels
from pgm_treeising.parallel import ParallelExecutor


def test_align_labels_with_reordered_variables_and_states_permutes_joint():
    rows = pd.DataFrame({"a": [0, 0, 0, 1], "b": ["x", "y", "y", "y"]})
    distribution = read_table(rows, Labels("ab", [(0, 1), ("x", "y")]), ParallelExecutor())
    aligned = distribution.align_labels(Labels("ba", [("y", "x"), (0, 1)]))
    assert aligned.compute_joint([0, 1]).tolist() == [[0.5, 0.25], [0.25, 0.0]]
