"""Finds the earliest NaN or Inf of a call."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from fedlab.language.errors import name_clients
from fedlab.language.source import SourceLine
from fedlab.language.types import SequenceType
from fedlab.records.measures import FLAW_NAMES
from fedlab.records.model import Run, Step
from fedlab.records.series import Absent
from fedlab.records.values import Captured, Field

# These only hand on what other steps made.
_MOVING = ("result", "call", "zip", "select")


@dataclasses.dataclass(frozen=True)
class Flaw:
    """Where a step's output is not finite. With no `positions`, that is on no client."""

    run: Run
    step: Step
    field: Field
    positions: tuple[int, ...]

    @property
    def position(self) -> int | None:
        return self.positions[0] if self.positions else None


def flaw_in(run: Run, step: Step) -> Flaw | None:
    values = run._values.get(step.id)
    if values is None or values.output is None or step.kind in _MOVING:
        return None
    if all(series.summary.flaws is None for series in values.output.series):
        return None
    flawed = [
        (field, range(len(run.clients)) if field.series.shared else np.flatnonzero(flaws).tolist())
        for field in values.output.fields()
        if (flaws := field.series.summary.flaws) is not None and flaws.any()
    ]
    if not flawed:
        return None
    on_clients = [(field, at) for field, at in flawed if field.placement == "clients" and at]
    if not on_clients:
        return Flaw(run, step, flawed[0][0], ())
    first, _ = min(on_clients, key=lambda pair: pair[1][0])
    return Flaw(run, step, first, tuple(sorted({at for _, some in on_clients for at in some})))


def first_flaw(runs: Iterable[Run]) -> Flaw | None:
    """Steps run one after another, each after those whose values it uses."""
    flaws = (flaw_in(run, step) for run in runs for step in run.final_steps)
    return next(filter(None, flaws), None)


def unexamined(runs: Iterable[Run]) -> Absent | None:
    """Why some client's numbers were never seen, if there is such a client."""
    for run in runs:
        for values in run._values.values():
            for series in values.output.series if values.output else ():
                for row in (series.missing, *series.rows.values()):
                    if isinstance(row, Absent) and row.kind == "withheld":
                        return row
    return None


@dataclasses.dataclass(frozen=True, repr=False)
class Finding:
    """The earliest NaN or Inf of a trace."""

    kind: str
    """`"NaN"` or `"Inf"`."""
    computation: str
    round: int
    step: str
    client: Hashable | None
    """The first client that has one after this step, or None at the server."""
    clients: tuple[Hashable, ...]
    field: str
    """Such as `model.bias`, and empty if the value is a bare tensor."""
    source: SourceLine | None
    """The line inside the function that made it, if that could be found, and else `called_at`."""
    called_at: SourceLine | None
    operation: str | None
    """The TensorFlow operation that made it."""
    from_input: bool | None
    """Whether it came in from outside. None if that hangs on data that was not looked into."""
    _element: str
    _flaw: Flaw = dataclasses.field(compare=False)
    _replayer: Callable[[Run, Step, int | None], Any] = dataclasses.field(compare=False)

    def replay(self) -> Any:
        """Runs this step of this client again, eagerly, as `Trace.replay` does."""
        return self._replayer(self._flaw.run, self._flaw.step, self._flaw.position)

    def __repr__(self) -> str:
        step, placement = self._flaw.step, self._flaw.field.placement
        where = ", at the server" if placement == "server" else ""
        where = f", on {name_clients(self.clients, 3)}" if self.clients else where
        what = (
            f"the argument {self.step}" if step.kind == "argument" else f"the output of {self.step}"
        )
        field = f"field {self.field} of " if self.field else ""
        lines = [
            f"{self.kind} in round {self.round} of {self.computation}{where}: in {field}{what}."
        ]
        lines.append(self._cause())
        if self.source and (self.operation or self.source != self.called_at):
            verb = "read" if self.from_input else f"made by {self.operation}"
            lines.append(f"It was first {verb} at {self.source.quote()}")
        if self.called_at:
            noun = "call" if step.kind == "argument" else "step"
            lines.append(f"The {noun} is at {self.called_at.quote()}")
        return "\n".join(lines)

    def _cause(self) -> str:
        if self.from_input is None:
            return "The step's tensors were finite. Its dataset was not looked into."
        if not self.from_input:
            return "It did not come in with the input: this step made it."
        return f"It came in with the input{f': {self._element}' * bool(self._element)}."


def describe(flaw: Flaw, replayer: Callable[[Run, Step, int | None], Any]) -> Finding:
    run, step, series = flaw.run, flaw.step, flaw.field.series
    values, position = run._values[step.id], flaw.position
    origin = values.origins.get(-1 if position is None else position)
    from_input: bool | None = step.kind in ("argument", "place")
    if origin:
        from_input = origin.from_dataset
    elif not from_input and _has_unread_data(values.input):
        from_input = None
    assert series.summary.flaws is not None
    return Finding(
        kind=FLAW_NAMES[int(series.summary.flaws[series.index(position)])],
        computation=run.name,
        round=run.round,
        step=step.name,
        client=None if position is None else run.clients[position],
        clients=tuple(run.clients[at] for at in flaw.positions),
        field=flaw.field.path,
        source=(origin and origin.source) or step.source,
        called_at=step.source,
        operation=origin.operation if origin and origin.source and not from_input else None,
        _element=origin.operation if origin and from_input else "",
        from_input=from_input,
        _flaw=flaw,
        _replayer=replayer,
    )


def _has_unread_data(value: Captured | None) -> bool:
    return any(
        isinstance(field.type, SequenceType) or getattr(field.series.row(0), "kind", "") == "uri"
        for field in (value.fields() if value else ())
    )
