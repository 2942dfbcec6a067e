"""One number of a step, for each round and client, as a colour."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import lookup
from fedlab.records.captured.measures import Array
from fedlab.records.queries.client_values import Measured
from fedlab.views import theme, words
from fedlab.views.graphics.chart import Chart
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

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MAX_WIDTH, MAX_HEIGHT = 800, 400  # In points.
MAX_LISTED = 12
_MARK_PITCH = 22
_NAMES = {NAN: "NaN", INFINITE: "Inf", FAILED: "failed", ABSENT: "no value"}
_FILLS = [theme.PAPER, "none", theme.FAILED.fill, theme.INFINITE, theme.NAN]  # By state.
_MARKERS = {FAILED: "X", INFINITE: "^", NAN: "o"}  # So that no state is told by colour alone.


def heatmap(
    rounds: Sequence[Measured], step: str, field: str | int | None = None, inputs: bool = False
) -> Picture:
    grid = grid_of(rounds, step)
    rows, columns = grid.states.shape
    wide, tall = min(72, MAX_WIDTH // max(columns, 1)), min(26, MAX_HEIGHT // rows)
    noun = "round" if grid.heading == "round" else "call"
    facts = [count_of(len(grid.rounds), noun), count_of(len(grid.clients), "client")]
    chart = Chart(
        title=_title(rounds[-1], step, field, inputs),
        subtitle=" · ".join([words.clip(rounds[-1].run.name, 40), *facts]),
        lines=list(_lines(rounds)) if columns else [],
        notes=list(_notes(grid, noun)) if columns else ["These calls had no clients."],
        size=(max(columns, 1) * wide, rows * tall),
        plot=functools.partial(_plot, grid, wide, tall)
        if columns
        else lambda axes: axes.set_axis_off(),
    )
    return Picture(chart)


def _plot(grid: Grid, wide: int, tall: int, axes: Axes) -> None:
    """A cell is one unit on each axis, and `wide` by `tall` points."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    shares = _colour_cells(grid, axes)
    fills = ListedColormap(_FILLS)
    axes.imshow(grid.states, fills, vmin=0, vmax=NAN, aspect="auto", interpolation="none")
    has_room_for_text = wide >= 48 and tall >= 16
    for (row, column), state in np.ndenumerate(grid.states) if has_room_for_text else ():
        text = _NAMES.get(state) or f"{grid.numbers[row, column]:.3g}"
        is_dark = state == NAN or shares[row, column] < 0.55
        ink = theme.PAPER if is_dark else theme.MUTED if state == ABSENT else theme.INK
        weight = "bold" if state > FINITE else "normal"
        axes.text(column, row, text, color=ink, weight=weight, ha="center", va="center")
    keys: list[Artist] = []
    for state in (state for state in reversed(_NAMES) if (grid.states == state).any()):
        look: dict[str, Any] = {"facecolor": _FILLS[state], "label": _NAMES[state]}
        if has_room_for_text or state not in _MARKERS:
            keys.append(Patch(edgecolor=theme.GRID, **look))
            continue
        # A mark is larger than a small cell, so it serves for its neighbours too.
        cells = np.argwhere(grid.states == state)
        blocks = cells // [-(-_MARK_PITCH // tall), -(-_MARK_PITCH // wide)]
        y, x = cells[np.unique(blocks, axis=0, return_index=True)[1]].T
        look |= {"marker": _MARKERS[state], "edgecolor": theme.INK, "path_effects": _halo(3.5)}
        keys.append(axes.scatter(x, y, 90, clip_on=False, zorder=3, **look))
    if keys:
        place = {"bbox_to_anchor": _above(axes, 290, 66), "ncols": 4, "scatteryoffsets": [0.5]}
        axes.legend(handles=keys, loc="center left", **place)
    _point_out(grid, (1, 1) if has_room_for_text else (max(1, 22 / wide), max(1, 22 / tall)), axes)
    _label_axes(grid, wide, tall, axes)


def _halo(width: float) -> list[Any]:
    from matplotlib import patheffects

    return [patheffects.withStroke(linewidth=width, foreground=theme.PAPER)]


def _above(axes: Axes, right: float, up: float) -> tuple[float, float]:
    """A place, in fractions of the axes, that is so many points from their top left corner."""
    return right / axes.bbox.width, 1 + up / axes.bbox.height


