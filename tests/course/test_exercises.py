"""Works through each notebook as a student would, in a real kernel: wrongly first, then rightly.

nbmake runs the notebooks as they are handed out. These runs belong with it, under `--nbmake`.
"""

import nbclient
import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync

from tests.course import lessons

pytestmark = pytest.mark.skipif("not config.getoption('nbmake')", reason="needs --nbmake")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all the notebooks, since importing TensorFlow takes seconds."""
    manager = AsyncKernelManager()
    run_sync(manager.start_kernel)(cwd=str(tmp_path_factory.mktemp("course")))
    yield manager
    run_sync(manager.shutdown_kernel)()


def attempts(exercise, answers):
    """Each answer with what must hold of its verdict. The solution is last, and stays defined."""
    yield exercise.starter, "not verdict"
    for wrong in answers["wrong"]:
        if wrong["exercise"] == exercise.name:
            yield wrong["code"], f"not verdict and {wrong['hint']!r} in verdict.message"
    for right in answers["right"]:
        if right["exercise"] == exercise.name:
            yield right["code"], "verdict"
    yield exercise.solution, "verdict"


@pytest.mark.parametrize("path", lessons.NOTEBOOKS, ids=lambda path: path.stem)
def test_each_check_fails_wrong_answers_and_passes_its_solution(path, kernel):
    notebook, answers = lessons.read(path), lessons.answers_for(path)
    for exercise in reversed(lessons.exercises_of(notebook)):
        notebook.cells[exercise.index : exercise.index + 1] = [
            nbformat.v4.new_code_cell(
                f"{code}\nverdict = {exercise.check}\nassert {claim}, verdict\nverdict"
            )
            for code, claim in attempts(exercise, answers)
        ]
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
    client = nbclient.NotebookClient(notebook, km=kernel, timeout=120)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    texts = [output.data["text/plain"] for output in shown if "data" in output]
    passed = sum(text.startswith("✓ Right.") for text in texts)
    assert passed == len(lessons.exercises_of(lessons.read(path))) + len(answers["right"])
