"""Graphviz's table labels. This is the only way by which users' text enters DOT."""

import dataclasses
import html
from collections.abc import Iterable

from fedlab.views import theme, words

MAX_TOOLTIP = 4_000


@dataclasses.dataclass(frozen=True)
class Text:
    text: str
    size: float = 12
    ink: str = theme.INK
    bold: bool = False
    mono: bool = False


@dataclasses.dataclass(frozen=True)
class Row:
    """A line of a box. With a `key`, the explorer can light it up."""

    left: Text
    right: Text | None = None
    fill: str | None = None
    key: str = ""
    tooltip: str = ""
    align: str = "LEFT"
    padding: int = 1

    def __str__(self) -> str:
        return f"{self.left.text} {self.right.text}" if self.right else self.left.text


def note(text: str, ink: str = theme.MUTED) -> Text:
    return Text(text, 11, ink)


def code(text: str, ink: str = theme.INK) -> Text:
    return Text(text, 11, ink, mono=True)


def _escape(text: str) -> str:
    # Graphviz expands \N, \G and the like even in table labels, and refuses a lone bracket.
    escaped = html.escape(words.printable(text)).replace("\\", "\\\\")
    return escaped.replace("]", "&#93;")


def _tooltip(text: str) -> str:
    lines = text[:MAX_TOOLTIP].split("\n") + ["…"] * (len(text) > MAX_TOOLTIP)
    return "&#10;".join(map(_escape, lines))


def font(text: Text) -> str:
    content = _escape(text.text) or " "
    face = theme.MONO if text.mono else theme.SANS
    content = f"<B>{content}</B>" if text.bold else content
    return f'<FONT FACE="{face}" POINT-SIZE="{text.size}" COLOR="{text.ink}">{content}</FONT>'


def _row(row: Row) -> str:
    cells = f'<TD ALIGN="{row.align}">{font(row.left)}</TD>'
    if row.left.bold and row.align == "LEFT":  # Browsers draw bold wider than Graphviz measures it.
        cells += f'<TD WIDTH="{words.columns(row.left.text) // 3 + 1}"></TD>'
    if row.right:
        cells += f'<TD WIDTH="8"></TD><TD ALIGN="RIGHT">{font(row.right)}</TD>'
    attributes = f' BGCOLOR="{row.fill}"' if row.fill else ""
    if row.key:
        attributes += f' ID="{row.key}"'
    if row.key or row.tooltip:  # Only a cell with a tooltip keeps its id in SVG.
        attributes += f' TOOLTIP="{_tooltip(row.tooltip or row.left.text)}"'
    inner = (
        f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="{row.padding}"><TR>{cells}</TR></TABLE>'
    )
    return f"<TR><TD{attributes}>{inner}</TD></TR>"


def table(rows: Iterable[Row], spacing: int = 0, width: float = 0, extra: str = "") -> str:
    """A label of rows, at least `width` points wide, and then the ready-made rows in `extra`."""
    return (
        f'<<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="0" WIDTH="{width:.0f}">'
        f"{''.join(map(_row, rows))}{extra}</TABLE>>"
    )


def legend(tones: Iterable[theme.Tone], explanation: str) -> str:
    """A row for `table`: a swatch for each tone, and what the shapes mean."""
    cells = "".join(
        f'<TD BORDER="1" COLOR="{tone.line}" BGCOLOR="{tone.fill}">'
        f"{font(note(f' {_swatch_name(tone)} ', tone.ink))}</TD>"
        for tone in tones
    )
    cells += f"<TD>{font(note(explanation))}</TD>"
    inner = f'<TABLE BORDER="0" CELLSPACING="3" CELLPADDING="2"><TR>{cells}</TR></TABLE>'
    return f'<TR><TD ALIGN="LEFT">{inner}</TD></TR><TR><TD HEIGHT="8"></TD></TR>'


def _swatch_name(tone: theme.Tone) -> str:
    return f"{theme.CROSS} {tone.name}" if tone is theme.FAILED else tone.name
