"""The findings of `Trace.diagnose`, as text and as HTML."""

import textwrap
from collections.abc import Iterable, Sequence

from fedlab.language.errors import count_of
from fedlab.language.support import console
from fedlab.records import diagnosis, lookup
from fedlab.records.diagnosis import Problem
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import is_round
from fedlab.views import pages, theme, words

_MOST_SHOWN = 8
_COLUMNS = 100


class Diagnosis(list[Problem]):
    """The list of findings that `Trace.diagnose` returns. It is empty for a healthy run.

    Attributes:
        subject: Which calls were read.
        notes: Sentences on what could not be checked.
    """

    def __init__(self, problems: Iterable[Problem], subject: str, notes: Iterable[str]) -> None:
        super().__init__(problems)
        self.subject, self.notes = subject, list(notes)

    def _heading(self) -> str:
        return f"{count_of(len(self), 'finding') if self else 'No findings'} in {self.subject}."

    def _footnotes(self) -> list[str]:
        more = len(self) - _MOST_SHOWN
        return [f"The list has {count_of(more, 'more finding')}."] * (more > 0) + self.notes

    def __repr__(self) -> str:
        lines = [words.printable(self._heading())]
        for number, problem in enumerate(self[:_MOST_SHOWN], 1):
            lines += ["", f"{number}. {words.printable(problem.title)}"]
            lines += _wrapped(problem.evidence, "   ")
            lines.append(f"   Next: {words.printable(problem.next)}")
        notes = [line for note in self._footnotes() for line in _wrapped(note, "")]
        return console.fit("\n".join([*lines, *[""] * bool(notes), *notes]))

    def _repr_html_(self) -> str:
        page = pages.fill(
            "diagnosis.html",
            heading=self._heading(),
            problems=self[:_MOST_SHOWN],
            notes=self._footnotes(),
            colour=theme.FAILED.line if self else theme.UNPLACED.line,
        )
        return str(page)


def _wrapped(text: str, indent: str) -> list[str]:
    return [indent + line for line in textwrap.wrap(words.printable(text), _COLUMNS - len(indent))]


def diagnose(log: RunLog, round: int | None, computation: object) -> Diagnosis:
    """Of the training with the latest of the chosen rounds, or else with the latest such call."""
    runs, dropped_runs = log.runs, log.dropped.runs
    chosen = lookup.select_runs(runs, round, computation, dropped_runs)
    wanted = next(filter(is_round, reversed(chosen)), chosen[-1])
    parts = diagnosis.trainings(runs)
    part = next(part for part in parts if any(run is wanted for run in part))
    problems, notes = diagnosis.diagnose(part, runs)
    if len(parts) > 1:
        others = count_of(len(parts) - 1, "other training")
        notes.append(f"The trace has {others}. To pick one, pass round= or computation=.")
    if dropped_runs:
        notes.append(f"Not checked: {count_of(dropped_runs, 'old call')} that the trace dropped.")
    return Diagnosis(problems, _subject(part), notes)


def _subject(runs: Sequence[Run]) -> str:
    rounds = list(filter(is_round, runs))
    if not rounds:
        return f"{count_of(len(runs), 'call')} of {words.some(run.name for run in runs)}"
    first, last = rounds[0].round, rounds[-1].round
    span = f"round {first:,}" if first == last else f"rounds {first:,} to {last:,}"
    clients = {client for run in rounds for client in run.clients}
    return f"{span} of {rounds[0].name}, with {count_of(len(clients), 'client')}"
