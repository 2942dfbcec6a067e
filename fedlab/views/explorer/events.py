"""A call's executor operations as columns of numbers, with each phrase and name said once."""

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.model import DRIVER, OPS, Event, ExecutorRecord, Run
from fedlab.views import words
from fedlab.views.analysis.activity import Activity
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
    activity = Activity(run)
    return {
        "roleOf": [roles[_role(record, run)] for record in run.executors.values()],
        "roles": [
            {"kind": words.clip(kind, 40), "placement": at, "of": of, "process": process}
            for kind, at, of, process in roles
        ],
        "actions": [_action(event) for event in examples.values()],
        "threads": [words.clip(thread, 40, tail=3) for _, thread in activity.threads],
        "executor": [executors[event.executor] for event in events],
        "step": [steps.get(event.step, EARLIER_ATTEMPT) for event in events],
        "action": action_of,
        "first": [event.positions.start for event in events],
        "served": [len(event.positions) for event in events],
        "start": _microseconds(activity.starts),
        "length": _microseconds(activity.ends - activity.starts),
        "thread": activity.thread_of.tolist(),
        "ops": OPS,
    }


def microseconds(seconds: float) -> int:
    return int(seconds * 1e6) if seconds > 0 else 0


def _microseconds(seconds: Array) -> list[int]:
    return (seconds.clip(0) * 1e6).astype(np.int64).tolist()


def _role(record: ExecutorRecord, run: Run) -> tuple[str, str | None, str, str]:
    owner = ""
    if record.placement == "server":
        owner = "an aggregator" if is_aggregator(record, run) else "the server"
    process = "" if record.process == DRIVER else words.clip(record.process, 30)
    return record.kind, record.placement, owner, process


def _action(event: Event) -> Json:
    return {"op": event.op, "text": narration.action(event), "failed": is_failure(event.error)}
