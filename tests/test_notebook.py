"""The example notebook, in a real kernel."""

import nbformat
from nbclient import NotebookClient
from workspace import ROOT

CHECKS = """
for name in ("cho-lg", "cnn"):
    area = original[name].auc
    assert abs(area.value - ideal_auc) < 3 * area.se, area
gap = both.differences[-2]
assert (gap.a, gap.paired) == ("original/cho-lg", True) and gap.auc.ci[0] > 0, gap
"""


def test_the_notebook_finds_the_closed_form_and_writes_no_file(tmp_path):
    notebook = nbformat.read(ROOT / "examples/two-systems.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    kinds = [kind for output in outputs for kind in output.get("data", ())]
    assert kinds.count("image/png") == kinds.count("text/html") == 2
    assert not any(tmp_path.iterdir())
