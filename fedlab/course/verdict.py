"""What a check says of an answer."""

import dataclasses
import re

import pandas as pd

from fedlab.language.support import console
from fedlab.traces import Trace
from fedlab.views import pages, words
from fedlab.views.graphics.picture import Picture


@dataclasses.dataclass(frozen=True, repr=False)
class Verdict:
    """The result of `check`. A notebook shows it, and it is true if the answer is right.

    Attributes:
        exercise: The name of the exercise.
        passed: Whether the answer is right.
        message: A hint, or what a right answer showed.
        trace: The calls that the check made.
    """

    exercise: str
    passed: bool
    message: str
    trace: Trace
    _evidence: Picture | pd.DataFrame | None = None

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _heading(self) -> str:
        return "✓ Right." if self.passed else "Not yet."

    def __repr__(self) -> str:
        lines = map(words.printable, self.message.splitlines())
        return console.fit(f"{self._heading} " + "\n".join(lines))

    def _repr_html_(self) -> str:
        # Of each line, the odd pieces are those between backticks.
        lines = [re.split("`([^`]+)`", line) for line in self.message.splitlines()]
        box = pages.fill("verdict.html", passed=self.passed, heading=self._heading, lines=lines)
        if isinstance(self._evidence, pd.DataFrame):
            return str(box) + self._evidence.to_html(border=0)
        return str(box) + (self._evidence._repr_html_() if self._evidence else "")
