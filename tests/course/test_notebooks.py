"""What every notebook must have. Nothing is run here."""

import re
import subprocess
import sys

import nbformat
import pytest

from fedlab.course import exercises
from tests.course import lessons

every_notebook = pytest.mark.parametrize("path", lessons.NOTEBOOKS, ids=lambda path: path.stem)


def code_of(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


@every_notebook
def test_it_is_clean_states_its_aims_and_asserts_its_claims(path):
    notebook = lessons.read(path)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert notebook.cells[0].source.startswith(f"# {int(path.name[:2])}. ")
    assert "You will learn" in notebook.cells[0].source
    assert sum("assert" in code for code in code_of(notebook)) >= 3


@every_notebook
def test_its_links_hold_in_a_copy(path):
    text = "\n".join(c.source for c in lessons.read(path).cells if c.cell_type == "markdown")
    targets = set(re.findall(r"\]\(([^):#\s]+)[)#]", re.sub(r"`[^`]*`", "", text)))
    names = [notebook.name for notebook in lessons.NOTEBOOKS]
    assert targets <= set(names)
    assert targets >= set(names[names.index(path.name) + 1 :][:1]), "It should lead to the next."


@every_notebook
def test_each_exercise_has_a_folded_solution_and_wrong_answers(path):
    notebook, answers = lessons.read(path), lessons.answers_for(path)
    found = lessons.exercises_of(notebook)
    assert len(found) in (2, 3)
    folded = [index for index, cell in enumerate(notebook.cells) if "<details>" in cell.source]
    tagged = [i for i, cell in enumerate(notebook.cells) if lessons.has_tag(cell, "solution")]
    assert folded == tagged == [exercise.index + 1 for exercise in found]
    names = {exercise.name for exercise in found}
    assert {wrong["exercise"] for wrong in answers["wrong"]} == names
    assert {right["exercise"] for right in answers["right"]} <= names


@every_notebook
def test_it_requires_each_extra_before_importing_it(path):
    first, *rest = code_of(lessons.read(path))
    required = {name.partition(".")[0] for name in re.findall(r'"([\w.]+)"', first)}
    signs = {
        "sklearn": r"sklearn|datasets\.digits",
        "dp_accounting": r"dp_accounting|\.epsilon\(",
        "jax": r"\bjax",
        "iree": r"\biree\b",
        "torch": r"\btorch\b",
    }
    used = {module for module, sign in signs.items() if re.search(sign, "\n".join(rest))}
    assert used <= required


def test_every_judge_is_in_one_notebook():
    used = [e.name for path in lessons.NOTEBOOKS for e in lessons.exercises_of(lessons.read(path))]
    assert sorted(used) == sorted(exercises.every())


def test_the_solutions_are_formatted_like_the_rest(tmp_path):
    for path in lessons.NOTEBOOKS:
        for exercise in lessons.exercises_of(lessons.read(path)):
            (tmp_path / f"{exercise.name.replace('/', '_')}.py").write_text(exercise.solution)
    command = [sys.executable, "-m", "ruff", "format", "--diff", "--line-length=100", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
