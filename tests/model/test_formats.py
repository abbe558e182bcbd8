import hashlib
import json
import pickle

import pytest
from numpy.testing import assert_allclose

from examples import ROOT, build_abc_model, compute_joint
from pgm_treeising import TreeIsing, TreeMixture

FILES_DIRECTORY = ROOT / "tests" / "files"


def write_with_valid_checksum(path, document):
    """Write ``document`` with the checksum that docs/file-format.md specifies."""
    structure = document["edges" if document["version"] == 1 else "components"]
    payload = json.dumps([document["variables"], structure], sort_keys=True, separators=(",", ":"))
    checksum = hashlib.sha256(payload.encode()).hexdigest()
    path.write_text(json.dumps(document | {"sha256": checksum}))


def test_load_of_stored_version_1_file_returns_known_model():
    model = TreeIsing.load(FILES_DIRECTORY / "version1.json")
    assert repr(model.states) == "{'rain': ('no', 'yes'), 7: (0, 1), ('roof', 2): (False, True)}"
    expected = [0.504, 0.056, 0, 0.14, 0.027, 0.003, 0, 0.27]
    assert compute_joint(model).ravel() == pytest.approx(expected)


def test_mixture_load_of_stored_files_returns_known_models():
    tree = TreeIsing.load(FILES_DIRECTORY / "version1.json")
    mixture = TreeMixture.load(FILES_DIRECTORY / "version2.json")
    assert TreeMixture.load(FILES_DIRECTORY / "version1.json").components == (tree,)
    assert mixture.components[0] == tree
    assert_allclose(mixture.weights, [0.75, 0.25, 0])
    assert pickle.loads((FILES_DIRECTORY / "mixture-0.2.0.pickle").read_bytes()) == mixture


def test_tree_load_of_mixture_file_raises_value_error():
    with pytest.raises(ValueError, match="TreeMixture.load"):
        TreeIsing.load(FILES_DIRECTORY / "version2.json")


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"parent": 2},
        {"parent": "x"},
        {"name": "A"},
        {"name": {}},
        {"states": [0]},
        {"log_table": [[0, 0], [0, 0]]},
        {"log_table": 1},
    ],
)
def test_load_with_invalid_variable_and_valid_checksum_raises_value_error(tmp_path, invalid_fields):
    path = tmp_path / "model.json"
    build_abc_model().save(path)
    document = json.loads(path.read_text())
    document["variables"][1] |= invalid_fields
    write_with_valid_checksum(path, document)
    with pytest.raises(ValueError, match="does not contain a valid model"):
        TreeIsing.load(path)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda components: components.pop(0), "weights sum to 0.25; expected 1"),
        (lambda components: components[1]["tables"].pop(), "expected 3 tables, .* got 2"),
        (lambda components: components[1].update(edges=[[0, 1], [1, 0]]), "twice"),
        (lambda components: components[1].update(edges=[[0, 3]]), "variable index 3"),
    ],
)
def test_load_with_invalid_component_raises_even_with_valid_checksum(tmp_path, corrupt, message):
    path = tmp_path / "mixture.json"
    document = json.loads((FILES_DIRECTORY / "version2.json").read_bytes())
    corrupt(document["components"])
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="checksum does not match"):
        TreeMixture.load(path)
    write_with_valid_checksum(path, document)
    with pytest.raises(ValueError, match=message):
        TreeMixture.load(path)
