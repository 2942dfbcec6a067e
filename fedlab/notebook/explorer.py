"""The explorer: a cursor over a call's events that lights up its three pictures.

The browser holds the pictures and the cursor; the kernel says what each event is, so that opening
a call costs the same however many events it has.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from fedlab.records.model import Event, Run, Step
from fedlab.views import render, theme, words
from fedlab.views.calls import draw_brief_calls, draw_calls
from fedlab.views.drawing import tones_of
from fedlab.views.folding import last_attempt
from fedlab.views.narration import narrate, narrate_step
from fedlab.views.placements import draw_placements
from fedlab.views.tree import draw_tree

_VIEWS = {
    "tree": draw_tree,
    "placements": draw_placements,
    "calls": draw_calls,
    "brief": draw_brief_calls,
}


def explore(runs: Sequence[Run], run: Run) -> "Explorer":
    """A widget for stepping through the events of `runs`, which opens on `run`."""
    return Explorer(runs, run)


class Explorer(anywidget.AnyWidget):
    """`cursor` is an index into the events of the call on show, and `call` one into the calls.

    A call that ran without executors has no events, so there the cursor moves over its steps.
    """

    _esm = Path(__file__).with_suffix(".js")
    _css = Path(__file__).with_suffix(".css")

    cursor = traitlets.Int(0).tag(sync=True)
    call = traitlets.Int(0).tag(sync=True)
    _choices = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _scene = traitlets.Dict().tag(sync=True)
    _moment = traitlets.Dict().tag(sync=True)

    def __init__(self, runs: Sequence[Run], run: Run) -> None:
        self._runs = list(runs) if any(other is run for other in runs) else [*runs, run]
        super().__init__(_choices=[_choice(other) for other in self._runs])
        self.call = next(index for index, other in enumerate(self._runs) if other is run)
        self._open()
        self.observe(self._open, "call")
        self.observe(self._move, "cursor")

    @traitlets.validate("call")
    def _clamp_call(self, proposal: Any) -> int:
        return max(0, min(proposal.value, len(self._runs) - 1))

    @traitlets.validate("cursor")
    def _clamp_cursor(self, proposal: Any) -> int:
        return max(0, min(proposal.value, len(self._stops) - 1))

    def _open(self, change: object = None) -> None:
        run = self._run = self._runs[self.call]
        by_step = bool(run.steps) and not run.executors
        # A copy, since a run of executors used by hand may still grow.
        self._stops: list[Event | Step] = list(last_attempt(run)[0] if by_step else run.events)
        self._steps = {step.id: step for step in run.steps}
        self._drawings = {name: draw(run) for name, draw in _VIEWS.items()}
        with self.hold_sync():
            self._scene = {
                "title": words.call_name(run),
                "facts": words.call_facts(run) + _dropped(run),
                "error": f"{theme.CROSS} {words.gist(run.error, 300)}" if run.error else "",
                "stops": len(self._stops),
                "unit": "step" if by_step else "event",
                "legend": [vars(tone) for tone in tones_of(run)],
                "pictures": {
                    name: render.render_svg(drawing.dot(titled=False, legend=False))
                    for name, drawing in self._drawings.items()
                },
            }
            self.cursor = 0
            self._move()

    def _move(self, change: object = None) -> None:
        self._moment = {"call": self.call, "cursor": self.cursor, **self._describe()}

    def _describe(self) -> dict[str, object]:
        if not self._stops:
            return {"sentence": "This call has no events to step through.", "facts": "", "lit": {}}
        event = self._stops[self.cursor]
        if isinstance(event, Step):
            return self._describe_step(event)
        step = None if event.step is None else self._steps.get(event.step)
        facts = [event.op, f"on {event.thread}", words.duration(event.duration)]
        facts += [event.source.quote()] if event.source else []
        return {
            "sentence": narrate(event, self._run, step),
            "facts": words.clip(" · ".join(facts), 200),
            "lit": {name: list(drawing.keys_of(event)) for name, drawing in self._drawings.items()},
        }

    def _describe_step(self, step: Step) -> dict[str, object]:
        facts = [step.operator or step.kind, words.duration(step.end - step.start)]
        facts += [step.source.quote()] if step.source else []
        return {
            "sentence": narrate_step(step),
            "facts": words.clip(" · ".join(facts), 200),
            "lit": {name: list(view.keys_of_step(step)) for name, view in self._drawings.items()},
        }

    def __repr__(self) -> str:
        return f"<explorer of {words.call_name(self._run)}: run this cell in Jupyter to use it>"


def _choice(run: Run) -> str:
    return words.call_name(run) + (f" {theme.CROSS} failed" if run.error else "")


def _dropped(run: Run) -> str:
    return f" · {run.dropped_events:,} events dropped to save memory" if run.dropped_events else ""
