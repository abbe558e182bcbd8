import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import build_abc_model, generate_cases
from pgm_treeising import TreeIsing

SERIALIZABLE_LABELS = st.recursive(
    st.text() | st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False),
    lambda items: st.tuples(items, items | st.none()),
    max_leaves=3,
)


@pytest.fixture(scope="module", name="path")
def create_model_path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


@given(
    generate_cases(4),
    st.lists(SERIALIZABLE_LABELS, min_size=4, max_size=4, unique=True),
    st.lists(SERIALIZABLE_LABELS, min_size=2, max_size=2, unique=True),
)
def test_load_after_save_restores_exact_parameters_and_label_types(path, case, names, states):
    expected = case.model.relabel(dict(enumerate(names)), states)
    expected.save(path)
    actual = TreeIsing.load(path)
    assert actual == expected
    assert repr(actual.variables) == repr(expected.variables)
    assert repr(actual.states) == repr(expected.states)
    assert repr(actual.couplings) == repr(expected.couplings)
    json.loads(path.read_text(), parse_constant=pytest.fail)  # standard JSON has no NaN or Infinity


@given(st.data())
def test_load_with_modified_bytes_raises_or_returns_original_model(path, data):
    build_abc_model().save(path)
    contents = path.read_bytes()
    start = data.draw(st.integers(0, len(contents)))
    stop = data.draw(st.integers(start, start + 3) | st.just(len(contents)))
    replacement = data.draw(st.binary(max_size=2) | st.just(b"7"))
    path.write_bytes(contents[:start] + replacement + contents[stop:])
    try:
        outcome = TreeIsing.load(path)
    except ValueError as error:
        outcome = str(error)
    assert outcome == build_abc_model() or "model.json" in outcome


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: text.replace('"A"', '"Z"'), "edited or corrupted"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3, newer"),
        (lambda text: "[1, 2]", "not a saved model"),
    ],
)
def test_load_with_invalid_file_raises_with_the_cause(path, edit, message):
    build_abc_model().save(path)
    path.write_text(edit(path.read_text()))
    with pytest.raises(ValueError, match=message):
        TreeIsing.load(path)


def test_save_failure_preserves_existing_file_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("no space left")

    path = tmp_path / "model.json"
    model = build_abc_model()
    model.save(path)
    with pytest.raises(ValueError, match="cannot save the variable name frozenset"):
        model.relabel({"A": frozenset()}).save(path)
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="no space"):
        model.at_temperature(2).save(path)
    assert TreeIsing.load(path) == model
    assert list(tmp_path.iterdir()) == [path]


def test_save_with_numpy_labels_stores_python_scalars(path):
    TreeIsing({(np.int64(3), np.str_("x")): 1.0}, states=np.array([0, 1])).save(path)
    assert repr(TreeIsing.load(path).states) == "{3: (0, 1), 'x': (0, 1)}"


@pytest.mark.parametrize(
    ("suffix", "format_name"), [("bif", "BIF"), ("XMLBIF", "XMLBIF"), ("uai", "UAI")]
)
def test_save_and_load_with_pgmpy_suffix_raise_with_pgmpy_class(tmp_path, suffix, format_name):
    path = tmp_path / f"x.{suffix}"
    model = TreeIsing({("a", "b"): 1.0})
    with pytest.raises(ValueError, match=f"pgmpy.readwrite.{format_name}Writer"):
        model.save(path)
    assert not path.exists()
    path.write_text("network unknown {\n}\n", encoding="utf-8")
    with pytest.raises(ValueError, match=f"from_pgmpy.*pgmpy.readwrite.{format_name}Reader"):
        TreeIsing.load(path)

    # A valid JSON file loads under any suffix.
    json_path = tmp_path / "x.json"
    model.save(json_path)
    json_path.replace(path)
    assert TreeIsing.load(path) == model
