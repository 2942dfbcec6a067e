"""Reads the notebooks of the course, and the answers that their checks are tried on.

An exercise is a code cell tagged `exercise` that ends in its `check(...)`, followed by a Markdown
cell tagged `solution`. `answers/<notebook>.toml` has other answers: each `[[wrong]]` with a piece
of the `hint` that it must get, and each `[[right]]` that must pass.
"""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

import nbformat

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("[0-9][0-9]_*.ipynb"))


class Exercise(NamedTuple):
    index: int
    name: str
    starter: str
    check: str
    solution: str


def read(path):
    return nbformat.read(path, as_version=4)


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", ())


def exercises_of(notebook):
    found = []
    for index, cell in enumerate(notebook.cells):
        if has_tag(cell, "exercise"):
            starter, check, name = re.fullmatch(
                r'(.*)^(check\(\s*"(.+?)".*)', cell.source, re.S | re.M
            ).groups()
            (solution,) = re.findall(r"```python\n(.*?)```", notebook.cells[index + 1].source, re.S)
            found.append(Exercise(index, name, starter, check, solution))
    return found


def answers_for(path):
    text = (Path(__file__).parent / "answers" / f"{path.stem}.toml").read_text()
    return {"wrong": [], "right": [], **tomllib.loads(text)}
