"""Each NaN or Inf that arises in a call, with its line or the reason that it has none."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fedlab.records import nonfinite
from fedlab.records.captured.measures import Array
from fedlab.records.captured.values import AT_SERVER, Field
from fedlab.records.model import Run, Step
from fedlab.records.nonfinite import Flaw
from fedlab.records.summaries import layer_names
from fedlab.views import words
from fedlab.views.explorer.listing import quote
from fedlab.views.explorer.packing import Json, spans_of
from fedlab.views.finding import Finding, describe_flaw

MAX_CLIENTS_OF_A_STEP = 5


def new_flaws(run: Run) -> list[Flaw]:
    """The call's first, and then each other that was not in the input of its step."""
    first = nonfinite.first_flaw([run])
    if first is None:
        return []
    flaws = [first, *(flaw for step in run.final_steps for flaw in _new_in(run, step))]
    by_place: dict[tuple[int, int | None], Flaw] = {}
    for flaw in flaws:
        by_place.setdefault(_place(flaw), flaw)
    return list(by_place.values())


def _new_in(run: Run, step: Step) -> Iterator[Flaw]:
    flaw = nonfinite.flaw_in(run, step)
    if flaw is None:
        return
    taken, given = _fields(run, step)
    if flaw.field.placement != "clients":
        if _worst(run, given).max() > _worst(run, taken).max():
            yield flaw
        return
    for position in _new_on_clients(run, step)[:MAX_CLIENTS_OF_A_STEP]:
        codes = [_worst(run, [field])[position] for field in given]
        yield dataclasses.replace(flaw, field=given[np.argmax(codes)], positions=(position,))


def _new_on_clients(run: Run, step: Step) -> list[int]:
    taken, given = _fields(run, step)
    on_clients = [field for field in given if field.placement == "clients"]
    is_new = _worst(run, on_clients) > _worst(run, taken)
    return np.flatnonzero(is_new[: len(run.clients)]).tolist()


def _fields(run: Run, step: Step) -> list[list[Field]]:
    values = run.step_values[step.id]
    sides = values.input, values.output
    return [layer_names.fields(run, step, side) if side else [] for side in sides]


def _worst(run: Run, fields: list[Field]) -> Array:
    """The code of each client's worst number in these fields: a NaN's is above an Inf's."""
    worst = np.zeros(max(len(run.clients), 1), int)
    for field in fields:
        if (codes := field.series.summary.flaws) is not None:
            worst = np.maximum(worst, codes)
    return worst


def describe_step_flaws(run: Run, step: Step) -> Json:
    """Whether the step gives a NaN or Inf, and on which clients it took none."""
    has_flaw = nonfinite.flaw_in(run, step) is not None
    return {
        "hasFlaw": has_flaw,
        "newlyFlawed": spans_of(_new_on_clients(run, step)) if has_flaw else [],
    }


def describe_flaws(run: Run) -> list[Json]:
    return [describe_finding(flaw) for flaw in new_flaws(run)]


def describe_finding(flaw: Flaw) -> Json:
    finding = describe_flaw(flaw)
    where, cause, *_ = repr(finding).split("\n")
    values = flaw.run.step_values[flaw.step.id]
    was_searched = (AT_SERVER if flaw.position is None else flaw.position) in values.origins
    line = _line(finding)
    return {
        "step": [step.id for step in flaw.run.final_steps].index(flaw.step.id),
        "client": flaw.position,
        "text": f"{words.clip(where, 400, tail=120)} {words.clip(cause, 200)}",
        "line": line,
        "whyNoLine": "" if line else _why_no_line(finding, flaw, was_searched),
        "canSearch": values.function is not None and not was_searched,
    }


def _line(finding: Finding) -> str:
    verb = "read" if finding.from_input else f"made by {finding.operation}"
    if finding.source != finding.called_at:
        return f"{finding.kind} {verb} at {quote(finding.source)}"
    if finding.operation:
        return f"{finding.kind} {verb}, inside the step at {quote(finding.source)}"
    return ""


def _why_no_line(finding: Finding, flaw: Flaw, was_searched: bool) -> str:
    if finding.from_input:
        return f"No line here: this {finding.kind} was already in the data that the call was given."
    if not finding.why_no_line:
        return f"No line here: this {finding.kind} arose in {words.clip(finding.step, 60)} itself."
    firsts = filter(None, (nonfinite.first_flaw([flaw.run], only) for only in (False, True)))
    if was_searched or any(_place(first) == _place(flaw) for first in firsts):
        return finding.why_no_line
    return (
        "The line is not known: a saved trace has it only for the first NaN or Inf of a call. "
        "To find it, use trace.explore() in the notebook that ran the call."
    )


def _place(flaw: Flaw) -> tuple[int, int | None]:
    return flaw.step.id, flaw.position
