"""Where a call's time went: its attempts and steps, above the threads of `analysis.activity`."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.model import Event, Run, Span, Step
from fedlab.views import theme, words
from fedlab.views.analysis import activity
from fedlab.views.analysis.stacks import chunks_note, last_stack
from fedlab.views.graphics.chart import Chart, fits, set_tooltip
from fedlab.views.graphics.picture import Picture

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

WIDTH, PITCH = 620, 19  # In points.
MAX_LISTED = 12
_FAILURE: dict[str, Any] = {"marker": "X", "ms": 10, "color": theme.FAILED.line, "mec": theme.PAPER}


@dataclasses.dataclass
class _Row:
    """With no `line`, it is a heading."""

    name: str
    time: str = ""
    bars: Sequence[tuple[float, float, Span | Step | Event]] = ()
    waits: Sequence[Event] = ()
    failures: Sequence[Span | Step | Event] = ()
    line: str = ""
    """The same for a terminal."""


def timeline(run: Run) -> Picture:
    ends = (part.end for parts in (run.spans, run.steps, run.events) for part in parts)
    length = max(max(run.end, max(ends, default=0)) - run.start, 1e-6)
    threads = activity.fold(activity.rows_of(run))
    rows = [*_program_rows(run, length), *_thread_rows(run, threads)]
    chart = Chart(
        title=f"Timeline of {words.call_name(run)}",
        subtitle=words.call_facts(run),
        error=words.call_error(run),
        lines=[f"  {row.line}" if row.line else row.name for row in rows],
        notes=list(_notes(run, threads)),
        size=(WIDTH, PITCH * max(len(rows), 1)),
        plot=functools.partial(_plot, run, length, rows),
    )
    return Picture(chart)


def _program_rows(run: Run, length: float) -> Iterator[_Row]:
    """A row for each failed or long span and step, and one for the others."""
    names = {id(span): name for span, name in zip(run.spans, activity.span_names(run), strict=True)}
    sections: dict[str, Sequence[Span | Step]] = {
        "call": run.spans,
        "nested calls": [step for step in run.steps if step.kind == "call" and step.parent is None],
        "steps": [step for step in run.steps if step.kind != "call"],
    }
    for heading, parts in sections.items():
        ranked = sorted(parts, key=lambda part: (not part.error, part.start - part.end))
        listed = [id(part) for part in ranked if not _is_slight(part, length)][:MAX_LISTED]
        yield from [_Row(heading)] if parts else []
        for part in (part for part in parts if id(part) in listed):
            name = words.clip(names.get(id(part)) or _name(part), 32, tail=4)
            yield _row_of(name + f" {words.ending(part.error)}" * bool(part.error), [part], run)
        if others := [part for part in parts if id(part) not in listed]:
            yield _row_of(count_of(len(others), "other"), others, run)


def _name(part: Span | Step) -> str:
    return "argument " * (isinstance(part, Step) and part.kind == "argument") + part.name


def _is_slight(part: Span | Step, length: float) -> bool:
    is_minor = isinstance(part, Step) and part.kind in ("zip", "select", "place")
    return is_minor and not part.error and part.end - part.start < length / 20


def _row_of(name: str, parts: list[Span | Step], run: Run) -> _Row:
    start = words.duration(parts[0].start - run.start)
    time = words.duration(sum(part.end - part.start for part in parts))
    failures = [part for part in parts if part.error]
    line = f"{start:>9} +{time:>8}  {f'{theme.CROSS} ' * bool(failures)}{name}"
    return _Row(name, time, [(part.start, part.end, part) for part in parts], (), failures, line)


def _thread_rows(run: Run, threads: list[activity.Row]) -> Iterator[_Row]:
    for process, members in itertools.groupby(threads, lambda thread: thread.process):
        yield _Row(words.clip(process, 30, tail=4), "busy")
        for thread in members:
            name, busy = words.clip(thread.name, 32, tail=4), words.duration(thread.busy)
            line = f"{name}: busy {busy}, {count_of(len(thread.events), 'operation')}"
            if thread.failures:
                line += f", {theme.CROSS} {len(thread.failures):,} {words.ending(run.error)}"
            yield _Row(name, busy, thread.work, thread.events, thread.failures, line)


def _notes(run: Run, threads: list[activity.Row]) -> Iterator[str]:
    for number, span in enumerate(run.attempts[:-1][:4], 1):
        if span.error:
            text = f"{theme.CROSS} attempt {number} failed, and the call began again: {span.error}"
            yield words.gist(text, 240)
    yield from chunks_note(last_stack(run)[0])
    if run.dropped_events > 0:
        yield (
            f"The trace dropped {count_of(run.dropped_events, 'event')} of this call, so the "
            "rows lack them. Raise max_bytes to keep more."
        )
    elif not threads:
        yield "No executor ran during this call, so there are no rows for threads."
    if any(thread.is_folded for thread in threads):
        yield "Some threads share a row. trace.save('run.json') has them all, for Perfetto."
    if len({thread.process for thread in threads}) > 1:
        yield "A worker has its own clock, so its bars are centred in their request."


def _plot(run: Run, length: float, rows: list[_Row], axes: "Axes") -> None:
    """The x axis counts points, so that no bar is thinner than one."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch, Rectangle
    from matplotlib.ticker import MaxNLocator

    def x(time: float) -> float:
        return WIDTH * min(max((time - run.start) / length, 0), 1)

    # By colour and thickness. As one broken line, thousands of thin bars make a small file.
    strokes: dict[tuple[str, float], list[tuple[float, int]]] = collections.defaultdict(list)
    for y, row in enumerate(rows):
        if not row.line:
            axes.axhspan(y - 0.45, y + 0.45, color=theme.UNPLACED.wash, linewidth=0)
        for left, right, _ in _visible([(x(event.start), x(event.end)) for event in row.waits]):
            strokes[theme.UNPLACED.line, 1.5] += [(left, y), (right, y), (np.nan, y)]
        for left, right, index in _visible([(x(start), x(end)) for start, end, _ in row.bars]):
            _, end, part = row.bars[index]
            tone = theme.FAILED if part.error and end > part.end - 1e-6 else _tone(part)
            if right - left < 4:
                strokes[tone.line, 0.64 * PITCH] += [(left, y), (right, y), (np.nan, y)]
                continue
            bar = Rectangle(
                (left, y - 0.4), right - left, 0.8, fc=tone.fill, ec=tone.line, zorder=2
            )
            names, detail = _captions(part, run)
            set_tooltip(axes.add_artist(bar), *names[:1], detail, words.gist(part.error or "", 300))
            room = right - left - 16 * bool(part.error)
            if name := next((name for name in names if fits(name, room)), ""):
                axes.text((left + right) / 2, y, name, color=tone.ink, ha="center", va="center")
        if ends := sorted({round(x(part.end) / 14): x(part.end) for part in row.failures}.values()):
            axes.plot(ends, [y] * len(ends), linestyle="", clip_on=False, zorder=4, **_FAILURE)
        weight = "normal" if row.line else "bold"
        axes.text(-8, y, row.name, ha="right", va="center", weight=weight)
        axes.text(WIDTH + 58, y, row.time, ha="right", va="center", color=theme.MUTED)
    for (colour, width), points in strokes.items():
        (line,) = axes.plot(*np.transpose(points), color=colour, lw=width, solid_capstyle="butt")
        line.set(snap=False, zorder=1 if width < 2 else 2)

    unit, scale = ("s", 1) if length >= 2 else ("ms", 1000)
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, length * scale)
    axes.set_xticks(
        np.array(ticks) * WIDTH / length / scale, [f"{tick:,g} {unit}" for tick in ticks]
    )
    axes.set(xlim=(0, WIDTH), ylim=(max(len(rows), 1) - 0.5, -0.5), yticks=[], axisbelow=True)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color=theme.GRID, linewidth=0.6)
    keys: list[Artist] = [Patch(fc=t.fill, ec=t.line, label=t.name) for t in theme.PLACEMENTS]
    keys.append(Line2D([], [], color=theme.UNPLACED.line, label="waiting for another operation"))
    if any(row.failures for row in rows):
        keys.append(Line2D([], [], linestyle="", label=words.ending(run.error), **_FAILURE))
    axes.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0)


