import io
import pickle
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import build_abc_model, generate_cases, mask_values
from pgm_treeising import PairCounts, chow_liu, local_tv, moment_match


@given(
    generate_cases(4),
    st.lists(st.integers(0, 80), max_size=4),
    st.sampled_from([(0, 1), (-1, 1), ("no", "yes"), ("b", "a"), (1, 2)]),
    st.sampled_from([0, 0.2]),
)
def test_fit_on_sum_of_chunks_equals_fit_on_entire_table(case, boundaries, states, missing_rate):
    rng = np.random.default_rng(0)
    codes = np.vstack([case.model.sample(78, seed=0), [0] * 4, [1] * 4])
    is_missing = rng.random((80, 4)) < missing_rate
    is_missing[78:] = False  # the last two rows keep both states of each variable observed
    rows = pd.DataFrame(np.array(states, object)[codes]).mask(is_missing)
    chunks = [
        rows.iloc[start:stop, rng.permutation(4) if start else range(4)]
        for start, stop in pairwise([0, *sorted(boundaries), 80])
    ]
    assert chow_liu(sum(map(PairCounts, chunks))) == chow_liu(rows)
    tree_counts = sum(PairCounts(chunk, tree=case.model) for chunk in chunks)
    assert moment_match(tree_counts, case.model) == moment_match(rows, case.model)


def test_chow_liu_on_sum_with_all_zero_first_chunk_equals_fit_on_table():
    rows = pd.concat(
        [build_abc_model().sample(50, seed=0) * 0, build_abc_model().sample(50, seed=0)]
    )
    counts = pickle.loads(pickle.dumps(PairCounts(rows[:50]))) + PairCounts(rows[50:])
    assert counts.total == 100
    assert chow_liu(counts) == chow_liu(rows)


def test_moment_match_accepts_counts_for_any_tree_that_they_cover():
    rows = mask_values(build_abc_model().sample(500, seed=0), 0.1, np.random.default_rng(0))
    for counts in (PairCounts(rows), PairCounts(rows, tree=build_abc_model())):
        for tree in ([("C", "B"), ("B", "A")], [("C", "B")]):
            assert local_tv(moment_match(counts, tree), moment_match(rows, tree)).value < 1e-8


def test_add_does_not_overflow_past_two_billion_rows():
    rows = build_abc_model().sample(500, seed=0)
    counts = PairCounts(rows)
    for _ in range(30):
        counts += counts
    assert local_tv(chow_liu(counts), chow_liu(rows)).value < 1e-12


ROWS = build_abc_model().sample(50, seed=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PairCounts(ROWS) + PairCounts(ROWS[["A", "B"]]), "only the first has 'C'"),
        (lambda: PairCounts(ROWS) + PairCounts(2 * ROWS - 1), "different states: 'A'"),
        (lambda: PairCounts(ROWS, states=(0, 1)) + PairCounts(ROWS + 1), "different states"),
        (lambda: PairCounts(ROWS) + PairCounts(ROWS, tree=build_abc_model()), "different trees"),
        (lambda: chow_liu(PairCounts(ROWS, tree=build_abc_model())), "one tree's edges only"),
        (
            lambda: moment_match(PairCounts(ROWS, tree=nx.empty_graph("ABC")), [("A", "C")]),
            "lack an edge",
        ),
        (lambda: chow_liu(PairCounts(ROWS), weights=np.ones(50)), "to PairCounts itself"),
    ],
)
def test_incompatible_counts_raise_error_that_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))
PATTERNS = ROWS.value_counts().reset_index()
ROUND_TRIP_CASES = {
    "missing values": (INCOMPLETE_ROWS, {}),
    "tree": (INCOMPLETE_ROWS, {"tree": [("A", "B"), ("B", "C")]}),
    "sampling weights": (INCOMPLETE_ROWS, {"weights": np.linspace(0.5, 2, 50)}),
    "declared weight type": (ROWS, {"weights": np.arange(50), "weight_type": "sampling"}),
    "patterns": (PATTERNS[list("ABC")], {"weights": 2 * PATTERNS["count"]}),
    "declared states": (ROWS, {"states": (1, 0)}),
    "boolean and integer columns": (ROWS.astype({"A": bool}), {}),
    "context": (ROWS.assign(A=1, C=ROWS["C"] + 1, D=ROWS["C"] + 1), {"tree": [("A", "B")]}),
    "unobserved states": (ROWS.assign(A=[None, "low"] + ["high", "low"] * 24), {}),
}


class RecordingUnpickler(pickle.Unpickler):
    """Records the classes and functions outside NumPy and the built-ins that a pickle names."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        if module.split(".")[0] not in ("numpy", "builtins"):
            self.names.add(f"{module}:{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize(("rows", "options"), ROUND_TRIP_CASES.values(), ids=ROUND_TRIP_CASES)
def test_pickle_names_one_function_and_preserves_fit(rows, options):
    chunks = []
    restored_chunks = []
    for selection in np.s_[:1, 1:2, 2:]:
        chunk_options = dict(options)
        if "weights" in options:
            chunk_options["weights"] = options["weights"][selection]
        chunks.append(PairCounts(rows[selection], **chunk_options))
        unpickler = RecordingUnpickler(pickle.dumps(chunks[-1]))
        restored_chunks.append(unpickler.load())
        assert unpickler.names == {"pgm_treeising.learn.pair_counts:restore_pair_counts"}
    actual = moment_match(sum(restored_chunks), [("A", "B")])
    expected = moment_match(sum(chunks), [("A", "B")])
    assert actual == expected
    assert repr(actual.states) == repr(expected.states)


def test_unpickling_newer_format_version_raises_error():
    restore, (state,) = PairCounts(ROWS).__reduce__()
    with pytest.raises(ValueError, match="format version 2, .*Upgrade"):
        restore(state | {"version": 2})
