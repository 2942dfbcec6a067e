"""The layout of the timeline: a row for each thread, with the times at which it worked.

`Trace.timeline` and the explorer both show these rows.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

from fedlab.language.errors import count_of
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
    """When an operation was under way, and none that it had asked for was."""
    failures: list[Event]
    """Those that failed by themselves, and did not only pass on another's error."""
    is_folded: bool = False

    @property
    def busy(self) -> float:
        return sum(end - start for start, end in merged((s, e) for s, e, _ in self.work))


def rows_of(run: Run) -> list[Row]:
    children: dict[int | None, list[Event]] = {}
    for event in run.events:
        children.setdefault(event.parent, []).append(event)

    def work(event: Event) -> Iterable[Stretch]:
        asked = children.get(event.id, [])
        return () if _only_hands_over(run, event, asked) else _own_time(event, asked)

    return [
        Row(
            process,
            thread,
            events,
            [part for event in events for part in work(event)],
            [e for e in events if e.error and not any(c.error for c in children.get(e.id, []))],
        )
        for (process, thread), events in threads(run).items()
    ]


def threads(run: Run) -> dict[tuple[str, str], list[Event]]:
    """The events by process and thread: the driver's first, and a process's together."""
    found: dict[tuple[str, str], list[Event]] = {}
    for event in sorted(run.events, key=lambda event: (event.start, -event.end)):
        found.setdefault((run.executors[event.executor].process, event.thread), []).append(event)
    leading: dict[str, str] = {}  # A process's first thread is the one that drives the others.
    for process, thread in found:
        leading.setdefault(process, thread)

    def order(key: tuple[str, str]) -> tuple[object, ...]:
        process, thread = key
        first = process != DRIVER, natural_order(process), process
        return first, thread != leading[process], natural_order(thread)

    return {key: found[key] for key in sorted(found, key=order)}


def span_names(run: Run) -> list[str]:
    """What to call each of a call's spans. Attempts are numbered if there were several."""
    numbers = itertools.count(1)
    return [
        f"attempt {next(numbers)}" if span.name == "invoke" and run.attempts[1:] else span.name
        for span in run.spans
    ]


def _only_hands_over(run: Run, event: Event, children: list[Event]) -> bool:
    """Whether it passes one operation to another thread, and spends its time in the queue."""
    if len(children) != 1 or children[0].thread == event.thread:
        return False
    return run.executors[children[0].executor].process == run.executors[event.executor].process


def merged(spans: Iterable[tuple[_Number, _Number]]) -> list[tuple[_Number, _Number]]:
    """In order, with those that touch or overlap as one."""
    apart: list[tuple[_Number, _Number]] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def _own_time(event: Event, children: list[Event]) -> Iterator[Stretch]:
    at = event.start
    for start, end in merged((child.start, child.end) for child in children):
        if (stop := min(start, event.end)) > at:
            yield at, stop, event
        at = max(at, end)
    if event.end > at:
        yield at, event.end, event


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
