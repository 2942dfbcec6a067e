"""The list of a trace's calls, from which a round is picked and an error or a NaN is found."""

import itertools

from fedlab.records import nonfinite
from fedlab.records.log import RunLog
from fedlab.records.model import INTERRUPTED, Run
from fedlab.records.queries.training_rounds import is_round
from fedlab.views import words
from fedlab.views.analysis.overview import followed
from fedlab.views.explorer.packing import Json, Numbering

FAILED, FLAWED = 1, 2

_Identity = tuple[int, int, float]


class Catalog:
    """Gives each call a key that lasts. It holds no call, so that the log can let go of any."""

    def __init__(self, log: RunLog) -> None:
        self.log = log
        self._known: dict[_Identity, tuple[int, int]] = {}
        self._keys = itertools.count()

    def key_of(self, run: Run) -> int:
        return self._entry(run)[0]

    def trouble_of(self, run: Run) -> int:
        return self._entry(run)[1]

    def first_troubled(self, runs: list[Run]) -> list[Run]:
        """The first call that failed and the first with a NaN or Inf, if there are such."""
        firsts = (
            next((run for run in runs if self.trouble_of(run) & trouble), None)
            for trouble in (FAILED, FLAWED)
        )
        return [run for run in firsts if run]

    def find(self, key: int | None) -> Run | None:
        wanted = next((each for each, entry in self._known.items() if entry[0] == key), None)
        return next((run for run in reversed(self.log.runs) if _identity(run) == wanted), None)

    def describe(self, runs: list[Run]) -> Json:
        """Forgets the calls that are not among `runs`."""
        self._known = {_identity(run): self._entry(run) for run in runs}
        computations: Numbering[tuple[int, str]] = Numbering()
        calls = [
            [*self._entry(run), computations[run.computation, run.name], run.round] for run in runs
        ]
        names = [words.clip(name, 40) for _, name in computations]
        latest = {(run.computation, run.round): run for run in runs}
        remarks = {
            self.key_of(run): remark
            for run in runs
            if (remark := _remark(run, latest[run.computation, run.round] is not run))
        }
        return {
            "calls": calls,
            "names": names,
            "computations": [str(computation) for computation, _ in computations],
            "remarks": remarks,
            "rounds": [self.key_of(run) for run in runs if is_round(run)],
            "followed": self.key_of(opening) if (opening := followed(runs)) else None,
            "evaluations": [self.key_of(run) for run in runs if run.after_round is not None],
            "dropped": self.log.dropped.runs,
        }

    def _entry(self, run: Run) -> tuple[int, int]:
        identity = _identity(run)
        if identity not in self._known:
            trouble = FAILED * _has_failure(run) + FLAWED * bool(nonfinite.first_flaw([run]))
            self._known[identity] = next(self._keys), trouble
        return self._known[identity]


def is_failure(error: str | None) -> bool:
    """What was interrupted has an `error` too, and did not fail."""
    return bool(error) and error != INTERRUPTED


def _has_failure(run: Run) -> bool:
    """A reported round goes on when some of its clients fail."""
    lacks_answers = bool(run.summary and not run.summary.answered.all())
    return is_failure(run.error) if run.error else lacks_answers


def _remark(run: Run, is_repeated: bool) -> str:
    """What the number of the call does not say."""
    remarks = []
    if run.after_round is not None:
        remarks.append(run.round_text)
    elif run.training_round not in (None, run.round):
        remarks.append(f"round {run.training_round:,} of its training")
    if run.error == INTERRUPTED:
        remarks.append(words.ending(run.error))
    if is_repeated:
        remarks.append("run again later")
    return ", ".join(remarks)


def _identity(run: Run) -> _Identity:
    """What stays the same when the log replaces a call with a smaller copy."""
    return run.computation, run.round, run.start
