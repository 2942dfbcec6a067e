"""Where a call's time went: its attempts and steps, above a lane for each thread."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.model import Event, Run, Step
from fedlab.views import theme, words
from fedlab.views.analysis.lanes import span_names
from fedlab.views.analysis.stacks import chunks_note, last_stack
from fedlab.views.graphics.chart import MARGIN, Chart, fit, round_numbers, width_of
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.timeline import activity

WIDTH, LEFT, RIGHT = 860, 150, 790
BAR, PITCH = 18, 22
MAX_LISTED = 12
_COLUMNS = RIGHT - LEFT
_TIERS = 4
_NOBODY = -1


def timeline(run: Run) -> Picture:
    return Picture(_Timeline(run).chart)


@dataclasses.dataclass(frozen=True)
class _Bar:
    """A span or a step."""

    name: str
    start: float
    end: float
    tone: theme.Tone
    error: str | None
    is_minor: bool = False

    @property
    def title(self) -> str:
        return words.clip(self.name, 40) + f" {words.ending(self.error)}" * bool(self.error)

    @property
    def time(self) -> str:
        return words.duration(self.end - self.start)


@dataclasses.dataclass(frozen=True)
class _Callout:
    """A bar's name, beside the foot of a stem that hangs from it."""

    bar: _Bar
    x: float
    tier: int = 0
    align: int = -1

    @property
    def ends(self) -> list[float]:
        return sorted([self.x, self.x - self.align * (width_of(self.bar.title, 11) + 3)])

    def hits(self, other: "_Callout") -> bool:
        upper, lower = sorted([self, other], key=lambda callout: callout.tier)
        left, right = upper.ends
        if upper.tier < lower.tier:
            return left < lower.x < right
        return left < lower.ends[1] + 8 and lower.ends[0] < right + 8


def _arrange(wanted: list[_Callout], choices: list[tuple[int, int]]) -> list[_Callout]:
    """Gives each the first tier and alignment that is free, or leaves it out."""
    placed: list[_Callout] = []
    for callout in wanted:
        for tier, align in choices:
            option = dataclasses.replace(callout, tier=tier, align=align)
            is_inside = option.ends[0] > MARGIN and option.ends[1] < WIDTH - MARGIN
            if is_inside and not any(map(option.hits, placed)):
                placed.append(option)
                break
    return placed


def _bar_of(step: Step) -> _Bar:
    is_minor = step.kind in ("zip", "select", "place") and not step.error
    name = f"argument {step.name}" if step.kind == "argument" else step.name
    tone = theme.tone_of(step.result_placement)
    return _Bar(name, step.start, step.end, tone, step.error, is_minor)


