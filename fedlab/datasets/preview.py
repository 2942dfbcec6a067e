"""The picture of a `ClientData`: a bar for each client, as long as its rows and split by label."""

import statistics
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fedlab.language.errors import count_of
from fedlab.views import theme, words
from fedlab.views.graphics.chart import MARGIN, Chart, fit, width_of

_WIDTH, _PITCH, _TYPE = 720, 22, 14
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
    title = f"{count_of(len(sizes), 'client')}, {count_of(sum(sizes.values()), 'row')}"
    drawn = Chart(_WIDTH, title, columns)
    shown = _representatives(sizes)
    if counts is None:
        parts = {client: [("", theme.CLIENTS.line, sizes[client])] for client in shown}
    else:
        parts = _mixes(counts, shown)
        _legend(drawn, str(counts.columns.name), parts[shown[0]])
    _bars(drawn, parts)
    drawn.y += 8
    least, most = min(sizes.values()), max(sizes.values())
    median = f"{statistics.median(sizes.values()):,.1f}".removesuffix(".0")
    spread = f"A client has {least:,} to {most:,} rows; the median is {median}."
    if least == most:
        spread = f"Each client has {count_of(most, 'row')}."
    if len(shown) < len(sizes):
        order = "" if least == most else ", evenly spaced from the largest to the smallest"
        spread += f" These are {len(shown)} of the {len(sizes):,}{order}."
    drawn.note(spread, 13)
    return drawn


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


def _legend(drawn: Chart, column: str, parts: list[_Part]) -> None:
    heading = f"{words.clip(column, 24)}:"
    drawn.write(MARGIN, drawn.y + 7, heading, _TYPE, bold=True)
    x = left = MARGIN + width_of(heading, _TYPE, bold=True) + 12
    for name, fill, _ in parts:
        room = 19 + width_of(name, _TYPE)
        if x + room > _WIDTH - MARGIN:
            x, drawn.y = left, drawn.y + _PITCH
        drawn.box(x, drawn.y, 14, 14, fill)
        drawn.write(x + 19, drawn.y + 7, name, _TYPE)
        x += room + 16
    drawn.y += _PITCH + 6


def _bars(drawn: Chart, parts: dict[str, list[_Part]]) -> None:
    names = {client: fit(client, 170, _TYPE, tail=4) for client in parts}
    totals = {client: sum(rows for *_, rows in own) for client, own in parts.items()}
    most = max(*totals.values(), 1)
    left = MARGIN + max(width_of(name, _TYPE) for name in names.values()) + 8
    scale = (_WIDTH - MARGIN - left - width_of(f"{most:,}", _TYPE) - 8) / most
    indent = max(map(len, names.values()))
    for client, own in parts.items():
        x, middle = left, drawn.y + _PITCH / 2
        drawn.write(left - 8, middle, names[client], _TYPE, align=1)
        present = [part for part in own if part[2]]
        for name, fill, rows in present:
            width = rows * scale
            drawn.box(x, drawn.y + 2, width, _PITCH - 4, fill)
            if width_of(name, 12) + 4 <= width:  # So that colour is not the only clue.
                ink = theme.PAPER if fill in _DARK else theme.INK
                drawn.write(x + width / 2, middle, name, 12, ink, align=0)
            x += width
        drawn.write(x + 6, middle, f"{totals[client]:,}", _TYPE, theme.MUTED)
        drawn.y += _PITCH
        mix = ", ".join(f"{name} ×{rows:,}" for name, _, rows in present if name)
        drawn.lines.append(f"{names[client]:<{indent}}  {totals[client]:>7,}  {mix}")
