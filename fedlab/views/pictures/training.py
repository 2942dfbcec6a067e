"""The loss curve of a training, above its map of clients by rounds. Lengths are in points.

The widget, the report and a saved notebook all show this one drawing.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.views import theme, words
from fedlab.views.analysis.overview import FAILED, NONFINITE, SOUND, Overview, marked
from fedlab.views.graphics.chart import bare_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT = 520, 450
LEFT, RIGHT = 90, 506
CURVE_TOP, CURVE_BOTTOM = 24, 136
MAP_TOP, MAP_BOTTOM = 168, 414
MAX_FINDINGS = 9
_LINE, _NAME_COLUMNS = 13, 12
_LARGEST = 1e100  # Matplotlib's scales overflow far below the largest float.
_STATES = {FAILED: ("no answer", theme.UNPLACED.line), NONFINITE: ("NaN or Inf", theme.NAN)}
_MARK: dict[str, Any] = {
    "bbox": {"boxstyle": "circle,pad=0.2", "fc": theme.PAPER, "ec": theme.FAILED.line, "lw": 1.8},
    "color": theme.FAILED.ink,
    "weight": "bold",
    "ha": "center",
    "va": "center_baseline",
    "gid": "mark",
}


def training_svg(overview: Overview) -> str:
    """It has a map for each measure. All but the first are hidden, for a page to show."""
    svg = bare_svg((WIDTH, HEIGHT), functools.partial(_plot, overview))
    return re.sub(
        r'id="measure-(\d)"(?=[^<>]*>)',
        lambda found: f'data-measure="{found[1]}"' + ' display="none"' * (found[1] != "0"),
        svg.replace('<g id="mark">', "<g data-mark=''>"),
    )


def _plot(overview: Overview, paper: Axes) -> None:
    paper.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0))
    paper.set_axis_off()

    def panel(top: float, bottom: float) -> Axes:
        box = LEFT / WIDTH, 1 - bottom / HEIGHT, (RIGHT - LEFT) / WIDTH, (bottom - top) / HEIGHT
        return paper.inset_axes(box, xlim=(overview.first - 0.5, overview.last + 0.5), zorder=1)

    curve, cells = panel(CURVE_TOP, CURVE_BOTTOM), panel(MAP_TOP, MAP_BOTTOM)
    _key(paper, CURVE_TOP - 10, _plot_losses(overview, curve))
    _key(paper, HEIGHT - 10, _plot_map(overview, cells, paper))
    _label_map(overview, cells)
    paper.text(8, CURVE_TOP - 10, "Loss", weight="bold", size=12, va="center")
    for number, start in enumerate(overview.starts[1:], 2):
        for axes in (curve, cells):
            axes.axvline(start - 0.5, color=theme.INK, lw=1.2, ls="--")
        if len(overview.starts) <= 8:
            foot = curve.get_xaxis_transform()
            curve.annotate(f"train {number}", (start - 0.5, 0), (4, 4), foot, "offset points")
    # The first finding lies on top.
    for number, found in reversed(list(enumerate(overview.findings[:MAX_FINDINGS], 1))):
        round = overview.first if found.round is None else found.round
        for client in marked(found):
            _mark(overview, cells, number, round, overview.rows[client])
        if found.round is not None and (not found.clients or found.kind == "nonfinite"):
            curve.axvline(round, color=theme.FAILED.line, lw=1)
            curve.text(round, 0.8, str(number), transform=curve.get_xaxis_transform(), **_MARK)


def _mark(overview: Overview, cells: Axes, number: int, round: int, row: int) -> None:
    """Beside its cell, which it would hide."""
    arrow = {"arrowstyle": "-", "color": theme.FAILED.line, "lw": 1.8, "shrinkA": 0, "shrinkB": 0}
    right, down = cells.transLimits.transform((round, row))
    away = 14 + min(20, (RIGHT - LEFT) / (overview.last - overview.first + 1) / 2)
    offset = away if right < 0.5 else -away, 10 if down < 0.5 else -10
    look = {"textcoords": "offset points", "arrowprops": arrow, **_MARK}
    cells.annotate(str(number), (round, row), offset, **look)


def _key(paper: Axes, y: float, entries: list[tuple[str, str]]) -> None:
    """Names in their own colours, at the right."""
    after = paper.text(RIGHT + 12, y, " ", va="center")
    for name, colour in reversed(entries):
        look: dict[str, Any] = {"color": colour, "ha": "right", "va": "center"}
        after = paper.annotate(name, (0, 0.5), (-12, 0), after, "offset points", **look)


def _plot_losses(overview: Overview, axes: Axes) -> list[tuple[str, str]]:
    key, seen, broken = [], [], set()
    tones = [theme.CLIENTS, theme.SERVER, theme.UNPLACED]
    for (name, losses), tone in zip(overview.losses().items(), tones, strict=False):
        rounds, numbers = np.array(list(losses), float), np.array(list(losses.values()))
        broken.update(rounds[~np.isfinite(numbers)].tolist())
        numbers = np.where(np.isfinite(numbers), numbers.clip(-_LARGEST, _LARGEST), np.nan)
        seen += numbers[np.isfinite(numbers)].tolist()
        gaps = np.searchsorted(rounds, overview.starts[1:])  # No line joins two trainings.
        marker = "o" if np.isfinite(numbers).sum() <= 40 else ""
        points = np.insert(rounds, gaps, np.nan), np.insert(numbers, gaps, np.nan)
        axes.plot(*points, color=tone.line, lw=1.8, marker=marker, ms=3.5)
        key += [(f"— {words.clip(name, 20)}", tone.ink)] if losses else []
    if broken:
        spans = [(round - 0.5, 1) for round in sorted(broken)]
        look: dict[str, Any] = {"color": theme.FAILED.fill, "lw": 0.5, "zorder": 0}
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **look)
        key.append(("■ no finite loss", theme.FAILED.ink))
    if not seen:
        axes.set_yticks([])
        key = key or [("none was reported", theme.MUTED)]
    elif 0 < min(seen) < max(seen) / 100:
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.locator_params(axis="y", numticks=5)
        axes.set_ylabel("log scale", weight="normal", color=theme.MUTED)
    else:
        axes.locator_params(axis="y", nbins=4)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(facecolor="none", xticks=[], axisbelow=True)
    axes.grid(axis="y", color=theme.GRID, linewidth=0.6)
    return key


def _plot_map(overview: Overview, axes: Axes, paper: Axes) -> list[tuple[str, str]]:
    from matplotlib.colors import ListedColormap

    grid, start, y = overview.map, overview.first - 0.5, MAP_TOP - 12
    rows, columns = grid.states.shape
    extent = start, start + columns * grid.wide, rows * grid.tall - 0.5, -0.5
    look: dict[str, Any] = {"aspect": "auto", "interpolation": "none", "vmin": 0}
    fills = ["none", theme.CLIENTS.fill, *(colour for _, colour in _STATES.values())]
    axes.imshow(grid.states, ListedColormap(fills), vmax=NONFINITE, extent=extent, **look)
    for index, (name, numbers) in enumerate(grid.largest.items()):
        shares, low, high = _shares(np.where(grid.states == SOUND, numbers, np.nan))
        own: dict[str, Any] = {"gid": f"measure-{index}"}
        axes.imshow(shares, "viridis", vmax=1, extent=extent, **own, **look)
        paper.text(8, y, f"Each client's {name}", weight="bold", size=12, va="center", **own)
        paper.text(RIGHT - 176, y, low, ha="right", va="center", color=theme.MUTED, **own)
        paper.text(RIGHT - 88, y, high, va="center", color=theme.MUTED, **own)
    if grid.largest:
        scale = RIGHT - 172, RIGHT - 92, y + 5, y - 5
        paper.imshow([np.linspace(0, 1, 40)], "viridis", extent=scale, **look)
    axes.set(ylim=(max(len(overview.rows), 1) - 0.5, -0.5), facecolor=theme.UNPLACED.wash)
    present = [state for state in _STATES if (grid.states == state).any()]
    return [(f"■ {_STATES[state][0]}", _STATES[state][1]) for state in present]


def _shares(numbers: Array) -> tuple[Array, str, str]:
    """Where each lies on the scale, from 0 to 1, and the labels of its ends."""
    finite = numbers[np.isfinite(numbers)].clip(-_LARGEST, _LARGEST)
    if not len(finite):
        return numbers, "", ""
    # Neither a few huge numbers nor an empty client's 0 may give all the others one colour.
    low, high = np.percentile(finite[finite != 0] if finite.any() else 0, [1, 99], method="nearest")
    is_log = bool(0 < low < high / 20)
    labels = "≤ " * bool(finite.min() < low), "≥ " * bool(finite.max() > high)
    scale = np.log if is_log else np.asarray
    span = scale(high) - scale(low)
    shares = (scale(numbers.clip(low, high)) - scale(low)) / span if span else 0 * numbers + 0.5
    return shares, f"{labels[0]}{_round(low)}", f"{labels[1]}{_round(high)}" + ", log" * is_log


def _round(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def _short_names(clients: Iterable[Hashable]) -> list[str]:
    """Long labels, such as paths, lose the words that all of them begin and end with."""
    names = [str(client) for client in clients]
    if len(names) < 2 or max(map(words.columns, names)) <= _NAME_COLUMNS:
        return names
    split = [re.findall(r"\w+|\W", name) for name in names]
    start = _shared(split)
    end = _shared([parts[start:][::-1] for parts in split])
    return ["…" * (start > 0) + "".join(p[start : len(p) - end]) + "…" * (end > 0) for p in split]


def _shared(lists: list[list[str]]) -> int:
    """How many items all of them begin with."""
    places = zip(*lists, strict=False)
    return len(list(itertools.takewhile(lambda items: len(set(items)) == 1, places)))


def _label_map(overview: Overview, axes: Axes) -> None:
    """The clients of the findings are named first, and then others where there is room."""
    from matplotlib.ticker import MaxNLocator

    labels = _short_names(overview.rows)
    stride = int(np.ceil(_LINE * len(labels) / (MAP_BOTTOM - MAP_TOP))) or 1
    findings = overview.findings[:MAX_FINDINGS]
    named = [overview.rows[client] for found in findings for client in marked(found)]
    shown: list[int] = []
    for row in [*named, *range(0, len(labels), stride if stride == 1 else 2 * stride)]:
        if all(abs(row - other) >= stride for other in shown):
            shown.append(row)
    for row in shown:
        look: dict[str, Any] = {"color": theme.MUTED, "ha": "right", "va": "center"}
        look |= {"color": theme.FAILED.ink, "weight": "bold"} if row in named else {}
        name = words.label(labels[row], _NAME_COLUMNS)
        axes.text(-0.012, row, name, transform=axes.get_yaxis_transform(), **look)
    axes.yaxis.set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("round", weight="normal", color=theme.MUTED, labelpad=1)
