"""The records that make up a trace. Times are seconds since the epoch, on the driver's clock."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, get_args

from fedlab.language.errors import ClientFailure
from fedlab.language.programs.steps import Op, StepKind, StepSummary
from fedlab.language.source import SourceLine
from fedlab.records import on_demand
from fedlab.records.captured.values import Origin, StepValues
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Batch
from fedlab.records.summaries.training import RoundSummary

OPS: tuple[Op, ...] = get_args(Op)
DRIVER = "driver"
INTERRUPTED = "Interrupted"
"""The `error` of a call, step or event that was stopped from outside, and did not fail."""


@dataclasses.dataclass(slots=True)
class Event:
    """One operation of one executor."""

    id: int
    parent: int | None
    """The event during which this one was asked for, perhaps in another process."""
    op: Op
    executor: str
    """The id of an `ExecutorRecord`."""
    step: int | None
    """The id of the `Step` that this served; None for loading and calling the whole program."""
    placement: str | None
    """`"server"`, `"clients"`, or None where an executor coordinates or holds unplaced values."""
    clients: tuple[Hashable, ...]
    """The labels of the clients that this served: several for a batch, a group or a worker."""
    positions: range
    """The same clients, by their place among those of the call."""
    thread: str
    start: float
    end: float
    source: SourceLine | None
    label: str | None = None
    """The function that was embedded or called, or the element that was selected."""
    type: str | None = None
    """The type of the value that was made or computed."""
    bytes: int | None = None
    """The size of the tensors that `create_value` took in or `compute` gave out."""
    error: str | None = None

    @property
    def duration(self) -> float:
        """The seconds from `start` to `end`."""
        return self.end - self.start


@dataclasses.dataclass(slots=True)
class ExecutorRecord:
    """An executor that ran during a call. Its id is the same in every call that it serves."""

    id: str
    kind: str
    """The name of its class."""
    parent: str | None
    """The executor that first asked it for something."""
    process: str
    """`"driver"`, or the name of a worker."""
    pid: int
    thread: str
    """Where its calls started, or else its other operations."""
    placement: str | None
    positions: range
    """The clients that it holds. A server-placed one holds none; the root holds them all."""
    detail: str = ""
    """What the executor says of itself: a strategy, an address, the thread that it hands to."""
    counts: collections.Counter[Op] = dataclasses.field(default_factory=collections.Counter)
    """Exact, even where events were dropped."""
    failed: bool = False
    bytes_sent: int = 0
    """Of a remote executor: the size of its requests, and of their replies, without the trace's."""
    bytes_received: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Printed:
    """What one `tf.print` wrote, on the client at `position` or, with None, on no client."""

    position: int | None
    text: str
    to_stdout: bool = False


@dataclasses.dataclass(slots=True)
class Step:
    """A step of the user's program, an argument of the call, or its result."""

    id: int
    name: str
    """Unique in its call: the user's function, or else the operator, with a suffix if need be."""
    kind: StepKind
    operator: str | None
    """As the user wrote it, such as `federated_map`."""
    function: str | None
    parent: int | None
    """The step of kind `call` in whose body this one is."""
    operand_type: str | None
    result_type: str
    operand_placement: str | None
    result_placement: str | None
    source: SourceLine | None
    start: float
    end: float
    inputs: tuple[int, ...] = ()
    """The steps that made the values that it used. They lie inside a `call`, never are one."""
    error: str | None = None
    error_source: SourceLine | None = None
    """The line inside the user's function that failed."""
    failures: tuple[ClientFailure, ...] = ()
    printed: tuple[Printed, ...] = ()
    paths: tuple[str, ...] = ()
    """For a client's step of `fl.learning`: whether it ran compiled or plain, and why."""

    @classmethod
    def begun(
        cls,
        id: int,
        name: str,
        summary: StepSummary,
        source: SourceLine | None,
        parent: int | None,
        at: float,
    ) -> Self:
        kind, operator, function = summary.kind, summary.operator, summary.function
        return cls(id, name, kind, operator, function, parent, *summary.texts, source, at, at)

    @property
    def failed_clients(self) -> tuple[Hashable, ...]:
        """The labels of the clients on which the step failed."""
        return tuple(failure.client for failure in self.failures)

    @property
    def is_boundary(self) -> bool:
        """Whether this is an argument or the result, and no part of the program."""
        return self.kind in ("argument", "result")


@dataclasses.dataclass(slots=True)
class Span:
    """A stretch of a call's time: `compile`, `invoke` for each attempt, or a wait."""

    name: str
    start: float
    end: float
    error: str | None = None


