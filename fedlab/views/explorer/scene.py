"""All that it takes to step through one call by federated operator, but for its pictures."""

import dataclasses

from fedlab.language.errors import name_clients
from fedlab.records import nonfinite
from fedlab.records.finding import Finding, describe_flaw
from fedlab.records.model import Run, Step
from fedlab.views import narration, words
from fedlab.views.explorer.events import microseconds
from fedlab.views.explorer.inspection import Inspection
from fedlab.views.explorer.listing import listing, quote
from fedlab.views.explorer.packing import Json
from fedlab.views.folding import last_attempt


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
    if run.dropped_out:
        notes.append(f"Dropped out: {words.clip(name_clients(run.dropped_out), 200)}.")
    flaw = nonfinite.first_flaw([run])
    labels = [words.label(client, 40) for client in run.clients]
    are_numbers = all(label == str(position) for position, label in enumerate(labels))
    return {
        "facts": words.call_facts(run),
        "error": words.gist(run.error, 400) if run.error else "",
        "notes": notes,
        "clientCount": len(labels),
        "labels": None if are_numbers else labels,
        "eventCount": len(run.events),
        "length": microseconds(run.duration),
        "listing": rows,
        "steps": [
            {**_step(step, run), **outline, "row": row}
            for step, outline, row in zip(steps, inspection.outlines, row_of, strict=True)
        ],
        "values": inspection.page(inspection.opening_positions(most_clients, most_cells)),
        "failure": failure_of(run),
        "flaw": describe_finding(describe_flaw(flaw, _no_replay)) if flaw else None,
    }


def failure_of(run: Run) -> Json | None:
    """The innermost step that failed, and its first client."""
    failed = [(index, step) for index, step in enumerate(run.final_steps) if step.error]
    if not failed:
        return None
    index, step = min(reversed(failed), key=lambda pair: pair[1].kind in ("call", "result"))
    return {"step": index, "client": step.failures[0].position if step.failures else None}


def describe_finding(finding: Finding) -> Json:
    flaw = finding._flaw
    where, cause, *_ = repr(finding).split("\n")
    verb = "read" if finding.from_input else f"made by {finding.operation}"
    is_inner = finding.operation or finding.source != finding.called_at
    is_inner = is_inner and not finding._is_read_by_a_library
    return {
        "step": [step.id for step in flaw.run.final_steps].index(flaw.step.id),
        "client": flaw.position,
        "kind": finding.kind,
        "text": words.clip(f"{where} {cause}", 400),
        "line": f"{finding.kind} {verb} at {quote(finding.source)}" if is_inner else "",
    }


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
        "hasError": bool(step.error),
        "errorLine": quote(step.error_source),
    }


def _no_replay(run: Run, step: Step, position: int | None) -> None:
    """A scene tells of a finding, and never runs it."""
