"""All that it takes to step through one call by federated operator, but for its pictures."""

import dataclasses

from fedlab.language.errors import name_clients
from fedlab.records.model import INTERRUPTED, Run, Step
from fedlab.views import words
from fedlab.views.analysis.folding import last_attempt
from fedlab.views.explorer import narration
from fedlab.views.explorer.catalog import is_failure
from fedlab.views.explorer.events import microseconds
from fedlab.views.explorer.flaws import describe_flaws, describe_step_flaws
from fedlab.views.explorer.inspection import Inspection
from fedlab.views.explorer.listing import listing, quote
from fedlab.views.explorer.packing import Json, client_name


def steadied(run: Run) -> Run:
    """A copy that cannot grow, as a run of executors driven by hand does.

    Its executors are in an order that is the same in every round, whichever thread came first.
    """
    events = list(run.events)  # First, so that each one's executor is in the copy.
    return dataclasses.replace(run, events=events, executors=dict(sorted(run.executors.items())))


def describe_scene(run: Run, most_clients: int, most_cells: int) -> Json:
    inspection = Inspection(run)
    steps = inspection.steps
    rows, row_of = listing(steps)
    notes = list(last_attempt(run)[1])
    if dropped := run.dropped_events:
        notes.append(
            f"The trace dropped {dropped:,} of this call's operations to stay within max_bytes."
        )
    if run.error == INTERRUPTED:
        notes.append("This call was interrupted, so it has only the steps up to that moment.")
    if run.dropped_out:
        notes.append(f"Dropped out: {words.clip(name_clients(run.dropped_out), 200)}.")
    flaws = describe_flaws(run)
    labels = [client_name(client) for client in run.clients]
    are_numbers = all(label == str(position) for position, label in enumerate(labels))
    return {
        "facts": words.call_facts(run),
        "error": words.gist(run.error or "", 400) if is_failure(run.error) else "",
        "notes": notes,
        "clientCount": len(labels),
        "labels": None if are_numbers else labels,
        "eventCount": len(run.events),
        "listing": rows,
        "steps": [
            {**_step(step, run), **outline, "row": row}
            for step, outline, row in zip(steps, inspection.outlines, row_of, strict=True)
        ],
        "values": inspection.page(inspection.opening_positions(most_clients, most_cells)),
        "failure": failure_of(run),
        "flaw": flaws[0] if flaws else None,
        "laterFlaws": flaws[1:],
    }


def failure_of(run: Run) -> Json | None:
    """The innermost step that failed or was interrupted, and its first client."""
    failed = [(index, step) for index, step in enumerate(run.final_steps) if step.error]
    if not failed:
        return None
    index, step = min(reversed(failed), key=lambda pair: pair[1].kind in ("call", "result"))
    return {"step": index, "client": step.failures[0].position if step.failures else None}


def _step(step: Step, run: Run) -> Json:
    return {
        "name": words.clip(step.name, 60),
        "kind": step.kind,
        "operator": words.clip(step.operator or step.kind, 40),
        "sentence": narration.narrate_step(step),
        "purpose": narration.purpose(step),
        "placement": step.result_placement,
        "onClients": "@CLIENTS" in f"{step.operand_type}{step.result_type}",
        "onServer": "@SERVER" in f"{step.operand_type}{step.result_type}",
        "start": microseconds(step.start - run.start),
        "length": microseconds(step.end - step.start),
        "hasError": is_failure(step.error),
        "errorLine": quote(step.error_source) if is_failure(step.error) else "",
        **describe_step_flaws(run, step),
    }
