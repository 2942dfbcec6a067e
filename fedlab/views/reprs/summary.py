"""What a trace shows by itself: a small table of its calls, and a picture of one."""

import dataclasses

from fedlab.language.errors import count_of
from fedlab.language.support import console
from fedlab.records import nonfinite, rounds, traffic
from fedlab.records.captured import evidence
from fedlab.records.model import Run
from fedlab.views import pages, theme, words
from fedlab.views.graphics.drawing import Drawing
from fedlab.views.graphics.picture import image_html
from fedlab.views.pictures.placements.view import draw_placements
from fedlab.views.pictures.tree.view import draw_tree

MAX_ROWS = 8
_VIEWS = ("tree", "placements", "calls", "timeline", "server_view", "explore")
_VIEWS_OF_OPERATIONS = ("tree", "calls", "timeline")
HEADINGS = ("computation", "rounds", "context", "clients", "operations", "time")
EMPTY = "This trace is empty: no computation was called while it recorded."


@dataclasses.dataclass(repr=False)
class Summary:
    """Shows itself in a notebook, and prints as text in a terminal."""

    runs: list[Run]
    dropped_runs: int = 0

    @property
    def text(self) -> str:
        if not self.runs:
            return EMPTY
        table = [HEADINGS, *self._rows()]
        widths = [max(map(words.columns, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(
                cell + " " * (width - words.columns(cell))
                for cell, width in zip(row, widths, strict=True)
            ).rstrip()
            for row in table
        ]
        hint = f"Next, on the trace: {', '.join(self._views())}"
        try:
            picture = self._drawing().text()
        except Exception as error:
            picture = _undrawn(error)
        return "\n".join([*lines, *self._notes(), "", picture, "", hint])

    def __repr__(self) -> str:
        return console.fit(self.text)

    def _repr_html_(self) -> str:
        if not self.runs:
            return str(pages.fill("summary.html", rows=[], notes=[EMPTY], image=None))
        notes, image = self._notes(), None
        try:
            drawing = self._drawing()
            image = image_html(drawing.svg(), drawing, 0.95)
        except Exception as error:
            notes.append(_undrawn(error))
        page = pages.fill(
            "summary.html",
            headings=HEADINGS,
            rows=self._rows(),
            notes=notes,
            image=image,
            views=self._views(),
        )
        return str(page)

    def _featured(self) -> Run:
        """The latest failure, unless a resumed training has run that round again."""
        failed = next((run for run in reversed(self.runs) if run.error), None)
        if failed and not rounds.is_repeated(failed, self.runs):
            return failed
        # An evaluation at the server is one box, which says little of a training.
        shown = (run for run in reversed(self.runs) if run.clients or not run.is_reported)
        return next(shown, self.runs[-1])

    def _views(self) -> list[str]:
        """What to call for more on the call that is drawn."""
        run, pick = self._featured(), ""
        if run is not self.runs[-1]:
            pick = f"round={run.round}"
            if any(other.name != run.name for other in self.runs):
                pick += f", computation={run.name!r}"
        if traffic.is_unrecorded(run) and not run.steps:
            return [*(f".{view}({pick})" for view in _VIEWS_OF_OPERATIONS), ".events"]
        views = [f".{view}({pick})" for view in _VIEWS]
        is_repeated = sum(other.computation == run.computation for other in self.runs) > 1
        on_clients = (s for s in run.steps if s.kind == "map" and s.result_placement == "clients")
        if is_repeated and (step := next(on_clients, None)) and len(step.name) <= 40:
            views.insert(-1, f".heatmap({step.name!r})")
        return views

    def _drawing(self) -> Drawing:
        run = self._featured()
        return draw_placements(run) if run.steps else draw_tree(run)

    def _groups(self) -> list[list[Run]]:
        groups: dict[object, list[Run]] = {}
        for run in self.runs:
            key = run.computation, run.name, run.context, run.after_round is None
            groups.setdefault(key, []).append(run)
        return list(groups.values())

    def _rows(self) -> list[tuple[str, ...]]:
        return [_row(group) for group in self._groups()[-MAX_ROWS:]]

    def _notes(self) -> list[str]:
        notes = []
        if earlier := self._groups()[:-MAX_ROWS]:
            notes.append(f"Not listed: {count_of(sum(map(len, earlier)), 'earlier call')}.")
        endings: dict[str, list[Run]] = {}
        for run in self.runs:
            if run.error:
                endings.setdefault(words.ended(run.error), []).append(run)
        for ended, alike in endings.items():
            verb = "did" if ended == "failed" else "were" if alike[2:] else "was"
            others = f" So {verb} {count_of(len(alike) - 1, 'other call')}." if alike[1:] else ""
            notes.append(f"{theme.CROSS} {words.call_name(alike[-1])} {ended}.{others}")
        if flaw := nonfinite.first_flaw(self.runs):
            notes.append(_flaw_note(flaw))
        for step in (step for group in self._groups()[-MAX_ROWS:] for step in group[-1].steps):
            notes += [f"{words.clip(step.name, 40)} ran {words.clip(p, 200)}." for p in step.paths]
        if unrecorded := sum(map(traffic.is_unrecorded, self.runs)):
            notes.append(f"{count_of(unrecorded, 'call')} recorded operations, and no values.")
        if dropped := self._dropped():
            listed = " and ".join(filter(None, [", ".join(dropped[:-1]), dropped[-1]]))
            notes.append(
                f"To save memory the trace dropped {listed}. Raise max_bytes to keep more."
            )
        return notes

    def _dropped(self) -> list[str]:
        counts = [
            ("", self.dropped_runs, "whole call"),
            ("", sum(run.dropped_events for run in self.runs), "event"),
            ("values of ", sum(map(evidence.has_dropped_values, self.runs)), "call"),
        ]
        return [lead + count_of(count, noun) for lead, count, noun in counts if count]


def _flaw_note(flaw: nonfinite.Flaw) -> str:
    run, kind = flaw.run, flaw.kind
    where = ", at the server" if flaw.field.placement == "server" else ""
    if flaw.position is not None:
        where = f", on client {words.label(run.clients[flaw.position], 40)}"
        where += f" and {len(flaw.positions) - 1:,} more" if flaw.positions[1:] else ""
    step = "argument " * (flaw.step.kind == "argument") + words.clip(flaw.step.name, 40)
    return f"First {kind}: {words.call_name(run)}{where}, in {step}. See .first_nonfinite()."


def _undrawn(error: Exception) -> str:
    """A summary follows the user's own result or error, which a fault of ours must not replace."""
    return (
        f"The picture could not be drawn ({type(error).__name__}: {words.gist(str(error), 200)})."
    )


def _row(runs: list[Run]) -> tuple[str, ...]:
    mark = f"{theme.CROSS} " * any(run.error for run in runs)
    numbers = [run.round if run.after_round is None else run.after_round for run in runs]
    span = _span(numbers)
    if runs[0].after_round is not None:
        span = f"after round{'s' * (len(set(numbers)) > 1)} {span}"
    if max(numbers) - min(numbers) >= len(runs):  # Not every round between is here.
        span += f" ({len(runs):,} of them)"
    return (
        mark + words.clip(runs[0].name, 40),
        span,
        words.clip(runs[0].context, 48),
        _span([len(run.clients) for run in runs]),
        f"{sum(run.counts.total() for run in runs):,}",
        words.duration(sum(run.duration for run in runs)),
    )


def _span(numbers: list[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"
