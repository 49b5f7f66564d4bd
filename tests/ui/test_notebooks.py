"""The notebooks, run in a real kernel."""

import re

import nbformat
import pytest

from tests.ui.notebooks import NOTEBOOKS, execute

# What each notebook's prose says will happen, as the source of a cell and a pattern of its output.
CLAIMS = {
    "1": [('ask("ann"', "1 failed"), ('ask("chen"', "1 tool calls, 0 failed")],
    "2": [('config("sanna", "friday")', "tomato"), ('config("tomas"', "hummus"), ("asearch", "waffle iron")],
    "3": [
        ("records.list()", r"\A(?!.*jazz).*Ghent"),
        ("gym", r"\A(?!.*Ghent).*Porto"),
        ("winter", "Keeps bees"),
    ],
    "4": [('search("money back")', "card that paid"), ('ask("bram"', "Check the currency")],
    "5": [('status="all"', "retired: 'After a refund, ask")],
    "6": [("learn().facts", "upper case"), ("Second", "Second: 0 calls"), ("stuck", "customs form")],
    "7": [
        ("COLLEAGUES[:8]", r"Tove.*?Queries: 3.*Abe.*?Queries: 1"),
        ("Pune's", r"\A(?!.*Oslo).*fct_orders\(ord_city, ord_total, \.\.\.\)"),
        ('user_id="Tove"', "ord_city = 'Oslo'"),
        ("machine.evaluate", "Better with what was learned"),
    ],
}


def output(cell):
    return " ".join(each.get("text") or " ".join(sorted(each.data.values())) for each in cell.outputs)


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_with_no_key_and_shows_what_it_says(path, tmp_path):
    cells = code(execute(nbformat.read(path, 4), tmp_path))

    for source, pattern in CLAIMS[path.name[0]]:
        [cell] = [cell for cell in cells if source in cell.source]
        assert re.search(pattern, output(cell), re.DOTALL), source


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_outputs_and_no_local_path(path):
    cells = code(nbformat.read(path, 4))

    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "MODEL = None" in cells[0].source
    assert not any(re.search(r"[\s>]/(tmp|home|root|Users|var)/", output(cell)) for cell in cells)


MAKE = """
machine = LearningMachine(storage="store", embeddings=HashEmbeddings())
machine.learnings.add("Check the currency.")
agent = create_agent(ScriptedModel(), middleware=[machine.middleware()])
agent.invoke({"messages": [("user", "Hello")]}, {"configurable": {"user_id": "ann"}})
assert not machine.flush() and machine.learnings.search("currency")
machine
"""
SET_UP = """
import gc, threading, time
from filelock import FileLock
from langchain.agents import create_agent
from lg_learning import LearningMachine
from lg_learning.testing import HashEmbeddings, ScriptedModel

def ours():
    return [each.name for each in threading.enumerate() if each.name.startswith("lg-learning")]

def settle_to(count):
    for _ in range(600):
        if len(ours()) <= count:
            return
        time.sleep(0.05)
    raise AssertionError(ours())
"""


def test_running_the_machines_cell_again_leaks_no_worker_and_no_lock(tmp_path):
    """Jupyter keeps each cell's last value in `Out`, which would keep every one of these machines."""
    closed = "machine.close()\nsettle_to(0)\nFileLock('store/chroma.lock', blocking=False).acquire()"
    sources = [SET_UP, MAKE, "first = len(ours())\nassert first", *[MAKE] * 4, "settle_to(first)", closed]

    execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))), tmp_path)