def _visible(bars: Sequence[tuple[float, float]]) -> list[tuple[int, int, int]]:
    """The left, right and index of what can be seen: at each point, the longest bar over it."""
    owners = np.full(WIDTH, -1)
    for index in np.argsort([right - left for left, right in bars], kind="stable").tolist():
        left = min(round(bars[index][0]), WIDTH - 1)
        owners[left : max(left + 1, round(bars[index][1]))] = index
    edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), WIDTH]
    return [(a, b, int(owners[a])) for a, b in itertools.pairwise(edges) if owners[a] >= 0]


def _tone(part: Span | Step | Event) -> theme.Tone:
    if isinstance(part, Span):
        return theme.UNPLACED
    return theme.tone_of(part.placement if isinstance(part, Event) else part.result_placement)


def _captions(part: Span | Step | Event, run: Run) -> tuple[list[str], str]:
    """What its bar might say, the longest first, and a line for its tooltip."""
    time = words.duration(part.end - part.start)
    if not isinstance(part, Event):
        return [], f"{words.clip(_name(part), 200)}, {time}"
    detail = f"{words.clip(run.executors[part.executor].kind, 60)}.{part.op}, {time}"
    step = next((step.name for step in run.steps if step.id == part.step), None)
    what = words.clip(step or part.label or part.op, 40)
    if part.placement != "clients" or not part.positions:
        return [what], detail
    who = words.held(run.clients, part.positions)
    noun = "client" if len(part.positions) == 1 else "clients"
    return [f"{what} · {noun} {who}", f"{what} · {who}", what], detail
