"""The rounds of calls: how they are counted, and how a sentence or a table names them."""

import dataclasses
import operator
from collections.abc import Sequence

from fedlab.records.model import Run

# `dataclasses.replace` takes five times as long.
_fields_of = operator.attrgetter(*(field.name for field in dataclasses.fields(Run)))


@dataclasses.dataclass
class RoundCounter:
    """Counts the calls of one computation. A resumed training counts on from its checkpoint."""

    _highest: int = 0
    _latest_trained: Run | None = None

    def next_round(self, run: Run) -> int:
        if run.is_reported and run.after_round is not None:  # It goes by the round that it follows.
            return run.round
        if run.training_round is None or run.training_round == 1:
            return self._highest + 1
        latest = self._latest_trained
        # The same training goes on, or repeats the round in which it was stopped.
        if latest and latest.training_round in (run.training_round - 1, run.training_round):
            return latest.round + run.training_round - latest.training_round
        return max(run.training_round, self._highest + 1)

    def count(self, run: Run) -> Run:
        """A copy of the call with its round, since several logs may hold one call."""
        numbered = Run(*_fields_of(run))
        numbered.round = self.next_round(run)
        self._highest = max(self._highest, numbered.round)
        if run.training_round is not None:  # Without its values, which the log may drop.
            self._latest_trained = Run("", round=numbered.round, training_round=run.training_round)
        return numbered


def when(run: Run) -> str:
    """`in round 4`, or `after round 6`."""
    return f"in {run.round_text}" if run.after_round is None else run.round_text


def which_call(run: Run) -> str:
    """`round 4 of fed_avg`, or `the call of evaluate after round 6`."""
    if run.after_round is None:
        return f"{run.round_text} of {run.name}"
    return f"the call of {run.name} {run.round_text}"


def is_repeated(run: Run, runs: Sequence[Run]) -> bool:
    """Whether a resumed training ran this round again, so that `round=` picks a later call."""
    return any(
        (other.computation, other.round) == (run.computation, run.round) and other.start > run.start
        for other in runs
    )


def axis(runs: Sequence[Run]) -> tuple[str, list[int] | list[str]]:
    """The heading and the labels of a table that has a row for each of these calls."""
    after = [run.after_round for run in runs if run.after_round is not None]
    if not after:
        return "round", [run.round for run in runs]
    if len(after) == len(runs):
        return "after round", after
    return "call", [run.round_text for run in runs]