def _colour_cells(grid: Grid, axes: Axes) -> Array:
    """Returns where each finite number lies on the scale, from 0 to 1.

    The scale is logarithmic where a few values dwarf the rest, as they do when training diverges.
    Matplotlib's own scales overflow on such values.
    """
    shares = np.full(grid.states.shape, np.nan)
    finite = grid.numbers[grid.states == FINITE]
    if not len(finite):
        return shares
    low, high = grid.low, grid.high
    is_log = low >= 0 and 0 < np.sort(finite)[len(finite) // 2] < high / 100
    if is_log and not low:
        low = finite[finite > 0].min()
    points = np.append(np.clip(finite, low, high), [low, high])
    points = np.log(points) if is_log else points / 2  # Halves cannot overflow.
    start, span = points[-2], points[-1] - points[-2]
    shares[grid.states == FINITE] = (points[:-2] - start) / span if span else 0.5
    image = axes.imshow(shares, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="none")

    place = (*_above(axes, 0, 60), 256 / axes.bbox.width, 12 / axes.bbox.height)
    bar = axes.figure.colorbar(image, axes.inset_axes(place), orientation="horizontal")
    digits = 3 if high - low > abs(high) / 20 else 7
    ticks = np.linspace(0, 1, 5 if digits == 3 else 3) if span else np.array([0.5])
    inner = start + span * ticks[1:-1]
    values = [low, *(np.exp(inner) if is_log else inner * 2), high][: len(ticks)]
    bar.set_ticks(ticks.tolist(), labels=[f"{value:.{digits}g}" for value in values])
    bar.ax.set_ylabel("log scale" * bool(is_log), rotation=0, ha="right", va="center")
    return shares


def _point_out(grid: Grid, size: tuple[float, float], axes: Axes) -> None:
    """Frames the first of each kind of fault, and names the earliest."""
    from matplotlib.patches import Rectangle

    line: dict[str, Any] = {
        "color": theme.FAILED.line,
        "lw": 2,
        "path_effects": _halo(4.5),
        "zorder": 4,
    }
    for index, (state, worst) in enumerate(grid.first.items()):
        x, y = worst.column, worst.row
        frame = Rectangle((x - size[0] / 2, y - size[1] / 2), *size, fill=False, **line)
        axes.add_artist(frame).set_clip_on(False)
        if index == 0:
            is_left = x < grid.states.shape[1] / 2
            is_left |= axes.bbox.width < 400
            axes.annotate(
                f"{_first(state)}: {worst.round_text}, client {words.label(worst.client, 30)}",
                (x, y),
                _above(axes, 0 if is_left else axes.bbox.width, 14),
                textcoords="axes fraction",
                # In large cells a line would cross numbers, and the frame is easy to find.
                arrowprops=None if size == (1, 1) else {"arrowstyle": "-", "patchB": frame, **line},
                ha="left" if is_left else "right",
                color=theme.FAILED.ink,
                weight="bold",
                size=12,
            )


def _label_axes(grid: Grid, wide: int, tall: int, axes: Axes) -> None:
    stride = _stride(22 / tall * grid.rounds_per_row)
    # Round numbers, unless rounds are missing: then any, evenly spaced.
    first = grid.rounds[0] if isinstance(grid.rounds[0], int) else 0
    is_unbroken = grid.rounds == list(range(first, first + len(grid.rounds)))
    shown = np.arange(-first % stride if is_unbroken else 0, len(grid.rounds), stride)
    names = [_tick(grid.rounds[index]) for index in shown]
    axes.set_yticks((shown + 0.5) / grid.rounds_per_row - 0.5, names)
    width = (wide - 6) // 6 if wide >= 48 else 14
    sample = grid.clients[:: -(-len(grid.clients) // 50)]
    room = 6 * max(words.columns(words.label(client, width)) for client in sample) + 6
    shown = np.arange(0, len(grid.clients), _stride(room / wide * grid.clients_per_column))
    names = [words.label(grid.clients[index], width) for index in shown]
    axes.set_xticks((shown + 0.5) / grid.clients_per_column - 0.5, names)
    rows, columns = grid.states.shape
    axes.set(xlabel="client", xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    axes.set_ylabel(grid.heading.replace(" ", "\n"), rotation=0, ha="right", va="center")


def _notes(grid: Grid, noun: str) -> Iterator[str]:
    for state, worst in grid.first.items():
        where = f"{worst.round_text}, client {words.label(worst.client, 40)}"
        count = f"{worst.count:,} in all" if worst.count > 1 else "the only one"
        yield f"{_first(state)}: {where} ({count})."
    if grid.absent:
        yield f"No value for {count_of(grid.absent, '(round, client) pair')}."
    if grid.rounds_per_row * grid.clients_per_column > 1:
        yield (
            f"A cell stands for {count_of(grid.rounds_per_row, noun)} of "
            f"{count_of(grid.clients_per_column, 'client')}, and shows the worst: a NaN, an "
            "Inf, a failure, or else the value farthest from the median."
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
        what = f"field {words.clip(str(field), 60, tail=20)} in the {what}"
    return f"Norm of the {what}" if last.is_norm else f"The {what}"


def _lines(rounds: Sequence[Measured]) -> Iterator[str]:
    """The text form: the range of each of the first and the last rounds."""
    half = MAX_LISTED // 2
    for index, row in enumerate(rounds):
        if half <= index < len(rounds) - half:
            yield from [f"… {len(rounds) - MAX_LISTED:,} more"] if index == half else []
            continue
        sound = np.flatnonzero(row.known & np.isfinite(row.numbers))
        text = "no finite value"
        if len(sound):
            ends = (int(sound[pick(row.numbers[sound])]) for pick in (np.argmin, np.argmax))
            named = (f"{row.numbers[at]:.4g} ({words.label(row.run.clients[at])})" for at in ends)
            text = "from {} to {}".format(*named)
        flawed = int(row.known.sum()) - len(sound)
        yield f"{row.run.round_text}: {text}" + f", {flawed:,} not finite" * bool(flawed)
