"""The quickstart script and the notebooks, executed in new processes."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from examples import ROOT, run_python

pytestmark = pytest.mark.slow

TUTORIALS = ROOT / "tutorials"


def get_output_types(notebook):
    """Return the set of MIME types and stream names in the outputs of each code cell."""
    output_types = []
    for cell in notebook.cells:
        if cell.cell_type == "code":
            names = [output.get("data", [output.get("name")]) for output in cell.outputs]
            output_types.append(set().union(*names))
    return output_types


def test_quickstart_prints_model_posterior_and_errors_without_warnings():
    output = run_python((TUTORIALS / "quickstart.py").read_text(encoding="utf-8"))
    assert "64 variables and 63 edges" in output
    assert "r3c3(True)" in output
    errors = re.findall(r"L\^\(2\) (0\.\d+), log-likelihood", output)
    tree_error, mixture_error = map(float, errors)
    assert mixture_error < tree_error / 2


@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_when_executed_produces_saved_output_types(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    expected = get_output_types(notebook)
    NotebookClient(notebook, timeout=300).execute()
    actual = [types - {"stderr"} for types in get_output_types(notebook)]
    assert actual == expected
