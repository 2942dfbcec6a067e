"""The layout of the timeline: a row for each thread, with the times at which it worked."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable
from typing import TypeVar

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.captured.measures import Array
from fedlab.records.lookup import natural_order
from fedlab.records.model import DRIVER, Event, Run

MAX_ROWS = 32

Stretch = tuple[float, float, Event]
_Number = TypeVar("_Number", int, float)


@dataclasses.dataclass
class Row:
    process: str
    name: str
    events: list[Event]
    work: list[Stretch]
    failures: list[Event]
    """Those that failed by themselves, and did not only pass on another's error."""
    is_folded: bool = False

    @property
    def busy(self) -> float:
        return sum(end - start for start, end in merged((s, e) for s, e, _ in self.work))


class Activity:
    """A call's threads in order, and when each operation worked. Times count from its start."""

    def __init__(self, run: Run) -> None:
        keys = [(run.executors[event.executor].process, event.thread) for event in run.events]
        self.threads = _in_order(dict.fromkeys(keys))
        """The process and the name of each."""
        numbers = {key: number for number, key in enumerate(self.threads)}
        self.thread_of = np.array([numbers[key] for key in keys], int)
        """For each event."""
        self.starts = np.array([event.start for event in run.events]) - run.start
        self.ends = (np.array([event.end for event in run.events]) - run.start).clip(self.starts)
        indexes: dict[int | None, int] = {event.id: at for at, event in enumerate(run.events)}
        self._parents = np.array([indexes.get(event.parent, -1) for event in run.events], int)

    def work(self) -> tuple[Array, Array, Array]:
        """When an operation was under way, and none that it had asked for was.

        Returns the event's index, the start and the end of each such stretch, event by event.
        """
        every, asked = np.arange(len(self.starts)), np.flatnonzero(self._parents >= 0)
        parents = self._parents[asked]
        # An event counts 1 while it is under way, and 1 less for each child that is.
        owners = np.concatenate([every, every, parents, parents])
        times = np.concatenate([self.starts, self.ends, self.starts[asked], self.ends[asked]])
        changes = np.repeat([1, -1, -1, 1], [len(every), len(every), len(asked), len(asked)])
        order = np.lexsort((times, owners))
        owners, times, counts = owners[order], times[order], changes[order].cumsum()
        # One that only hands an operation to another thread of its process spends its time queued.
        processes = np.array([process for process, _ in self.threads])
        own, other = self.thread_of[parents], self.thread_of[asked]
        is_handed = (own != other) & (processes[own] == processes[other])
        is_queued = np.zeros(len(every), bool)
        is_queued[parents] = is_handed & (np.bincount(parents)[parents] == 1)
        at = np.flatnonzero((counts[:-1] == 1) & (np.diff(times) > 0) & ~is_queued[owners[:-1]])
        return owners[at], times[at], times[at + 1]


def _in_order(threads: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """The driver's first. A process begins with its first thread, which drives the others."""
    leading = dict(reversed(list(threads)))

    def order(key: tuple[str, str]) -> tuple[object, ...]:
        process, thread = key
        first = process != DRIVER, natural_order(process), process
        return first, thread != leading[process], natural_order(thread)

    return sorted(threads, key=order)


def rows_of(run: Run) -> list[Row]:
    activity = Activity(run)
    rows = [Row(process, name, [], [], []) for process, name in activity.threads]
    passing_on = {event.parent for event in run.events if event.error}
    for event, number in zip(run.events, activity.thread_of.tolist(), strict=True):
        rows[number].events.append(event)
        if event.error and event.id not in passing_on:
            rows[number].failures.append(event)
    for at, start, end in zip(*(column.tolist() for column in activity.work()), strict=True):
        stretch = run.start + start, run.start + end, run.events[at]
        rows[activity.thread_of[at]].work.append(stretch)
    return rows


def span_names(run: Run) -> list[str]:
    """What to call each of a call's spans. Attempts are numbered if there were several."""
    numbers = itertools.count(1)
    return [
        f"attempt {next(numbers)}" if span.name == "invoke" and run.attempts[1:] else span.name
        for span in run.spans
    ]


def merged(spans: Iterable[tuple[_Number, _Number]]) -> list[tuple[_Number, _Number]]:
    """In order, with those that touch or overlap as one."""
    apart: list[tuple[_Number, _Number]] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def fold(rows: list[Row]) -> list[Row]:
    """At most a screenful: the first processes, and the first threads of each."""
    if len(rows) <= MAX_ROWS:
        return rows
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row.process)]
    rest = []
    if len(groups) > MAX_ROWS // 2:
        groups, others = groups[: MAX_ROWS // 2 - 1], groups[MAX_ROWS // 2 - 1 :]
        name = f"{len(others):,} more processes"
        rest = [_joined(name, [row for group in others for row in group], "thread")]
    room = (MAX_ROWS - len(rest)) // len(groups)
    for group in groups:
        if len(group) > room:
            group[room - 1 :] = [_joined(group[0].process, group[room - 1 :], "more thread")]
    return [row for group in groups for row in group] + rest


def _joined(process: str, rows: list[Row], noun: str) -> Row:
    return Row(
        process,
        count_of(len(rows), noun),
        [event for row in rows for event in row.events],
        [part for row in rows for part in row.work],
        [event for row in rows for event in row.failures],
        is_folded=True,
    )
