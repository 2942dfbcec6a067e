"""The earliest NaN or Inf, as a user is told of it."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from fedlab.language.aliases import PythonValue
from fedlab.language.errors import name_clients, short_tracebacks
from fedlab.language.source import SourceLine
from fedlab.language.types import SequenceType
from fedlab.records import nonfinite, replaying, rounds
from fedlab.records.captured import evidence
from fedlab.records.captured.values import AT_SERVER, Captured, Origin
from fedlab.records.lookup import name_of
from fedlab.records.model import Run
from fedlab.records.nonfinite import Flaw

if TYPE_CHECKING:
    from fedlab.views.trace import Trace


@dataclasses.dataclass(frozen=True, repr=False)
class Finding:
    """The earliest NaN or Inf of a trace, as `Trace.first_nonfinite` returns it.

    Print it to read where the number appeared and what made it.

    Attributes:
        kind: `"NaN"` or `"Inf"`.
        computation: Its name. As `computation=`, it picks this definition even if a later one has
            the same name.
        round: The number to pass as `round=`. For an evaluation, see also `after_round`.
        step: The name of the step, or of the argument that had it.
        client: The first client that has it after this step, or None at the server. If
            `accumulate` made it, the client whose value was being added.
        clients: All clients that have one after this step.
        field: Its place in the value, such as `model.bias` or `update.dense/kernel`. Empty for a
            single tensor.
        source: The line in your function that made it, or `called_at` if that is not known.
        called_at: The line of the step in the federated computation.
        operation: The TensorFlow operation that made it.
        from_input: Whether an argument or a dataset already had it. None if the input cannot be
            read again, as with a generator or a data backend.

    Example:
        >>> import fedlab as fl
        >>> @fl.tf_computation(float)
        ... def invert(x):
        ...     return 1 / x
        >>> @fl.federated_computation(fl.type_at_clients(float))
        ... def invert_all(readings):
        ...     return fl.federated_map(invert, readings)
        >>> with fl.trace() as trace:
        ...     _ = invert_all({"ann": 2.0, "bo": 0.0})
        >>> found = trace.first_nonfinite()
        >>> found.client, found.operation, found.from_input
        ('bo', 'RealDiv', False)
        >>> found.replay()
        np.float32(inf)
    """

    kind: str
    computation: str
    round: int
    step: str
    client: Hashable | None
    clients: tuple[Hashable, ...]
    field: str
    source: SourceLine | None
    called_at: SourceLine | None
    operation: str | None
    from_input: bool | None
    _origin: Origin | None
    flaw: Flaw = dataclasses.field(compare=False)
    _trace: "Trace | None" = dataclasses.field(compare=False)
    _notes: tuple[str, ...] = dataclasses.field(default=(), compare=False)

    @property
    def after_round(self) -> int | None:
        """For an evaluation that `train` made, the training round before it. Otherwise None."""
        return self.flaw.run.after_round

    @property
    def why_no_line(self) -> str:
        """Why the line inside the step's function is not known, or else an empty string."""
        flaw, origin = self.flaw, self._origin
        runs_code = flaw.step.kind in ("map", "eval", "local") or (origin and origin.accumulated)
        if not runs_code or (origin and (origin.source or origin.batch)):
            return ""
        position = AT_SERVER if flaw.position is None else flaw.position
        if flaw.run.is_reported:
            reason = "it did not run on fedlab"
        elif origin:
            reason = "the step calls Python or writes files, or a second run of it showed no line"
        elif evidence.has_dropped_values(flaw.run):
            reason = "the trace dropped this call's values to stay within max_bytes"
        elif position in flaw.run.step_values[flaw.step.id].origins or flaw.step.function is None:
            reason = "the step cannot be run again on the same input"
        else:
            reason = f"call first_nonfinite(round={self.round}) before you save, to look for it"
        return f"The line inside the function is not known: {reason}."

    @property
    def trace(self) -> "Trace":
        """A `Trace` of only this call, so that its methods need no `round`."""
        assert self._trace is not None  # The explorer, which only prints a finding, gives none.
        return self._trace

    @short_tracebacks()
    def replay(self) -> PythonValue:
        """Runs this step again, eagerly, on this client's input. See `Trace.replay`.

        Returns:
            The result of the step's function, as NumPy values.
        """
        return replaying.replay(self.flaw.run, self.flaw.step, self.flaw.position)

    def __repr__(self) -> str:
        is_argument = self.flaw.step.kind == "argument"
        where = ", at the server" if self.flaw.field.placement == "server" else ""
        where = f", on {name_clients(self.clients, 3)}" if self.clients else where
        what = f"the argument {self.step}" if is_argument else f"the output of {self.step}"
        what = f"field {self.field} of {what}" if self.field else what
        lines = [f"{self.kind} in {rounds.which_call(self.flaw.run)}{where}: in {what}."]
        lines += self._causes()
        if self.called_at:
            lines.append(f"The {'call' if is_argument else 'step'} is at {self.called_at.quote()}")
        return "\n".join([*lines, *self._notes])

    @property
    def _is_read_by_a_library(self) -> bool:
        """Then its line tells nothing, and is not cited."""
        line = self._origin and self._origin.source
        return bool(self.from_input and line and line.package)

    def _causes(self) -> list[str]:
        origin = self._origin or Origin("", None)
        if origin.batch:
            return self._causes_in_training(origin)
        if self.from_input is None:
            lines = ["It may have come in with the input. Part of the input could not be read."]
        elif self.from_input:
            lines = [f"It came in with the input{f': {origin.element}' * bool(origin.element)}."]
        elif origin.accumulated:
            lines = ["The accumulate function made it, while it added this client's value."]
        else:
            lines = ["It did not come in with the input: this step made it."]
            lines += [f"The input has one too, in {origin.element}."] * bool(origin.element)
        if origin.source and not self._is_read_by_a_library:
            rerun = "In a second run, with new random numbers, it" if origin.may_differ else "It"
            verb = "read" if self.from_input else f"made by {origin.operation}"
            lines.append(f"{rerun} was first {verb} at {origin.source.quote()}")
            if origin.source.package:
                lines.append(
                    "That line is in a library, so check the values passed to it. Numbers that "
                    "grow too large become Inf, and then NaN."
                )
        return lines + [self.why_no_line] * bool(self.why_no_line)

    def _causes_in_training(self, origin: Origin) -> list[str]:
        """A line inside the framework would not help, but one in the user's layer or loss does."""
        lines = [origin.batch]
        if origin.source and not origin.source.package and not self.from_input:
            lines.append(f"It was first made by {origin.operation} at {origin.source.quote()}")
        if self.flaw.run.replayer:
            lines.append(f"See batches(client={self.client!r}, round={self.round}).")
        return lines


