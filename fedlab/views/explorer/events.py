"""A call's executor operations as columns of numbers, with each phrase and name said once."""

import itertools

from fedlab.records.model import DRIVER, OPS, Event, ExecutorRecord, Run
from fedlab.views import words
from fedlab.views.analysis.lanes import lanes
from fedlab.views.analysis.stacks import is_aggregator
from fedlab.views.explorer import narration
from fedlab.views.explorer.catalog import is_failure
from fedlab.views.explorer.packing import Json, Numbering

WHOLE_CALL, EARLIER_ATTEMPT = -1, -2
MAX_ROWS = 12


def describe_events(run: Run) -> Json:
    events = run.events
    steps: dict[int | None, int] = {step.id: index for index, step in enumerate(run.final_steps)}
    steps[None] = WHOLE_CALL
    executors = {key: index for index, key in enumerate(run.executors)}
    roles: Numbering[tuple[str, str | None, str, str]] = Numbering()
    actions: Numbering[tuple[object, ...]] = Numbering()
    action_of = [actions[event.op, event.label, event.type, event.error] for event in events]
    examples = dict(zip(action_of, events, strict=True))
    bands, tracks = _bands(run)
    return {
        "roleOf": [roles[_role(record, run)] for record in run.executors.values()],
        "roles": [
            {"kind": words.clip(kind, 40), "placement": at, "of": of, "process": process}
            for kind, at, of, process in roles
        ],
        "actions": [_action(event) for event in examples.values()],
        "bands": bands,
        "executor": [executors[event.executor] for event in events],
        "step": [steps.get(event.step, EARLIER_ATTEMPT) for event in events],
        "action": action_of,
        "first": [event.positions.start for event in events],
        "served": [len(event.positions) for event in events],
        "start": [microseconds(event.start - run.start) for event in events],
        "length": [microseconds(event.end - event.start) for event in events],
        "track": [tracks[event.id] for event in events],
        "rowsPerBand": MAX_ROWS,
        "ops": OPS,
    }


def microseconds(seconds: float) -> int:
    return int(seconds * 1e6) if seconds > 0 else 0


def _role(record: ExecutorRecord, run: Run) -> tuple[str, str | None, str, str]:
    owner = ""
    if record.placement == "server":
        owner = "an aggregator" if is_aggregator(record, run) else "the server"
    process = "" if record.process == DRIVER else words.clip(record.process, 30)
    return record.kind, record.placement, owner, process


def _action(event: Event) -> Json:
    return {"op": event.op, "text": narration.action(event), "failed": is_failure(event.error)}


def _bands(run: Run) -> tuple[list[Json], dict[int, int]]:
    """A band for each thread, and each event's row, counted through all bands.

    A thread's lanes lie one below another, and share rows if they are too many.
    """
    bands: list[Json] = []
    tracks = {}
    by_thread = itertools.groupby(lanes(run), lambda lane: (lane.process, lane.thread))
    for (process, thread), group in by_thread:
        members = list(group)
        tops = [0, *itertools.accumulate(max(lane.depths) + 1 for lane in members)]
        first, shared = len(bands) * MAX_ROWS, MAX_ROWS // 2
        for lane, top in zip(members, tops, strict=False):
            for event, depth in zip(lane.events, lane.depths, strict=True):
                row = top + depth
                tracks[event.id] = first + (row if row < MAX_ROWS else shared + row % shared)
        names = {"process": words.clip(process, 30), "thread": words.clip(thread, 40, tail=3)}
        bands.append({**names, "rows": min(tops[-1], MAX_ROWS)})
    return bands, tracks
