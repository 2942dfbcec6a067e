"""What the steps of a call took, gave and printed on some of its clients, as short texts."""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fedlab.records.captured.measures import FLAW_NAMES
from fedlab.records.captured.series import Absent, HeldDataset, Series
from fedlab.records.captured.values import Captured, Field, all_series
from fedlab.records.model import Run, Step
from fedlab.records.summaries import layer_names
from fedlab.views import words
from fedlab.views.explorer.catalog import is_failure
from fedlab.views.explorer.listing import quote
from fedlab.views.explorer.packing import Json, spans_of

NO_CLIENT = -1
MAX_FIELDS = 16
MAX_NUMBERS = 4
MAX_PRINTED = 20
MAX_TROUBLED = 5
MESSAGE_COLUMNS = 600


class Inspection:
    """Steps share their series, so a step names them by number and each cell is sent once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.steps = run.final_steps
        self._series = all_series(run.step_values)
        self._numbers = {id(series): number for number, series in enumerate(self._series)}
        self.outlines = [self._outline(step) for step in self.steps]

    def _outline(self, step: Step) -> Json:
        """The step's fields, and the clients on which something is amiss."""
        values = self._run.step_values.get(step.id)
        taken, given = (values.input, values.output) if values else (None, None)
        if step.kind == "result":
            taken, given = None, taken or given
        return {
            "input": self._side(step, taken),
            "output": self._side(step, given),
            "failed": spans_of(failure.position for failure in step.failures),
            "flawed": self._flawed(taken if step.kind == "aggregate" else given),
        }

    def _side(self, step: Step, captured: Captured | None) -> Json | None:
        if captured is None:
            return None
        fields = layer_names.fields(self._run, step, captured)
        tensors = [field for field in fields if getattr(field.type, "shape", ()) != ()]
        largest = {id(max(tensors, key=measure)) for measure in (_size, _norm) if tensors}
        if len(fields) > MAX_FIELDS:
            fields.sort(key=lambda field: (id(field) not in largest, *_dispensability(field)))
        shown = [
            {
                "path": words.clip(field.path, 48, tail=16),
                "type": words.clip(str(field.type), 60),
                "series": self._numbers[id(field.series)],
                "onClients": field.placement == "clients",
                "isLargest": id(field) in largest,
            }
            for field in fields[:MAX_FIELDS]
        ]
        return {"fields": shown, "more": len(fields) - len(shown)}

    def _flawed(self, captured: Captured | None) -> list[tuple[int, int]]:
        if captured is None or all(series.summary.flaws is None for series in captured.series):
            return []
        flawed = np.zeros(len(self._run.clients), bool)
        for field in captured.fields():
            if field.placement == "clients" and (flaws := field.series.summary.flaws) is not None:
                flawed |= flaws > 0
        return spans_of(np.flatnonzero(flawed).tolist())

    def opening_positions(self, most: int, cells: int) -> list[int]:
        """The first clients that fit in `cells` cells, and the first on which a step is amiss."""
        fields = self._fields(range(len(self.steps)))
        each = sum(not self._series[number].shared for number in fields)
        troubled: dict[int, None] = {}
        for kind in ("failed", "flawed"):
            for outline in self.outlines:
                firsts = [at for a, b in outline[kind][:MAX_TROUBLED] for at in range(a, b)]
                troubled.update(dict.fromkeys(firsts[:MAX_TROUBLED]))
        first = range(min(len(self._run.clients), most, cells // max(each, 1)))
        return sorted({*first, *list(troubled)[: 4 * MAX_TROUBLED]})

    def page(self, positions: Sequence[int], step: int | None = None) -> Json:
        """The cells and remarks of these clients and the server, in one step or in all."""
        indexes = range(len(self.steps)) if step is None else [step]
        cells = {}
        for number in self._fields(indexes):
            series = self._series[number]
            rows = [NO_CLIENT] if series.shared else [at for at in positions if at < series.count]
            cells[number] = {at: _cell(series, max(at, 0)) for at in rows}
        wanted = {NO_CLIENT, *positions}
        remarks = {index: _remarks(self.steps[index], wanted) for index in indexes}
        return {"step": step, "clients": spans_of(positions), "cells": cells, "remarks": remarks}

    def _fields(self, indexes: Iterable[int]) -> set[int]:
        sides = (self.outlines[index][side] for index in indexes for side in ("input", "output"))
        return {field["series"] for side in sides if side for field in side["fields"]}


def _size(field: Field) -> int:
    return math.prod(length or 1 for length in getattr(field.type, "shape", None) or ())


def _norm(field: Field) -> float:
    norms = field.series.summary.norms
    return 0.0 if norms is None else float(np.fmax.reduce(norms, initial=0.0))


def _dispensability(field: Field) -> tuple[bool, ...]:
    """A model's many layers must not crowd out a NaN, a client's own data or a loss."""
    is_scalar = getattr(field.type, "shape", ()) == ()
    return field.series.summary.flaws is None, field.series.shared, not is_scalar


def _remarks(step: Step, wanted: set[int]) -> dict[int, Json]:
    remarks: dict[int, Json] = collections.defaultdict(dict)
    for failure in step.failures:
        if failure.position in wanted:
            remarks[failure.position]["error"] = words.gist(failure.message, MESSAGE_COLUMNS)
            remarks[failure.position]["line"] = quote(failure.source)
    if step.error and is_failure(step.error) and not step.failures:
        remarks[NO_CLIENT]["error"] = words.gist(step.error, MESSAGE_COLUMNS)
    printed: dict[int, list[str]] = collections.defaultdict(list)
    for each in step.printed:
        if (position := NO_CLIENT if each.position is None else each.position) in wanted:
            printed[position] += each.text.splitlines()
    for position, lines in printed.items():
        rest = [f"… {len(lines) - MAX_PRINTED:,} more lines"] * (len(lines) > MAX_PRINTED)
        remarks[position]["printed"] = [words.clip(x, 200) for x in lines[:MAX_PRINTED]] + rest
    return remarks


def _cell(series: Series, index: int) -> list[str]:
    """The value, a note such as its norm, `NaN` or `Inf` if it has one, and why it is absent."""
    row, summary = series.row(index), series.summary
    flaw = "" if summary.flaws is None else FLAW_NAMES.get(int(summary.flaws[index]), "")
    norm = -1.0 if summary.norms is None else float(summary.norms[index])
    note = f"norm {norm:.4g}" if norm >= 0 and not flaw else ""
    if isinstance(row, HeldDataset):
        return ["(a dataset)", "", "", ""]
    if isinstance(row, Absent):
        named = row.kind in ("uri", "function", "dataset")
        text = words.clip(f"{row.kind} {row.text}".strip(), 80) if named else row.kind
        reason = words.clip(row.text, 300) if row.kind == "withheld" else row.kind
        return [text, note, flaw, "" if named or row.kind == "failed" else reason]
    if not row.ndim:
        return [_scalar(row.item(), 6), "", flaw, ""]
    shown = [_scalar(item, 3) for item in row.flat[:MAX_NUMBERS].tolist()]
    shown += ["…"] * (row.size > MAX_NUMBERS)
    if flaw and row.size > MAX_NUMBERS:
        bad = np.flatnonzero(~np.isfinite(row))
        first = [int(axis) for axis in np.unravel_index(bad[0], row.shape)]
        note = f"{len(bad):,} of {row.size:,} not finite, first at {first}"
    elif row.ndim > 1 or row.size > MAX_NUMBERS:
        note = ", ".join(filter(None, [f"{'×'.join(map(str, row.shape))} values", note]))
    return [f"[{', '.join(shown)}]", note, flaw, ""]


def _scalar(item: Any, digits: int) -> str:
    if isinstance(item, bytes):
        item = item[:400].decode(errors="replace")
    if isinstance(item, str):
        return f"'{words.clip(item, 10 * digits)}'"
    if isinstance(item, float | complex):
        return words.number(item, digits)
    return str(item)