class RoundReplayer(Protocol):
    """The runtime's means to run a round of training again."""

    @property
    def info(self) -> AlgorithmInfo | None:
        """None for a process of the user's own."""

    @property
    def carries_state(self) -> bool:
        """Whether the program is still there, takes a state first, and returns the next one."""

    def watch(
        self, run: "Run", step: Step, position: int, on_batch: Callable[[Batch], None]
    ) -> None:
        """Replays a client's training."""

    def is_random(self, dataset: Any) -> bool:
        """Whether a client's dataset may give other batches each time that it is read."""

    def states(self, run: "Run", cohorts: Iterable[Sequence[int]]) -> Iterator[Any]:
        """The server's new state, had only the clients at these positions taken part."""

    def unrecorded(self) -> AbstractContextManager[None]:
        """The calls in the block leave no mark on any trace, and meet no `fl.faults`."""


PackedDataset = tuple[Sequence[Any], Callable[[Sequence[Any]], Any]]
"""A dataset as some arrays, and the function that makes it from them again."""


@dataclasses.dataclass(frozen=True, slots=True)
class Replayer:
    """The runtime's means to run a step again, for a client's position or None at the server."""

    replay: Callable[["Run", Step, int | None], Any]
    find_origin: Callable[["Run", Step, int | None], Origin | None]
    pack_dataset: Callable[[Any, Any], PackedDataset | None]
    round: RoundReplayer | None = None


@dataclasses.dataclass(slots=True)
class Run:
    """One top-level call of a computation. Steps and events are in the order of their start."""

    name: str
    signature: str = ""
    computation: int = 0
    """Tells apart computations that share a name."""
    round: int = 1
    """What `round=` picks it by: the nth call of its computation in the trace that holds it,
    counting from 1, or from the checkpoint that a training resumed."""
    context: str = ""
    source: SourceLine | None = None
    clients: Sequence[Hashable] = ()
    """Every client's label, by position."""
    clients_from: str = ""
    """Where the count came from, such as `argument 'readings'` or `default_num_clients`."""
    dropped_out: tuple[Hashable, ...] = ()
    """The labels of those that `fl.faults` took out of the call. They are not among `clients`."""
    start: float = 0.0
    end: float = 0.0
    error: str | None = None
    spans: list[Span] = dataclasses.field(default_factory=list)
    steps: list[Step] = dataclasses.field(default_factory=list)
    executors: dict[str, ExecutorRecord] = dataclasses.field(default_factory=dict)
    """Parents come before their children."""
    events: list[Event] = dataclasses.field(default_factory=list)
    step_values: dict[int, StepValues] = dataclasses.field(default_factory=dict, repr=False)
    """By the id of their step."""
    training_round: int | None = None
    """If `train` made the call as a round, that round's number in the training's history."""
    after_round: int | None = None
    """If `train` made the call as an evaluation, the round that it followed."""
    is_reported: bool = False
    """Whether it ran outside fedlab, and a `TraceBuilder` was told of it. It has no executors."""
    summary: RoundSummary | None = dataclasses.field(default=None, repr=False, compare=False)
    """If the call was a round of training or an evaluation: its clients' metrics and updates."""
    replayer: Replayer | None = dataclasses.field(default=None, repr=False, compare=False)
    """Runs its steps again. A call that was loaded from a file has none."""

    @property
    def attempts(self) -> list[Span]:
        """The spans in which the call ran. There are several if it was retried."""
        return [span for span in self.spans if span.name == "invoke"]

    @property
    def round_text(self) -> str:
        """Its round as every view and message gives it, also after a name and a comma.

        Returns:
            `"round 4"`, or `"after round 6"` for an evaluation that `train` made.

        Example:
            >>> Run("evaluate", round=2, after_round=6).round_text
            'after round 6'
            >>> Run("fed_avg", round=7, training_round=2).round_text
            'round 7 (round 2 of its training)'
        """
        if self.after_round is not None:
            return f"after round {self.after_round:,}"
        if self.training_round in (None, self.round):
            return f"round {self.round:,}"
        return f"round {self.round:,} (round {self.training_round:,} of its training)"

    @property
    def final_steps(self) -> list[Step]:
        """The steps of the last attempt. A call that loses a worker starts again."""
        if len(attempts := self.attempts) < 2:
            return self.steps
        return [step for step in self.steps if step.start >= attempts[-1].start]

    @property
    def duration(self) -> float:
        """The seconds from `start` to `end`."""
        return self.end - self.start

    @property
    def counts(self) -> collections.Counter[Op]:
        """How often each operation ran, dropped events included."""
        if (known := on_demand.outline_of(self.executors)) is not None:
            return collections.Counter(known)
        total: collections.Counter[Op] = collections.Counter()
        for executor in self.executors.values():
            total.update(executor.counts)
        return total

    @property
    def dropped_events(self) -> int:
        """How many of the call's events the trace no longer holds."""
        return self.counts.total() - len(self.events)
