"""Packs a call's events into lanes, in each of which spans either nest or follow one another.

One thread has many operations under way at once, since they await each other. Those that overlap
without one having caused the other go in lanes of their own.
"""

import dataclasses
import heapq
import re

from fedlab.records.model import DRIVER, Event, Run


@dataclasses.dataclass(slots=True)
class Lane:
    process: str
    thread: str
    index: int
    """Its place among the lanes of its thread, from 0."""
    events: list[Event] = dataclasses.field(default_factory=list)
    """In the order of their start, and an event before those inside it."""
    depths: list[int] = dataclasses.field(default_factory=list)
    """For each event, how many of this lane's lie around it. The innermost is its parent."""


def lanes(run: Run) -> list[Lane]:
    """The driver's first. A process's lanes are together, and within them a thread's."""
    return [lane for key, events in threads(run).items() for lane in _pack(*key, events)]


def threads(run: Run) -> dict[tuple[str, str], list[Event]]:
    """The events by process and thread, in the order of `lanes`."""
    found: dict[tuple[str, str], list[Event]] = {}
    for event in sorted(run.events, key=lambda event: (event.start, -event.end)):
        found.setdefault((run.executors[event.executor].process, event.thread), []).append(event)
    leading: dict[str, str] = {}  # A process's first thread is the one that drives the others.
    for process, thread in found:
        leading.setdefault(process, thread)

    def order(key: tuple[str, str]) -> tuple[object, ...]:
        process, thread = key
        return process != DRIVER, _natural(process), thread != leading[process], _natural(thread)

    return {key: found[key] for key in sorted(found, key=order)}


def span_names(run: Run) -> list[str]:
    """What to call each of a call's spans. Attempts are numbered if there were several."""
    attempts = sum(span.name == "invoke" for span in run.spans)
    numbers = iter(range(1, attempts + 1))
    return [
        f"attempt {next(numbers)}" if span.name == "invoke" and attempts > 1 else span.name
        for span in run.spans
    ]


def _natural(name: str) -> tuple[str, str]:
    """Puts `worker 2` before `worker 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name), name


def _pack(process: str, thread: str, events: list[Event]) -> list[Lane]:
    packed: list[Lane] = []
    open_in: list[list[Event]] = []  # For each lane, the events under way, outermost first.
    lane_of: dict[int | None, int] = {}
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for event in events:
        index = lane_of.get(event.parent)
        if index is None or not _fits_in_parent(event, open_in[index]):
            while busy and busy[0][0] <= event.start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            if not free:
                free.append(len(packed))
                packed.append(Lane(process, thread, len(packed)))
                open_in.append([])
            index = heapq.heappop(free)
            heapq.heappush(busy, (event.end, index))
            open_in[index].clear()
        lane_of[event.id] = index
        packed[index].events.append(event)
        packed[index].depths.append(len(open_in[index]))
        open_in[index].append(event)
    return packed


def _fits_in_parent(event: Event, under_way: list[Event]) -> bool:
    while under_way and under_way[-1].end <= event.start and under_way[-1].id != event.parent:
        under_way.pop()
    return bool(under_way) and under_way[-1].id == event.parent and event.end <= under_way[-1].end
