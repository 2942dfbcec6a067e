"""Packs a thread's events into lanes, in each of which spans either nest or follow one another.

One thread has many operations under way at once, since they await each other. Those that overlap
without one having caused the other go in lanes of their own.
"""

import heapq

from fedlab.records.model import Event


def lanes(events: list[Event]) -> list[list[Event]]:
    packed: list[list[Event]] = []
    open_in: list[list[Event]] = []  # For each lane, the events under way, outermost first.
    lane_of: dict[int | None, int] = {}
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        index = lane_of.get(event.parent)
        if index is None or not _fits_in_parent(event, open_in[index]):
            while busy and busy[0][0] <= event.start:
                heapq.heappush(free, heapq.heappop(busy)[1])
            if not free:
                free.append(len(packed))
                packed.append([])
                open_in.append([])
            index = heapq.heappop(free)
            heapq.heappush(busy, (event.end, index))
            open_in[index].clear()
        lane_of[event.id] = index
        packed[index].append(event)
        open_in[index].append(event)
    return packed


def _fits_in_parent(event: Event, under_way: list[Event]) -> bool:
    while under_way and under_way[-1].end <= event.start and under_way[-1].id != event.parent:
        under_way.pop()
    return bool(under_way) and under_way[-1].id == event.parent and event.end <= under_way[-1].end
