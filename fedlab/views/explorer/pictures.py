"""A call's pictures, and what each of their parts stands for."""

import collections
import dataclasses
from collections.abc import Callable, Hashable

from fedlab.language.placements import NO_CLIENTS
from fedlab.records import nonfinite
from fedlab.records.model import Run, Step
from fedlab.views.analysis.activity import merged
from fedlab.views.explorer.packing import Json, spans_of
from fedlab.views.graphics import render
from fedlab.views.graphics.drawing import Drawing
from fedlab.views.pictures import timeline
from fedlab.views.pictures.placements.view import draw_placements
from fedlab.views.pictures.steps.calls import draw_calls
from fedlab.views.pictures.tree.view import draw_tree

Plan = tuple[Hashable, Callable[[], Json]]
"""What a picture depends on, and how to draw it. Most rounds of a loop look alike."""


def plans(run: Run, unfolded: range = NO_CLIENTS) -> dict[str, Plan]:
    steps = run.final_steps
    places = {step.id: index for index, step in enumerate(steps)}
    program = tuple(
        (
            *(step.name, step.operand_type, step.result_type, step.source),
            *(step.error, step.failed_clients),
        )
        for step in steps
    )
    flow, clients = (run.computation, program, bool(run.error)), tuple(run.clients)
    flaw = nonfinite.first_flaw([run])
    stack = tuple((e.id, e.thread, e.failed, e.counts.total()) for e in run.executors.values())

    def outline() -> Run:
        return dataclasses.replace(run, steps=[_placed(step, places) for step in steps], spans=[])

    return {
        "placements": (
            (flow, clients, flaw and flaw.position),
            lambda: _of_steps(outline(), unfolded),
        ),
        "tree": ((stack, clients, bool(steps)), lambda: _of_executors(run, unfolded)),
        "calls": (flow, lambda: _of_steps(outline(), None)),
    }


def draw(run: Run, unfolded: range = NO_CLIENTS) -> Json:
    return {name: drawn() for name, (_, drawn) in plans(run, unfolded).items()}


def timeline_of(run: Run) -> Json:
    """No two calls share one, and it takes Matplotlib, so it is drawn only when it is wanted."""
    return {"svg": timeline.brief_svg(run), "length": timeline.length_of(run) * 1e6}


def _placed(step: Step, places: dict[int, int]) -> Step:
    """With its place in the call for an id, so that one picture serves like rounds."""
    return dataclasses.replace(
        step,
        id=places[step.id],
        parent=None if step.parent is None else places.get(step.parent),
        inputs=tuple(places[source] for source in step.inputs if source in places),
    )


def _of_steps(run: Run, unfolded: range | None) -> Json:
    drawing = draw_calls(run, brief=True) if unfolded is None else draw_placements(run, unfolded)
    parts: dict[str, Json] = collections.defaultdict(dict)
    for step in run.steps:
        for key in drawing.keys.get(step.id, ()):
            parts[key].setdefault("steps", []).append(step.id)
    distinct = {id(column): column for column in drawing.columns.values()}
    spans = {key: spans_of(column) for key, column in distinct.items()}
    for key, column in drawing.columns.items():
        parts[key]["clients"] = spans[id(column)]
    return _picture(drawing, parts)


def _of_executors(run: Run, unfolded: range) -> Json:
    drawing, records = draw_tree(run, unfolded), list(run.executors.values())
    members = collections.defaultdict(list)
    for index, record in enumerate(records):
        for key in drawing.keys.get(record.id, ()):
            members[key].append(index)
    parts = {
        key: {
            "executors": spans_of(indexes),
            "placement": records[indexes[0]].placement,
            "clients": merged(
                (at.start, at.stop) for index in indexes if (at := records[index].positions)
            ),
        }
        for key, indexes in members.items()
    }
    return _picture(drawing, parts)


def _picture(drawing: Drawing, parts: dict[str, Json]) -> Json:
    # The page has a line of its own for notes, and they would push the picture down.
    dot = dataclasses.replace(drawing, notes=[]).dot(titled=False, legend=False)
    return {"svg": render.render_svg(dot), "parts": parts, "notes": drawing.notes}