class _Timeline:
    def __init__(self, run: Run) -> None:
        self.run, self.chart = run, Chart.of_run(WIDTH, "Timeline of", run)
        self._step_names: dict[int | None, str] = {step.id: step.name for step in run.steps}
        ends = (part.end for parts in (run.spans, run.steps, run.events) for part in parts)
        self._length = max(max(run.end, max(ends, default=0)) - run.start, 1e-6)
        rows = activity.rows_of(run)
        self._legend(bool(run.error) or any(part.error for part in run.spans))
        parts: dict[str, list[_Bar]] = {"call": [], "waits": []}
        for name, span in zip(span_names(run), run.spans, strict=True):
            # A wait lies inside an attempt, which would hide it.
            part = parts["call" if span.name in ("compile", "invoke") else "waits"]
            part.append(_Bar(name, span.start, span.end, theme.UNPLACED, span.error))
        for heading, bars in parts.items():
            self._strip(heading, bars)
        nested = [step for step in run.steps if step.kind == "call" and step.parent is None]
        self._strip("nested calls", list(map(_bar_of, nested)))
        self._strip("steps", [_bar_of(step) for step in run.steps if step.kind != "call"])
        self._lanes(rows)
        self._notes(rows)

    def _x(self, time: float) -> float:
        return LEFT + _COLUMNS * min(max((time - self.run.start) / self._length, 0), 1)

    def _columns(self, start: float, end: float) -> slice:
        """At least one, so that nothing is too short to be seen."""
        first = min(round(self._x(start)) - LEFT, _COLUMNS - 1)
        return slice(first, max(first + 1, round(self._x(end)) - LEFT))

    def _legend(self, failed: bool) -> None:
        chart, x = self.chart, float(MARGIN)
        keys = [(tone.name, tone.fill, tone.line) for tone in theme.PLACEMENTS]
        for name, fill, line in keys:
            chart.box(x, chart.y, 18, 12, fill, line)
            chart.write(x + 23, chart.y + 6, name, 11, theme.MUTED)
            x += 38 + width_of(name, 11)
        chart.rule((x, chart.y + 6), (x + 18, chart.y + 6), theme.UNPLACED.line, 1.5)
        waiting = "waiting for another operation"
        chart.write(x + 23, chart.y + 6, waiting, 11, theme.MUTED)
        if failed:
            x += 38 + width_of(waiting, 11)
            chart.cross((x + 7, chart.y + 6))
            chart.write(x + 19, chart.y + 6, words.ending(self.run.error), 11, theme.FAILED.ink)
        chart.y += 26

    def _owners(self, stretches: Sequence[tuple[float, float]]) -> list[tuple[int, int, int]]:
        """Runs of columns, as a start, a width and the index of the longest stretch over them."""
        owners = np.full(_COLUMNS, _NOBODY)
        for at in np.argsort([end - start for start, end in stretches], kind="stable").tolist():
            owners[self._columns(*stretches[at])] = at
        edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), _COLUMNS]
        runs = [(LEFT + a, b - a, int(owners[a])) for a, b in itertools.pairwise(edges)]
        return [found for found in runs if found[2] != _NOBODY]

    def _strip(self, heading: str, bars: list[_Bar]) -> None:
        if not bars:
            return
        chart, top = self.chart, self.chart.y
        chart.write(MARGIN, top + BAR / 2, heading, bold=True)
        named = set()
        for x, width, at in self._owners([(bar.start, bar.end) for bar in bars]):
            bar = bars[at]
            tone = theme.FAILED if bar.error else bar.tone
            tooltip = f"{bar.title}, {bar.time}\n{words.gist(bar.error or '', 300)}".strip()
            chart.box(x, top, width, BAR, tone.fill, tone.line, tooltip)
            for text in (f"{bar.title} · {bar.time}", bar.title):
                if width_of(text, 11) + (22 if bar.error else 6) <= width:
                    chart.write(x + width / 2, top + BAR / 2, text, 11, tone.ink, 0)
                    named.add(at)
                    break
        ranked = sorted(
            (at for at, bar in enumerate(bars) if not self._is_slight(bar)),
            key=lambda at: (not bars[at].error, bars[at].start - bars[at].end),
        )[:MAX_LISTED]
        chart.y += PITCH + self._call_out([bars[at] for at in ranked if at not in named]) + 4
        self._crosses([bar.end for bar in bars if bar.error], top + BAR / 2)
        unlisted = len(bars) - len(ranked)
        chart.lines.append(heading + (f" (and {unlisted:,} shorter)" if unlisted else ""))
        for bar in (bars[at] for at in sorted(ranked)):
            start = words.duration(bar.start - self.run.start)
            mark = f"{theme.CROSS} " * bool(bar.error)
            chart.lines.append(f"  {start:>9} +{bar.time:>8}  {mark}{bar.title}")

    def _is_slight(self, bar: _Bar) -> bool:
        return bar.is_minor and bar.end - bar.start < self._length / 20

    def _call_out(self, bars: list[_Bar]) -> float:
        """Names bars that are too short to hold a name, below them. Returns the height used."""
        chart = self.chart
        wanted = [_Callout(bar, self._x((bar.start + bar.end) / 2)) for bar in bars]
        tiers = range(_TIERS)
        attempts = [_arrange(wanted, [(tier, side) for tier in tiers for side in (1, -1)])]
        for side in (-1, 1):  # Where names crowd, a staircase holds more of them.
            stairs = sorted(wanted, key=lambda callout: side * callout.x)
            attempts.append(_arrange(stairs, [(t, s) for s in (side, -side) for t in tiers]))
        best = max(attempts, key=lambda found: (sum(bool(c.bar.error) for c in found), len(found)))
        for callout in best:
            bar, x, y = callout.bar, callout.x, chart.y + BAR + 10 + 13 * callout.tier
            tone = theme.FAILED if bar.error else bar.tone
            chart.rule((x, chart.y + BAR), (x, y + 4), tone.line, 0.8)
            chart.write(x - 3 * callout.align, y, bar.title, 11, tone.ink, callout.align)
        return 13 * max((callout.tier + 1 for callout in best), default=0)

    def _crosses(self, times: list[float], y: float) -> None:
        for x in {round(self._x(time) / 14): self._x(time) for time in times}.values():
            self.chart.cross((x, y))

    def _lanes(self, rows: list[activity.Row]) -> None:
        chart = self.chart
        groups = [(name, list(rows)) for name, rows in itertools.groupby(rows, lambda r: r.process)]
        top, bottom = chart.y, chart.y + PITCH * (len(rows) + len(groups)) + 2
        unit, scale = ("s", 1) if self._length >= 2 else ("ms", 1000)
        for tick in round_numbers(0, self._length * scale, 9):
            x = self._x(self.run.start + tick / scale)
            chart.rule((x, top), (x, bottom + 4), theme.GRID, 0.6)
            chart.write(x, bottom + 13, f"{tick:,g} {unit}", 11, theme.MUTED, 0)
        chart.rule((LEFT, bottom), (RIGHT, bottom))
        for process, members in groups:
            chart.box(MARGIN, chart.y + 2, WIDTH - 2 * MARGIN, BAR - 1, theme.UNPLACED.wash)
            name = fit(process, _COLUMNS, 12, bold=True)
            chart.write(MARGIN, chart.y + PITCH / 2, name, bold=True)
            chart.write(WIDTH - MARGIN - 2, chart.y + PITCH / 2, "busy", 11, theme.MUTED, 1)
            chart.lines.append(name)
            chart.y += PITCH
            for row in members:
                self._lane(row)
        chart.y = bottom + 26

    def _lane(self, row: activity.Row) -> None:
        chart, middle, busy = self.chart, self.chart.y + PITCH / 2, words.duration(row.busy)
        chart.write(MARGIN + 8, middle, fit(row.name, LEFT - MARGIN - 14, 11, tail=4), 11)
        chart.write(WIDTH - MARGIN - 2, middle, busy, 11, theme.MUTED, 1)
        for x, width, _ in self._owners([(event.start, event.end) for event in row.events]):
            chart.rule((x, middle), (x + width, middle), theme.UNPLACED.line, 1.5)
        for x, width, at in self._owners([(start, end) for start, end, _ in row.work]):
            _, end, event = row.work[at]
            has_failed = event.error and end == event.end  # Until then, all went well.
            tone = theme.FAILED if has_failed else theme.tone_of(event.placement)
            if width < 4:
                chart.box(x, middle - BAR / 2 + 3, width, BAR - 6, tone.line)
                continue
            chart.box(x, middle - BAR / 2, width, BAR, tone.fill, tone.line, self._tooltip(event))
            room = width - (22 if event.error else 6)
            name = next((text for text in self._names(event) if width_of(text, 11) <= room), "")
            chart.write(x + width / 2, middle, name, 11, tone.ink, 0)
        self._crosses([event.end for event in row.failures], middle)
        ending = words.ending(self.run.error)
        failed = f", {theme.CROSS} {len(row.failures):,} {ending}" if row.failures else ""
        operations = count_of(len(row.events), "operation")
        chart.lines.append(f"  {words.clip(row.name, 40)}: busy {busy}, {operations}{failed}")
        chart.y += PITCH

    def _names(self, event: Event) -> list[str]:
        """What a bar might say, the longest first."""
        what = words.clip(self._step_names.get(event.step) or event.label or event.op, 40)
        if event.placement != "clients" or not event.positions:
            return [what]
        who = words.held(self.run.clients, event.positions)
        noun = "client" if len(event.positions) == 1 else "clients"
        return [f"{what} · {noun} {who}", f"{what} · {who}", what]

    def _tooltip(self, event: Event) -> str:
        kind = words.clip(self.run.executors[event.executor].kind, 60)
        lines = [self._names(event)[0], f"{kind}.{event.op}, {words.duration(event.duration)}"]
        return "\n".join([*lines, words.gist(event.error or "", 300)]).strip()

    def _notes(self, rows: list[activity.Row]) -> None:
        chart, run = self.chart, self.run
        chart.lines.append("")
        named = zip(span_names(run), run.spans, strict=True)
        attempts = [(name, span) for name, span in named if span.name == "invoke"]
        for name, span in attempts[:-1][:4]:
            if span.error:
                text = f"{theme.CROSS} {name} failed, and the call began again: {span.error}"
                chart.note(words.gist(text, 240), ink=theme.FAILED.ink)
        for note in chunks_note(last_stack(run)[0]):
            chart.note(note)
        if run.dropped_events > 0:
            chart.note(
                f"The trace dropped {count_of(run.dropped_events, 'event')} of this call, so the "
                "lanes lack them. Raise max_bytes to keep more."
            )
        elif not rows:
            chart.note("No executor ran during this call, so there are no lanes.")
        if any(row.is_folded for row in rows):
            chart.note(
                "Some threads share a lane. trace.save('run.json') has them all, for Perfetto."
            )
        if len({row.process for row in rows}) > 1:
            chart.note("A worker has its own clock, so its bars are centred in their request.")