def describe_flaw(flaw: Flaw, others: Sequence[Run] = (), trace: "Trace | None" = None) -> Finding:
    """`others` are the calls among which it is the first."""
    run, step, kind = flaw.run, flaw.step, flaw.kind
    values, position = run.step_values[step.id], flaw.position
    origin = values.origins.get(AT_SERVER if position is None else position)
    from_input: bool | None = step.kind in ("argument", "place")
    if origin:
        from_input = origin.from_dataset
    elif not from_input and _has_unread_values(values.input):
        from_input = None
    inner = origin.source if origin else None
    return Finding(
        kind=kind,
        computation=name_of(run),
        round=run.round,
        step=step.name,
        client=None if position is None else run.clients[position],
        clients=tuple(run.clients[at] for at in flaw.positions),
        field=flaw.field.path,
        source=inner if inner and not inner.package else step.source,
        called_at=step.source,
        operation=origin.operation if origin and inner and not from_input else None,
        from_input=from_input,
        _origin=origin,
        flaw=flaw,
        _trace=trace,
        _notes=tuple(_notes(run, kind, others)),
    )


def _notes(run: Run, kind: str, others: Sequence[Run]) -> list[str]:
    notes = []
    if kind == "Inf" and (nan := nonfinite.first_flaw(others, only_nan=True)):
        notes.append(
            f"The first NaN is {rounds.when(nan.run)}: see first_nonfinite(only_nan=True)."
        )
    if run.after_round is not None:
        notes.append(f"To pick this call, pass round={run.round}, computation={run.name!r}.")
    if rounds.is_repeated(run, others):
        notes.append(
            f"The training was resumed and ran this round again. round={run.round} picks the later "
            "call. Use this finding's .trace for the earlier one."
        )
    latest = next((other for other in reversed(others) if other.name == run.name), run)
    if latest.computation != run.computation:
        notes.append(
            f"{run.name} has been defined again since. Use this finding's .trace for this call, "
            f"or first_nonfinite(computation={run.name}) for the new definition."
        )
    return notes


def _has_unread_values(value: Captured | None) -> bool:
    return any(
        isinstance(field.type, SequenceType)
        or getattr(field.series.row(0), "kind", "") in ("uri", "withheld")
        for field in (value.fields() if value else ())
    )
