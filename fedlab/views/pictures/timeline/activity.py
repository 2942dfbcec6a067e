"""What each thread was doing during a call, in at most a screenful of rows."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from fedlab.language.errors import count_of
from fedlab.records.model import Event, Run
from fedlab.views.analysis.lanes import threads

MAX_ROWS = 32

Stretch = tuple[float, float, Event]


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
        return sum(end - start for start, end in _merged((s, e) for s, e, _ in self.work))


def rows_of(run: Run) -> list[Row]:
    children: dict[int | None, list[Event]] = {}
    for event in run.events:
        children.setdefault(event.parent, []).append(event)

    def work(event: Event) -> Iterable[Stretch]:
        asked = children.get(event.id, [])
        return () if _only_hands_over(run, event, asked) else _own_time(event, asked)

    rows = [
        Row(
            process,
            thread,
            events,
            [part for event in events for part in work(event)],
            [e for e in events if e.error and not any(c.error for c in children.get(e.id, []))],
        )
        for (process, thread), events in threads(run).items()
    ]
    return _fold(rows)


def _only_hands_over(run: Run, event: Event, children: list[Event]) -> bool:
    """Whether it passes one operation to another thread, and spends its time in the queue."""
    if len(children) != 1 or children[0].thread == event.thread:
        return False
    return run.executors[children[0].executor].process == run.executors[event.executor].process


def _merged(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _own_time(event: Event, children: list[Event]) -> Iterator[Stretch]:
    at = event.start
    for start, end in _merged((child.start, child.end) for child in children):
        if (stop := min(start, event.end)) > at:
            yield at, stop, event
        at = max(at, end)
    if event.end > at:
        yield at, event.end, event


def _fold(rows: list[Row]) -> list[Row]:
    """Each process keeps its first threads, and the first processes are kept."""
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
