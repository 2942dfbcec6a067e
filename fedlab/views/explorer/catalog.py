"""The list of a trace's calls, from which a round is picked and an error or a NaN is found."""

import itertools

from fedlab.records import nonfinite
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.views import words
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
        return {"calls": calls, "names": names, "dropped": self.log.dropped.runs}

    def _entry(self, run: Run) -> tuple[int, int]:
        identity = _identity(run)
        if identity not in self._known:
            trouble = FAILED * bool(run.error) + FLAWED * bool(nonfinite.first_flaw([run]))
            self._known[identity] = next(self._keys), trouble
        return self._known[identity]


def _identity(run: Run) -> _Identity:
    """What stays the same when the log replaces a call with a smaller copy."""
    return run.computation, run.round, run.start
