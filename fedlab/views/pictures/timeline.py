"""Where a call's time went: its attempts and steps, above the threads of `analysis.activity`.

`_plot` is the one painter, for `Trace.timeline`, the explorer and the report.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.captured.measures import Array
from fedlab.records.model import Event, Run, Span, Step
from fedlab.views import theme, words
from fedlab.views.analysis import activity
from fedlab.views.analysis.stacks import chunks_note, last_stack
from fedlab.views.graphics.chart import Chart, bare_svg, fits, set_tooltip
from fedlab.views.graphics.picture import Picture

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

WIDTH, PITCH = 620, 19  # In points.
BRIEF_PITCH = 15
ZOOM = 32
"""How far the explorer's timeline can be stretched before it has no finer bars to show."""
MAX_LISTED = 12
_FAILURE: dict[str, Any] = {"marker": "X", "ms": 10, "color": theme.FAILED.line, "mec": theme.PAPER}


@dataclasses.dataclass
class _Row:
    """With no `line`, it is a heading. One with several steps can name them in their bars."""

    name: str
    time: str = ""
    bars: Sequence[tuple[float, float, Span | Step | Event]] = ()
    waits: Sequence[Event] = ()
    failures: Sequence[Span | Step | Event] = ()
    line: str = ""
    """The same for a terminal."""
    names_steps: bool = False


def timeline(run: Run) -> Picture:
    length = length_of(run)
    threads = activity.fold(activity.rows_of(run))
    rows = [*_program_rows(run, length), *_thread_rows(run, threads)]
    chart = Chart(
        title=f"Timeline of {words.call_name(run)}",
        subtitle=words.call_facts(run),
        error=words.call_error(run),
        lines=[f"  {row.line}" if row.line else row.name for row in rows],
        notes=list(_notes(run, threads)),
        size=(WIDTH, PITCH * max(len(rows), 1)),
        plot=functools.partial(_plot_with_legend, run, rows),
    )
    return Picture(chart)


def brief_svg(run: Run) -> str:
    """The explorer's timeline: one row for the steps, and then one for each thread."""
    steps = [step for step in run.final_steps if step.kind != "call"]
    bars = [(step.start, step.end, step) for step in steps]
    failures = [step for step in steps if step.error]
    rows = [_Row("steps", "", bars, (), failures, "steps", names_steps=True)]
    threads = activity.rows_of(run)
    has_workers = len({thread.process for thread in threads}) > 1
    for thread in threads:
        name = f"{thread.process} · {thread.name.removeprefix('fedlab-')}"
        name = words.clip(name if has_workers else thread.name, 26, tail=8)
        rows.append(_Row(name, "", thread.work, thread.events, thread.failures, name))
    size = WIDTH, BRIEF_PITCH * len(rows)
    return bare_svg(size, functools.partial(_plot, run, rows, ZOOM))


def length_of(run: Run) -> float:
    """The seconds from the left edge to the right."""
    ends = (part.end for parts in (run.spans, run.steps, run.events) for part in parts)
    return max(max(run.end, max(ends, default=0)) - run.start, 1e-6)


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
    elif run.is_reported:
        yield "This call did not run on fedlab, so there are no executors and no rows for threads."
        yield "The clients' step includes the sending. metrics() has any times of single clients."
    elif not threads:
        yield "No executor ran during this call, so there are no rows for threads."
    if any(thread.is_folded for thread in threads):
        yield "Some threads share a row. trace.save('run.json') has them all, for Perfetto."
    if len({thread.process for thread in threads}) > 1:
        yield "A worker has its own clock, so its bars are centred in their request."


