"""One number of a step, for each round and client, as a colour."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import lookup
from fedlab.records.measures import Array
from fedlab.records.queries.client_values import Measured
from fedlab.views import theme, words
from fedlab.views.graphics.chart import MARGIN, Chart, Outline, Point, fit, round_numbers, width_of
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.heatmap.heat_grid import (
    ABSENT,
    FAILED,
    FINITE,
    INFINITE,
    NAN,
    Grid,
    grid_of,
)

LEFT, MAX_WIDTH, MAX_HEIGHT = 66, 800, 400
MAX_LISTED = 12
_LEVELS = 64
_MARK_PITCH = 22
_NAMES = {NAN: "NaN", INFINITE: "Inf", FAILED: "failed", ABSENT: "no value"}
_FILLS = {NAN: theme.NAN, INFINITE: theme.INFINITE, FAILED: theme.FAILED.fill, ABSENT: theme.PAPER}


def heatmap(
    rounds: Sequence[Measured], step: str, field: str | int | None = None, inputs: bool = False
) -> Picture:
    return Picture(_Heatmap(rounds, step, field, inputs).chart)


def _colour(level: int) -> str:
    stops = np.array([list(bytes.fromhex(stop[1:])) for stop in theme.SCALE])
    at = level / (_LEVELS - 1) * (len(stops) - 1)
    return "#" + bytes(round(np.interp(at, range(len(stops)), part)) for part in stops.T).hex()


class _Scale:
    """Logarithmic where a few values dwarf the rest, as they do when training diverges."""

    def __init__(self, grid: Grid) -> None:
        numbers = np.sort(grid.numbers[grid.states == FINITE])
        self.low, self.high = grid.low, grid.high
        typical = float(numbers[len(numbers) // 2]) if len(numbers) else 0.0
        self.is_log = self.low >= 0 and 0 < typical < self.high / 100
        if self.is_log and not self.low:
            self.low = float(numbers[numbers > 0][0])

    def fractions(self, numbers: Array) -> Array:
        points = np.append(np.clip(numbers, self.low, self.high), [self.low, self.high])
        points = np.log(points) if self.is_log else points / 2  # Halves cannot overflow.
        span = points[-1] - points[-2]
        return (points[:-2] - points[-2]) / span if span else np.full(len(numbers), 0.5)

    def ticks(self) -> list[float]:
        if not self.is_log:
            return round_numbers(self.low, self.high, 5)
        powers = round_numbers(math.log10(self.low), math.log10(self.high), 5)
        return [10.0**power for power in powers if power == int(power)]


class _Heatmap:
    def __init__(
        self, rounds: Sequence[Measured], step: str, field: str | int | None, inputs: bool
    ) -> None:
        self.grid = grid = grid_of(rounds, step)
        rows, columns = grid.states.shape
        self._wide = min(72, MAX_WIDTH // max(columns, 1))
        self._tall = min(26, MAX_HEIGHT // rows)
        self._scale = _Scale(grid)
        self._row_noun = noun = "round" if grid.heading == "round" else "call"
        facts = [count_of(len(grid.rounds), noun), count_of(len(grid.clients), "client")]
        subtitle = " · ".join([words.clip(rounds[-1].run.name, 40), *facts])
        width = max(600, LEFT + columns * self._wide + 2 * MARGIN + 14)
        self.chart = Chart(width, _title(rounds[-1], step, field, inputs), subtitle)
        if not columns:
            self.chart.note("These calls had no clients.", 13)
            return
        self._legend()
        self._top = round(self.chart.y) + (26 if " " in grid.heading else 20 if grid.first else 10)
        self._cells()
        self._marks()
        self._point_out()
        self._axes()
        _list(self.chart, rounds)
        self._notes()

    def _centre(self, row: int, column: int) -> Point:
        return LEFT + (column + 0.5) * self._wide, self._top + (row + 0.5) * self._tall

    def _legend(self) -> None:
        chart, scale, x, y = self.chart, self._scale, float(LEFT), self.chart.y
        if (self.grid.states == FINITE).any():
            length = _LEVELS * 4
            for level in range(_LEVELS):
                shown = level if scale.high > scale.low else _LEVELS // 2
                chart.box(x + 4 * level, y, 4, 12, _colour(shown))
            ticks = [scale.low, scale.high, *scale.ticks()]
            taken: list[tuple[float, float]] = []
            digits = 3 if scale.high - scale.low > abs(scale.high) / 20 else 7
            for tick, fraction in zip(ticks, scale.fractions(np.array(ticks)), strict=True):
                at, text = x + length * fraction, f"{tick:.{digits}g}"
                half = width_of(text, 11) / 2 + 3
                if all(abs(at - other) > half + room for other, room in taken):
                    taken.append((at, half))
                    chart.rule((at, y + 12), (at, y + 16))
                    chart.write(at, y + 23, text, 11, theme.MUTED, 0)
            chart.write(x - 6, y + 6, "log scale" * scale.is_log, 11, theme.MUTED, 1)
            x += length + 26
        for state, name in _NAMES.items():
            if (self.grid.states == state).any():
                chart.box(x, y - 2, 20, 16, _FILLS[state], theme.GRID)
                if self._is_marked(state):
                    self._mark(state, (x + 10, y + 6))
                chart.write(x + 24, y + 6, name, 11, theme.MUTED)
                x += 34 + width_of(name, 11)
        chart.y += 38

    @property
    def _has_room_for_text(self) -> bool:
        return self._wide >= 48 and self._tall >= 16

    def _cells(self) -> None:
        chart, grid = self.chart, self.grid
        finite = grid.states == FINITE
        levels = -1 - grid.states.astype(int)
        levels[finite] = np.rint(self._scale.fractions(grid.numbers[finite]) * (_LEVELS - 1))
        by_level: dict[int, list[tuple[int, int, int]]] = {}
        for row, cells in enumerate(levels.tolist()):
            for level, group in itertools.groupby(range(len(cells)), cells.__getitem__):
                columns = list(group)
                by_level.setdefault(level, []).append((row, columns[0], len(columns)))
        for level, stretches in by_level.items():
            fill = _colour(level) if level >= 0 else _FILLS[-1 - level]
            for row, column, count in stretches:
                corner = LEFT + column * self._wide, self._top + row * self._tall
                chart.box(*corner, count * self._wide, self._tall, fill)
        if self._has_room_for_text:
            for (row, column), level in np.ndenumerate(levels):
                state = int(grid.states[row, column])
                text = f"{grid.numbers[row, column]:.3g}" if level >= 0 else _NAMES[state]
                is_dark = state == NAN or 0 <= level < _LEVELS * 0.55
                ink = theme.PAPER if is_dark else theme.MUTED if state == ABSENT else theme.INK
                chart.write(*self._centre(row, column), text, 11, ink, 0, bold=state > FINITE)

    def _mark(self, state: int, centre: Point) -> None:
        """A shape for each state, so that none is told by colour alone."""
        if state == FAILED:
            self.chart.cross(centre, 6)
        elif state == ABSENT:
            self.chart.polygon(centre, 0.6, 4, theme.UNPLACED.line, theme.UNPLACED.line)
        else:
            radius, sides = (4.5, 16) if state == NAN else (6, 3)
            self.chart.polygon(centre, radius, sides, theme.PAPER, theme.INK)

    def _is_marked(self, state: int) -> bool:
        # White is no colour of the scale, and in small cells dots would only blur it.
        is_blurred = state == ABSENT and min(self._wide, self._tall) < 6
        return not (self._has_room_for_text or is_blurred)

    def _marks(self) -> None:
        for state in filter(self._is_marked, reversed(_NAMES)):
            # A mark is larger than a small cell, so it serves for its neighbours too.
            pitch = 0 if state == ABSENT else _MARK_PITCH
            down, across = pitch // self._tall, pitch // self._wide
            unmarked = self.grid.states == state
            for row, column in np.argwhere(unmarked).tolist():
                if unmarked[row, column]:
                    self._mark(state, self._centre(row, column))
                    beside = slice(max(0, column - across), column + across + 1)
                    unmarked[row : row + down + 1, beside] = False

    def _point_out(self) -> None:
        """Frames the first of each kind of fault, and names the earliest."""
        least = 0 if self._has_room_for_text else 10  # A wider frame would cross numbers.
        chart, across, down = self.chart, max(self._wide // 2, least), max(self._tall // 2, least)
        for index, (state, worst) in enumerate(self.grid.first.items()):
            x, y = self._centre(worst.row, worst.column)
            turns = (-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)
            lines = [[(x + a * across, y + b * down) for a, b in turns]]
            if index == 0:
                client = words.label(worst.client, 30)
                text = f"{_first(state)}: {worst.round_text}, client {client}"
                half = width_of(text, 12, bold=True) / 2
                # A slanted line leaves the client's earlier rounds to be seen.
                aside = x + (y - self._top) / 2 * (1 if x < chart.width / 2 else -1)
                middle = min(max(aside, LEFT + half), chart.width - MARGIN - half)
                chart.write(middle, self._top - 16, text, 12, theme.FAILED.ink, 0, bold=True)
                if not self._has_room_for_text:  # Or it would cross numbers.
                    lines.append([(aside, self._top - 8), (x, y - down)])
            for ink, weight in ((theme.PAPER, 4.5), (theme.FAILED.line, 2.0)):
                chart.shapes += [Outline(points, None, ink, weight) for points in lines]

    def _axes(self) -> None:
        chart, grid = self.chart, self.grid
        rows, columns = grid.states.shape
        right, bottom = LEFT + columns * self._wide, self._top + rows * self._tall
        chart.rule((LEFT, self._top), (LEFT, bottom))
        chart.rule((LEFT, bottom), (right, bottom))
        for line, word in enumerate(reversed(grid.heading.split())):
            chart.write(LEFT - 8, self._top - 10 - 12 * line, word, 11, theme.INK, 1, bold=True)
        stride = _stride(22 / self._tall * grid.rounds_per_row)
        # Round numbers, unless rounds are missing: then any, evenly spaced.
        first = grid.rounds[0] if isinstance(grid.rounds[0], int) else 0
        is_unbroken = grid.rounds == list(range(first, first + len(grid.rounds)))
        start = -first % stride if is_unbroken else 0
        for index in range(start, len(grid.rounds), stride):
            y = self._top + (index + 0.5) / grid.rounds_per_row * self._tall
            chart.rule((LEFT - 4, y), (LEFT, y))
            chart.write(LEFT - 8, y, _tick(grid.rounds[index]), 11, theme.MUTED, 1)
        sample = grid.clients[:: -(-len(grid.clients) // 50)]
        room = min(84, max(width_of(words.label(client), 11) for client in sample))
        room = min(room, self._wide - 6) if self._has_room_for_text else room
        stride = _stride((room + 6) / self._wide * grid.clients_per_column)
        for index in range(0, len(grid.clients), stride):
            x = LEFT + (index + 0.5) / grid.clients_per_column * self._wide
            text = fit(words.label(grid.clients[index]), room, 11, tail=4)
            chart.rule((x, bottom), (x, bottom + 4))
            if x + room / 2 < chart.width:
                chart.write(x, bottom + 13, text, 11, theme.MUTED, 0)
        chart.write((LEFT + right) / 2, bottom + 29, "client", 11, theme.INK, 0, bold=True)
        chart.y = bottom + 40

    def _notes(self) -> None:
        chart, grid = self.chart, self.grid
        chart.lines.append("")
        for state, worst in grid.first.items():
            where = f"{worst.round_text}, client {words.label(worst.client, 40)}"
            count = f"{worst.count:,} in all" if worst.count > 1 else "the only one"
            chart.note(f"{_first(state)}: {where} ({count}).", ink=theme.FAILED.ink)
        if grid.absent:
            chart.note(f"No value for {count_of(grid.absent, '(round, client) pair')}.")
        if grid.rounds_per_row * grid.clients_per_column > 1:
            chart.paragraph(
                f"A cell stands for {count_of(grid.rounds_per_row, self._row_noun)} of "
                f"{count_of(grid.clients_per_column, 'client')}, and shows the worst: a NaN, an "
                "Inf, a failure, or else the value farthest from the median.",
                11,
            )


def _tick(name: int | str) -> str:
    return f"{name:,}" if isinstance(name, int) else name.replace("after round", "after")


def _first(state: int) -> str:
    return f"First {'failure' if state == FAILED else _NAMES[state]}"


def _stride(least: float) -> int:
    strides = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    return next(stride for stride in strides if stride >= least)


def _title(last: Measured, step: str, field: str | int | None, inputs: bool) -> str:
    found = lookup.step_named(last.run, step)
    kind, name = found.kind if found else "", words.clip(step, 40)
    side = "input" if inputs or kind in ("aggregate", "result") else "output"
    what = f"argument {name}" if kind == "argument" else f"{side} of {name}"
    if field is not None:
        what = f"field {words.clip(str(field), 40)} in the {what}"
    return f"Norm of the {what}" if last.is_norm else f"The {what}"


def _list(chart: Chart, rounds: Sequence[Measured]) -> None:
    """The text form: the range of each of the first and the last rounds."""
    half = MAX_LISTED // 2
    for index, row in enumerate(rounds):
        if half <= index < len(rounds) - half:
            chart.lines += [f"… {len(rounds) - MAX_LISTED:,} more"] if index == half else []
            continue
        sound = np.flatnonzero(row.known & np.isfinite(row.numbers))
        text = "no finite value"
        if len(sound):
            ends = (int(sound[pick(row.numbers[sound])]) for pick in (np.argmin, np.argmax))
            named = (f"{row.numbers[at]:.4g} ({words.label(row.run.clients[at])})" for at in ends)
            text = "from {} to {}".format(*named)
        flawed = int(row.known.sum()) - len(sound)
        chart.lines.append(
            f"{row.run.round_text}: {text}" + f", {flawed:,} not finite" * bool(flawed)
        )
