"""The picture of a `ClientData`: a bar for each client, as long as its rows and split by label."""

import functools
import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fedlab.language.errors import count_of
from fedlab.views import theme, words
from fedlab.views.graphics.chart import Chart, fits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH, _PITCH = 560, 22  # In points.
_MOST_CLIENTS = 16
# After Paul Tol's muted scheme. Neighbours differ in lightness, for colour-blind readers.
_DARK = ("#332288", "#117733", "#882255", "#aa4499")
_FILLS = (
    *(_DARK[0], "#88ccee", _DARK[1], "#ddcc77", _DARK[2]),
    *("#44aa99", "#ee7733", _DARK[3], "#999933", "#e599a5"),
)

_Part = tuple[str, str, int]  # A label, its colour, and a number of rows.


def some_columns(described: Iterable[str]) -> str:
    return words.some((words.clip(text, 40, tail=13) for text in described), 6)


def chart(sizes: dict[str, int], columns: str, counts: pd.DataFrame | None) -> Chart:
    shown = _representatives(sizes)
    if counts is None:
        column, parts = "", {client: [("", theme.CLIENTS.line, sizes[client])] for client in shown}
    else:
        column, parts = f"{words.clip(str(counts.columns.name), 24)}:", _mixes(counts, shown)
    least, most = min(sizes.values()), max(sizes.values())
    median = f"{statistics.median(sizes.values()):,.1f}".removesuffix(".0")
    spread = f"A client has {least:,} to {most:,} rows; the median is {median}."
    if least == most:
        spread = f"Each client has {count_of(most, 'row')}."
    if len(shown) < len(sizes):
        order = "" if least == most else ", evenly spaced from the largest to the smallest"
        spread += f" These are {len(shown)} of the {len(sizes):,}{order}."
    names = [words.label(client, 28) for client in shown]
    lines = [
        f"{name:<{max(map(len, names))}}  {sizes[client]:>7,}  "
        + ", ".join(f"{label} ×{rows:,}" for label, _, rows in parts[client] if label and rows)
        for client, name in zip(shown, names, strict=True)
    ]
    return Chart(
        title=f"{count_of(len(sizes), 'client')}, {count_of(sum(sizes.values()), 'row')}",
        subtitle=columns,
        lines=lines,
        notes=[spread],
        size=(_WIDTH, _PITCH * len(shown)),
        plot=functools.partial(_plot, column, names, list(parts.values())),
    )


def _representatives(sizes: dict[str, int]) -> list[str]:
    if len(sizes) <= _MOST_CLIENTS:
        return list(sizes)
    ranked = sorted(sizes, key=lambda client: -sizes[client])
    return [ranked[round(at)] for at in np.linspace(0, len(ranked) - 1, _MOST_CLIENTS)]


def _mixes(counts: pd.DataFrame, shown: list[str]) -> dict[str, list[_Part]]:
    """The commonest labels have a colour each, and the rest share grey."""
    table = counts.to_numpy()
    common = np.sort(np.argsort(-table.sum(axis=0), kind="stable")[: len(_FILLS)])
    others = table.shape[1] - len(common)
    mixes = {}
    for client, row in zip(shown, counts.loc[shown].to_numpy(), strict=True):
        mixes[client] = [
            (words.label(counts.columns[at]), fill, int(row[at]))
            for at, fill in zip(common, _FILLS, strict=False)
        ]
        if others:
            rest = int(row.sum() - row[common].sum())
            mixes[client].append((count_of(others, "other label"), theme.GRID, rest))
    return mixes


def _plot(column: str, names: list[str], parts: list[list[_Part]], axes: "Axes") -> None:
    from matplotlib.patches import Patch

    totals = [sum(rows for *_, rows in own) for own in parts]
    most = max(*totals, 1)
    for y, (own, total) in enumerate(zip(parts, totals, strict=True)):
        left = 0
        for label, fill, rows in (part for part in own if part[2]):
            axes.broken_barh([(left, rows)], (y - 0.4, 0.8), facecolor=fill)
            if fits(label, rows / most * _WIDTH):  # So that colour is not the only clue.
                ink = theme.PAPER if fill in _DARK else theme.INK
                axes.text(left + rows / 2, y, label, color=ink, ha="center", va="center")
            left += rows
        axes.text(total + most / 90, y, f"{total:,}", color=theme.MUTED, size=12, va="center")
    axes.set_yticks(range(len(names)), names, color=theme.INK, size=12)
    axes.set(xticks=[], xlim=(0, most), ylim=(len(names) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)
    if column:
        keys = [Patch(facecolor=fill) for _, fill, _ in parts[0]]
        labels = [label for label, *_ in parts[0]]
        widths = [6 * words.columns(label) + 32 for label in labels]
        abreast = len(labels) if sum(widths) < _WIDTH else _WIDTH // max(widths)
        place = {"bbox_to_anchor": (0, 1), "borderaxespad": 0}
        style = {"alignment": "left", "handlelength": 1, "columnspacing": 1, **place}
        axes.legend(keys, labels, loc="lower left", title=column, ncols=abreast, **style)