def _plot(run: Run, rows: list[_Row], grain: int, axes: "Axes") -> None:
    """The x axis counts points. Bars begin and end on a grid of `grain` lines a point."""
    from matplotlib.patches import PathPatch, Rectangle
    from matplotlib.path import Path
    from matplotlib.ticker import MaxNLocator

    length = length_of(run)

    def x(time: Any) -> Any:
        return WIDTH * np.clip((time - run.start) / length, 0, 1)

    # By colour and half their height. As one path, thousands of thin bars make a small file.
    thin: dict[tuple[str, float], list[tuple[float, float, int]]] = collections.defaultdict(list)
    for y, row in enumerate(rows):
        if not row.line:
            axes.axhspan(y - 0.45, y + 0.45, color=theme.UNPLACED.wash, linewidth=0)
        slight = collections.defaultdict(list)
        waits = _visible(x(np.array([(event.start, event.end) for event in row.waits])), grain)
        slight[theme.UNPLACED.line, 0.02] = [(a, b) for a, b, _ in waits if (b - a) * grain > 1.5]
        for left, right, index in _visible(x(np.array([bar[:2] for bar in row.bars])), grain):
            _, end, part = row.bars[index]
            tone = theme.FAILED if part.error and end > part.end - 1e-6 else _tone(part)
            if right - left < 4 and not row.names_steps:
                slight[tone.line, 0.3].append((left, right))
                continue
            bar = Rectangle(
                (left, y - 0.4), right - left, 0.8, fc=tone.fill, ec=tone.line, zorder=2
            )
            names, detail = _captions(part, run)
            set_tooltip(axes.add_artist(bar), *names[:1], detail, words.gist(part.error or "", 300))
            if row.names_steps and isinstance(part, Step):
                names = [words.clip(part.name.removeprefix("federated_"), at) for at in (40, 12, 6)]
            room = right - left - 16 * bool(part.error)
            if name := next((name for name in names if fits(name, room)), ""):
                axes.text((left + right) / 2, y, name, color=tone.ink, ha="center", va="center")
        for look, spans in slight.items():
            thin[look] += [(left, right, y) for left, right in activity.merged(spans)]
        if ends := sorted({round(x(part.end) / 14): x(part.end) for part in row.failures}.values()):
            axes.plot(ends, [y] * len(ends), linestyle="", clip_on=False, zorder=4, **_FAILURE)
        weight = "normal" if row.line else "bold"
        axes.text(-8, y, row.name, ha="right", va="center", weight=weight)
        axes.text(WIDTH + 58, y, row.time, ha="right", va="center", color=theme.MUTED)
    for (colour, half), bars in thin.items():
        corners = np.reshape(bars, (-1, 3))[:, [[0, 2], [1, 2], [1, 2], [0, 2]]]
        path = Path.make_compound_path_from_polys(corners + np.outer([-1, -1, 1, 1], [0, half]))
        # The outline keeps the thinnest in sight.
        axes.add_artist(PathPatch(path, color=colour, lw=0.6, snap=False, zorder=1 + half))

    unit, scale = ("s", 1) if length >= 2 else ("ms", 1000)
    ticks = np.array(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, length * scale))
    ticks = ticks[ticks < 0.96 * length * scale]  # The explorer would cut a label at the edge.
    axes.set_xticks(ticks * WIDTH / length / scale, [f"{tick:,g} {unit}" for tick in ticks])
    axes.set(xlim=(0, WIDTH), ylim=(max(len(rows), 1) - 0.5, -0.5), axisbelow=True)
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color=theme.GRID, linewidth=0.6)


def _plot_with_legend(run: Run, rows: list[_Row], axes: "Axes") -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    _plot(run, rows, 1, axes)
    keys: list[Artist] = [Patch(fc=t.fill, ec=t.line, label=t.name) for t in theme.PLACEMENTS]
    keys.append(Line2D([], [], color=theme.UNPLACED.line, label="waiting for another operation"))
    if any(row.failures for row in rows):
        keys.append(Line2D([], [], linestyle="", label=words.ending(run.error), **_FAILURE))
    axes.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0)


def _visible(bars: Array, grain: int) -> list[tuple[float, float, int]]:
    """The left, right and index of what can be seen: at each place, the longest bar over it."""
    bars, owners = bars.reshape(-1, 2), np.full(WIDTH * grain, -1)
    places = (bars * grain).round().astype(int).tolist()
    for index in np.argsort(bars[:, 1] - bars[:, 0], kind="stable").tolist():
        left = min(places[index][0], len(owners) - 1)
        owners[left : max(left + 1, places[index][1])] = index
    edges = itertools.pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)])
    return [(a / grain, b / grain, int(owners[a])) for a, b in edges if owners[a] >= 0]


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
