"""Runs each notebook once, in a real kernel, and tries every answer to each exercise on the way."""

import symtable

import nbclient
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbformat.v4 import new_code_cell

from tests.course import lessons

HEADINGS = {"wrong": "Not yet. ", "right": "✓ Right. "}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all the notebooks, since importing TensorFlow takes seconds."""
    manager = AsyncKernelManager()
    run_sync(manager.start_kernel)(cwd=str(tmp_path_factory.mktemp("course")))
    yield manager
    run_sync(manager.shutdown_kernel)()


def attempts(exercise, answers):
    """The cells that take the place of an exercise's cell.

    Afterwards the names that the starter or the solution defines are gone, and the others are as
    they were. So the rest of the notebook is shown to run whether or not a student has solved it.
    """

    def attempt(code, kind, hint=""):
        wanted = {"heading": HEADINGS[kind], "hint": hint}
        return new_code_cell(f"{code}\n{exercise.check}", metadata=wanted)

    symbols = symtable.symtable(exercise.starter + exercise.solution, "cell", "exec").get_symbols()
    own = {symbol.get_name() for symbol in symbols if symbol.is_local()}
    yield attempt(exercise.starter, "wrong")
    yield new_code_cell(f"_kept = {{k: v for k, v in globals().items() if k not in {own}}}")
    for kind in HEADINGS:
        for answer in answers[kind]:
            if answer["exercise"] == exercise.name:
                yield attempt(answer["code"], kind, answer.get("hint", ""))
    yield attempt(exercise.solution, "right")
    yield new_code_cell("(lambda now, kept: now.clear() or now.update(kept))(globals(), _kept)")


@pytest.mark.parametrize("path", lessons.NOTEBOOKS, ids=lambda path: path.stem)
def test_every_cell_runs_and_every_answer_gets_its_verdict(path, kernel):
    notebook, answers = lessons.read(path), lessons.answers_for(path)
    for exercise in reversed(lessons.exercises_of(notebook)):
        notebook.cells[exercise.index : exercise.index + 1] = attempts(exercise, answers)
    # No notebook may use the names of another.
    notebook.cells.insert(0, new_code_cell("%reset_selective -f ."))

    client = nbclient.NotebookClient(notebook, km=kernel, timeout=120)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()

    for cell in notebook.cells:
        # A cell succeeds even if drawing its result raises.
        errors = [output for output in cell.get("outputs", ()) if output.output_type == "error"]
        assert not errors, "\n".join([cell.source, *errors[0].traceback])
        if "heading" in cell.metadata:
            (shown,) = (out.data for out in cell.outputs if out.output_type == "execute_result")
            assert shown["text/plain"].startswith(cell.metadata.heading), cell.source
            assert cell.metadata.hint in shown["text/plain"], cell.source
            assert "text/html" in shown
