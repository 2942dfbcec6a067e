"""A call's executor operations as columns of numbers, with each phrase and name said once."""

from fedlab.records.model import DRIVER, OPS, Event, ExecutorRecord, Run
from fedlab.views import words
from fedlab.views.analysis.activity import rows_of
from fedlab.views.analysis.stacks import is_aggregator
from fedlab.views.explorer import narration
from fedlab.views.explorer.catalog import is_failure
from fedlab.views.explorer.packing import Json, Numbering

WHOLE_CALL, EARLIER_ATTEMPT = -1, -2


def describe_events(run: Run) -> Json:
    events = run.events
    steps: dict[int | None, int] = {step.id: index for index, step in enumerate(run.final_steps)}
    steps[None] = WHOLE_CALL
    executors = {key: index for index, key in enumerate(run.executors)}
    roles: Numbering[tuple[str, str | None, str, str]] = Numbering()
    actions: Numbering[tuple[object, ...]] = Numbering()
    action_of = [actions[event.op, event.label, event.type, event.error] for event in events]
    examples = dict(zip(action_of, events, strict=True))
    rows, indexes = rows_of(run), {event.id: index for index, event in enumerate(events)}
    row_of = {event.id: index for index, row in enumerate(rows) for event in row.events}
    work = [stretch for row in rows for stretch in row.work]
    return {
        "roleOf": [roles[_role(record, run)] for record in run.executors.values()],
        "roles": [
            {"kind": words.clip(kind, 40), "placement": at, "of": of, "process": process}
            for kind, at, of, process in roles
        ],
        "actions": [_action(event) for event in examples.values()],
        "rows": [
            {"process": words.clip(row.process, 30), "thread": words.clip(row.name, 40, tail=3)}
            for row in rows
        ],
        "work": {
            "event": [indexes[event.id] for _, _, event in work],
            "wait": [microseconds(start - event.start) for start, _, event in work],
            "length": [microseconds(end - start) for start, end, _ in work],
        },
        "executor": [executors[event.executor] for event in events],
        "step": [steps.get(event.step, EARLIER_ATTEMPT) for event in events],
        "action": action_of,
        "first": [event.positions.start for event in events],
        "served": [len(event.positions) for event in events],
        "start": [microseconds(event.start - run.start) for event in events],
        "length": [microseconds(event.end - event.start) for event in events],
        "row": [row_of[event.id] for event in events],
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
