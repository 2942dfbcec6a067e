"""Finds the first step and client at which two traces differ."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fedlab.language.errors import name_clients
from fedlab.language.source import SourceLine
from fedlab.records import rounds
from fedlab.records.captured import measures
from fedlab.records.captured.series import Absent, Row, Series
from fedlab.records.captured.values import Field
from fedlab.records.log import RunLog
from fedlab.records.lookup import name_of
from fedlab.records.model import INTERRUPTED, Run, Step
from fedlab.records.summaries import layer_names


@dataclasses.dataclass(frozen=True, repr=False)
class Difference:
    """The first place where two traces differ, as `Trace.diff` returns it.

    Attributes:
        computation: The name of the computation.
        round: The number to pass as `round=`.
        reason: What differs, in words.
        step: The name of the step, or None if the calls differ as a whole.
        client: The first client that differs, or None at the server.
        clients: All clients that differ in this step.
        field: The part of the value that differs, or None.
        source: The line of the step, or None.
        after_round: For an evaluation that `train` made, the training round before it.
    """

    computation: str
    round: int
    reason: str
    step: str | None = None
    client: Hashable | None = None
    clients: tuple[Hashable, ...] = ()
    field: str | None = None
    source: SourceLine | None = None
    after_round: int | None = None
    _call: str = dataclasses.field(default="", compare=False)

    def __repr__(self) -> str:
        where = f"The traces differ in {self._call or f'round {self.round} of {self.computation}'}"
        where += f", at {self.step}" if self.step else ""
        where += f", on {name_clients(self.clients, 3)}" if self.clients else ""
        where += f", in field {self.field}" if self.field else ""
        return f"{where}: {self.reason}." + (f"\nSee {self.source.quote()}" if self.source else "")


def _difference(run: Run, reason: str, *where: Any) -> Difference:
    found = Difference(name_of(run), run.round, reason, *where)
    return dataclasses.replace(found, after_round=run.after_round, _call=rounds.which_call(run))


def compare(
    mine: RunLog, theirs: RunLog, rtol: float, atol: float
) -> tuple[Difference | None, str]:
    """The difference, and a caveat if something before it could not be compared in full."""
    comparison = _Comparison(rtol, atol)
    runs = [mine.runs, theirs.runs]
    if mine.dropped.runs or theirs.dropped.runs:
        common = set.intersection(*({(run.name, run.round) for run in side} for side in runs))
        runs = [[run for run in side if (run.name, run.round) in common] for side in runs]
        comparison.gaps.add("calls that one trace has dropped were skipped")
    if (resumed := _from_the_same_round(runs)) is not None:
        runs = resumed
        comparison.gaps.add("the rounds before one trace's checkpoint were skipped")
    difference = comparison.of_traces(*runs)
    caveat = f"The comparison is incomplete: {'; '.join(sorted(comparison.gaps))}."
    return difference, caveat if comparison.gaps else ""


def _from_the_same_round(sides: list[list[Run]]) -> list[list[Run]] | None:
    """If one trace begins at a checkpoint that the other passes, their calls from there on."""
    trained = [[run.training_round for run in side] for side in sides]
    firsts = {next(filter(None, numbers), 0) for numbers in trained}
    if len(firsts) == 1 or not all(max(firsts) in numbers for numbers in trained):
        return None
    pairs = zip(sides, trained, strict=True)
    return [side[numbers.index(max(firsts)) :] for side, numbers in pairs]


class _Comparison:
    """Pairs calls in order, steps in order, and clients by label."""

    def __init__(self, rtol: float, atol: float) -> None:
        if not (rtol >= 0 and atol >= 0):
            raise ValueError(f"`rtol` and `atol` must be 0 or more, got {rtol!r} and {atol!r}.")
        self._rtol, self._atol = rtol, atol
        self.gaps: set[str] = set()
        """What could not be compared in full."""

    def of_traces(self, mine: Sequence[Run], theirs: Sequence[Run]) -> Difference | None:
        for first, second in itertools.zip_longest(mine, theirs):
            if first is None or second is None:
                run, who = (first, "this") if first else (second, "the other")
                return _difference(run, f"only {who} trace has this call")
            if found := self._of_runs(first, second):
                return found
        return None

    def _of_runs(self, mine: Run, theirs: Run) -> Difference | None:
        known = {label: position for position, label in enumerate(theirs.clients)}
        own = set(mine.clients)
        for who, extra in (
            ("this", [label for label in mine.clients if label not in known]),
            ("the other", [label for label in theirs.clients if label not in own]),
        ):
            if extra:
                reason = f"only {who} trace has {'them' if extra[1:] else 'that client'}"
                return _difference(mine, reason, None, extra[0], tuple(extra))
        partners = np.array([known[label] for label in mine.clients], int)
        # A `call` step begins before the steps in its body, and holds nothing that they don't.
        steps = ([s for s in run.final_steps if s.kind != "call"] for run in (mine, theirs))
        for first, second in itertools.zip_longest(*steps):
            if found := self._of_steps(mine, first, theirs, second, partners):
                return found
        if mine.error != theirs.error and not (mine.error and theirs.error):
            return _difference(mine, _only_one_fails(mine.error, theirs.error))
        return None

    def _of_steps(
        self, run: Run, step: Step | None, other_run: Run, other: Step | None, partners: Any
    ) -> Difference | None:
        named = step or other
        assert named

        def difference(reason: str, at: Sequence[int] = (), field: str | None = None) -> Difference:
            clients = tuple(run.clients[position] for position in at)
            client = clients[0] if clients else None
            return _difference(run, reason, named.name, client, clients, field, named.source)

        if step is None or other is None:
            return difference(f"only {'this' if step else 'the other'} trace has this step")
        if (step.kind, step.operator, step.result_type) != (
            (other.kind, other.operator, other.result_type)
        ):
            return difference(f"it is {_what(step)} here, and {_what(other)} in the other")
        if odd := set(step.failed_clients) ^ set(other.failed_clients):
            at = [position for position, label in enumerate(run.clients) if label in odd]
            here = run.clients[at[0]] in step.failed_clients
            failures = step.failures if here else other.failures
            message = next(f.message for f in failures if f.client == run.clients[at[0]])
            return difference(_only_one_fails(*(message, None)[:: 1 if here else -1]), at)
        if bool(step.error) != bool(other.error):
            return difference(_only_one_fails(step.error, other.error))
        outputs = [r.step_values.get(s.id) for r, s in ((run, step), (other_run, other))]
        mine, theirs = (values and values.output for values in outputs)
        if not mine or not theirs:
            return None
        if len(mine.series) != len(theirs.series):
            return difference(f"it gives {mine.type} here, and {theirs.type} in the other")
        unequal = [
            (rows, field, series)
            for field, series in zip(
                layer_names.fields(run, step, mine), theirs.series, strict=True
            )
            if (rows := self._unequal_rows(field, series, partners))
        ]
        if not unequal:
            return None
        rows, field, series = min(unequal, key=lambda found: found[0][0])
        if field.placement != "clients":
            return difference(_gap(field.series, 0, series, 0), (), field.path or None)
        everyone = {at for some, f, _ in unequal if f.placement == "clients" for at in some}
        reason = _gap(field.series, rows[0], series, partners[rows[0]])
        return difference(reason, sorted(everyone), field.path or None)

    def _unequal_rows(self, field: Field, theirs: Series, partners: Any) -> list[int]:
        mine = field.series
        if field.placement != "clients":
            return [] if self._rows_agree(mine, 0, theirs, 0) else [0]
        if mine.shared and theirs.shared:
            return [] if self._rows_agree(mine, 0, theirs, 0) else list(range(len(partners)))
        first, second = mine.stack, theirs.stack
        if first is not None and second is not None and first.shape == second.shape:
            agree = self._close(first, second[partners]).reshape(
                len(first), -1 if first.size else 0
            )
            return np.flatnonzero(~agree.all(1)).tolist()
        return [at for at, to in enumerate(partners) if not self._rows_agree(mine, at, theirs, to)]

    def _rows_agree(self, mine: Series, at: int, theirs: Series, to: int) -> bool:
        first, second = mine.row(at), theirs.row(to)
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return first.shape == second.shape and bool(self._close(first, second).all())
        if _kind(first) == _kind(second) and _kind(first) in ("uri", "function", "failed"):
            return first == second
        norms = _norm(mine, at), _norm(theirs, to)
        if None in norms:
            # Datasets are never read, so they differ only in what steps make of them.
            if not {_kind(first), _kind(second)} <= {"dataset", "uri"}:
                self.gaps.add("some values are missing from a trace")
            return True
        self.gaps.add("for dropped values, only the norms were compared")
        # Norms of one tensor differ in their last bits with how it lay in memory.
        return bool(np.isclose(*norms, max(self._rtol, 1e-6), self._atol, equal_nan=True))  # type: ignore[arg-type]

    def _close(self, first: Any, second: Any) -> Any:
        if first.dtype.kind in "Obiu":
            return np.asarray(first == second)
        wide = measures.widened(first), measures.widened(second)
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(*wide, self._rtol, self._atol, equal_nan=True))


def _what(step: Step) -> str:
    return f"{step.operator or step.kind} to {step.result_type}"


def _only_one_fails(mine: str | None, theirs: str | None) -> str:
    where = f"only in {'this' if mine else 'the other'} trace"
    error = mine or theirs
    return f"it was interrupted {where}" if error == INTERRUPTED else f"it fails {where} ({error})"


def _kind(row: Row) -> str:
    if isinstance(row, Absent):
        return row.kind
    return "array" if isinstance(row, np.ndarray) else "dataset"


def _norm(series: Series, at: int) -> float | None:
    norms = series.summary.norms
    return None if norms is None or norms[series.index(at)] < 0 else norms[series.index(at)]


def _gap(mine: Series, at: int, theirs: Series, to: int) -> str:
    first, second = mine.row(at), theirs.row(to)
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        norms = _norm(mine, at), _norm(theirs, to)
        if None in norms:
            return f"it is {first} here, and {second} in the other"
        return f"its norm is {norms[0]:.7g} here, and {norms[1]:.7g} in the other"
    if first.shape != second.shape:
        return f"its shape is {list(first.shape)} here, and {list(second.shape)} in the other"
    with np.errstate(all="ignore"):
        if first.dtype.kind in "Obiu":
            gaps = np.asarray(first != second)
        else:
            same = (first == second) | (np.isnan(first) & np.isnan(second))
            gaps = np.where(same, 0, np.abs(measures.widened(first) - measures.widened(second)))
    index = np.unravel_index(np.argmax(gaps), first.shape)
    subject = f"element {[int(i) for i in index]}" if index else "it"
    return f"{subject} is {str(first[index])[:60]} here, and {str(second[index])[:60]} in the other"
