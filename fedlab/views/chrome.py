"""Calls in Chrome's trace event format, which Perfetto and chrome://tracing open."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from fedlab.language.errors import name_clients
from fedlab.records.model import DRIVER, Event, Run, Step
from fedlab.views import theme, words
from fedlab.views.analysis.activity import rows_of, span_names
from fedlab.views.analysis.lanes import lanes

MARK = b'{"otherData":{"generator":"fedlab"},'
"""How the file starts."""

_MAX_TEXT = 500  # A model's type would otherwise be most of the file.
_PROGRAM = "calls and steps"

Entry = dict[str, Any]


def write(runs: Sequence[Run], stream: BinaryIO) -> None:
    stream.write(MARK + b'"displayTimeUnit":"ms","traceEvents":[')
    for index, entry in enumerate(entries(runs)):
        line = json.dumps(entry, separators=(",", ":"), allow_nan=False)
        stream.write((",\n" if index else "\n").encode() + line.encode())
    stream.write(b"\n]}\n")


def entries(runs: Sequence[Run]) -> Iterator[Entry]:
    tracks = _Tracks(min((run.start for run in runs), default=0.0))
    for run in sorted(runs, key=lambda run: run.start):
        yield from _program(run, tracks)
        yield from _operations(run, tracks)
    yield from tracks.names()


class _Tracks:
    """Numbers processes and tracks. A thread has as many tracks as it had spans side by side."""

    def __init__(self, origin: float) -> None:
        self._origin = origin
        self._pids = {DRIVER: 1}
        self._threads: dict[tuple[str, str], list[Entry]] = {}
        self._busy_until: dict[int, int] = {}
        self._first_unused: dict[tuple[str, str], int] = {}
        self._numbers = itertools.count(2)  # One count, since a tid that is a pid names a process.
        self.flows = itertools.count(1)

    def time(self, seconds: float) -> int:
        """In whole microseconds, so that no reader's rounding can make two spans overlap."""
        return max(0, round((seconds - self._origin) * 1e6))

    def begin_call(self) -> None:
        self._first_unused.clear()

    def take(self, process: str, thread: str, start: float, end: float) -> Entry:
        """A track that this call has not used, and that no call on another thread is using."""
        if process not in self._pids:
            self._pids[process] = next(self._numbers)
        tracks = self._threads.setdefault((process, thread), [])
        at = self._first_unused.get((process, thread), 0)
        while at < len(tracks) and self._busy_until[tracks[at]["tid"]] > self.time(start):
            at += 1
        if at == len(tracks):
            tracks.append({"pid": self._pids[process], "tid": next(self._numbers)})
        self._first_unused[process, thread] = at + 1
        self._busy_until[tracks[at]["tid"]] = self.time(end)
        return tracks[at]

    def names(self) -> Iterator[Entry]:
        for process, pid in self._pids.items():
            yield from _naming("process", {"pid": pid}, process, pid)
        order = itertools.count()
        for (_, thread), tracks in self._threads.items():
            for index, track in enumerate(tracks):
                name = f"{thread} ({index + 1})" if index else thread
                yield from _naming("thread", track, name, next(order))


def _naming(what: str, where: Entry, name: str, order: int) -> Iterator[Entry]:
    yield {"ph": "M", "name": f"{what}_name", **where, "args": {"name": words.printable(name)}}
    yield {"ph": "M", "name": f"{what}_sort_index", **where, "args": {"sort_index": order}}


def _span(name: str, category: str, start: int, end: int, error: str | None, **facts: Any) -> Entry:
    args = {
        key: words.gist(fact, _MAX_TEXT) if isinstance(fact, str) else fact
        for key, fact in {**facts, "error": error}.items()
        if fact not in (None, "")
    }
    name = f"{theme.CROSS} " * bool(error) + words.clip(name, 120)
    times = {"ts": start, "dur": max(0, end - start)}
    return {"ph": "X", "name": name, "cat": category, **times, "args": args}


def _program(run: Run, tracks: _Tracks) -> Iterator[Entry]:
    """The call, its attempts inside it, and the steps inside those."""
    time = tracks.time
    ends = [run.end, *(part.end for part in run.spans), *(step.end for step in run.steps)]
    facts = {"context": run.context, "clients": len(run.clients), "type": run.signature}
    spans = [
        _span(words.call_name(run), "call", time(run.start), time(max(ends)), run.error, **facts)
    ]
    for span, name in zip(run.spans, span_names(run), strict=True):
        spans.append(_span(name, "call", time(span.start), time(span.end), span.error))
    for step in run.steps:
        details = _step_facts(step)
        spans.append(
            _span(step.name, "step", time(step.start), time(step.end), step.error, **details)
        )
    tracks.begin_call()
    open_on: list[tuple[Entry, list[int]]] = []  # Each track, and the ends of its open spans.
    for entry in sorted(spans, key=lambda entry: (entry["ts"], -entry["dur"])):
        start, end = entry["ts"], entry["ts"] + entry["dur"]
        for _, open_ends in open_on:
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
        fitting = (pair for pair in open_on if not pair[1] or end <= pair[1][-1])
        if (found := next(fitting, None)) is None:  # Steps that an interrupt left may overlap.
            open_on.append(found := (tracks.take(DRIVER, _PROGRAM, run.start, max(ends)), []))
        found[1].append(end)
        yield entry | found[0]


def _step_facts(step: Step) -> dict[str, str | None]:
    return {
        "operator": step.operator or step.kind,
        "type": step.result_type,
        "source": step.source.quote() if step.source else None,
        "failed at": step.error_source.quote() if step.error_source else None,
        "failed on": name_clients(step.failed_clients) if step.failures else None,
    }


def _operations(run: Run, tracks: _Tracks) -> Iterator[Entry]:
    step_names: dict[int | None, str] = {step.id: step.name for step in run.steps}
    placed: dict[int | None, tuple[Event, Entry]] = {}
    packed = [(row, lane) for row in rows_of(run) for lane in lanes(row.events)]
    for row, lane in packed:
        track = tracks.take(row.process, row.name, lane[0].start, max(event.end for event in lane))
        for event in lane:
            placed[event.id] = event, track
            executor = run.executors[event.executor]
            name = f"{executor.kind}.{event.op}" + (f"({event.label})" if event.label else "")
            yield track | _span(
                name,
                event.op,
                tracks.time(event.start),
                tracks.time(event.end),
                event.error,
                executor=executor.id,
                step=step_names.get(event.step),
                clients=words.held(run.clients, event.positions) if event.positions else None,
                type=event.type,
                bytes=event.bytes,
                source=event.source and event.source.quote(),
            )
    for event, track in placed.values():
        request, origin = placed.get(event.parent, (event, track))
        if origin["pid"] != track["pid"]:
            flow = {"name": "request", "cat": "request", "id": next(tracks.flows)}
            yield {"ph": "s", **flow, **origin, "ts": tracks.time(request.start)}
            yield {"ph": "f", "bp": "e", **flow, **track, "ts": tracks.time(event.start)}
