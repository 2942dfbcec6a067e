"""A picture that a view lays out itself, from polygons, lines and text. Lengths are in points."""

import dataclasses
import math
from collections.abc import Sequence

from fedlab.records.model import Run
from fedlab.views import theme, words

MARGIN = 16
Point = tuple[float, float]

_NARROW, _WIDE = frozenset(" !'(),./:;I[\\]fijlrt|·-"), frozenset("%@MWmw…—→←")


@dataclasses.dataclass(frozen=True, slots=True)
class Outline:
    """A polygon, or with no `fill` an open line."""

    points: Sequence[Point]
    fill: str | None = None
    line: str | None = None
    weight: float = 1
    tooltip: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class Caption:
    """`y` is the baseline. `align` is -1 if the text starts at `x`, 1 if it ends there, else 0."""

    x: float
    y: float
    text: str
    size: float
    ink: str
    align: int
    bold: bool


def width_of(text: str, size: float, bold: bool = False) -> float:
    """An estimate for Helvetica that errs on the wide side."""
    return size * (1.08 if bold else 1) * sum(map(_ems, text))


def _ems(char: str) -> float:
    if char in _NARROW:
        return 0.32
    if char in _WIDE or words.columns(char) > 1:
        return 1.0
    return 0.72 if char.isupper() or not char.isascii() else 0.57


def fit(text: str, room: float, size: float, bold: bool = False, tail: int = 0) -> str:
    """As much of `text` as is at most `room` wide."""
    most = max(1, int(room / size / 0.3))
    text = words.clip(text, most, tail)
    shown, most = text, words.columns(text)
    while most > 1 and width_of(shown, size, bold) > room:
        most -= 1
        shown = words.clip(text, most, tail)
    return shown


def wrap(text: str, room: float, size: float) -> list[str]:
    lines: list[str] = []
    for word in words.printable(text).split():
        if lines and width_of(f"{lines[-1]} {word}", size) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(fit(word, room, size))
    return lines


class Chart:
    """Drawn from the top down: `y` is how far it has got. `lines` says the same for a terminal."""

    def __init__(self, width: int, title: str, subtitle: str, error: str | None = None) -> None:
        self.width, self.y = width, float(MARGIN - 4)
        self.shapes: list[Outline | Caption] = []
        self.lines = [title, subtitle]
        self.paragraph(title, 17, theme.INK, bold=True)
        self.paragraph(subtitle, 12)
        if error:
            self.lines.append(f"{theme.CROSS} {words.gist(error, 200)}")
            self.paragraph(self.lines[-1], 12, theme.FAILED.ink)
        self.lines.append("")
        self.y += 10

    @classmethod
    def of_run(cls, width: int, view: str, run: Run) -> "Chart":
        title = f"{view} {words.call_name(run)}"
        return cls(width, title, words.call_facts(run), words.call_error(run))

    @property
    def height(self) -> int:
        return math.ceil(self.y) + MARGIN

    def text(self) -> str:
        return "\n".join(words.printable(line).rstrip() for line in self.lines)

    def paragraph(self, text: str, size: float, ink: str = theme.MUTED, bold: bool = False) -> None:
        for line in wrap(text, (self.width - 2 * MARGIN) / (1.08 if bold else 1), size):
            self.write(MARGIN, self.y + size * 0.7, line, size, ink, bold=bold)
            self.y += size * 1.35

    def note(self, text: str, size: float = 11, ink: str = theme.MUTED) -> None:
        """A sentence in both forms."""
        self.paragraph(text, size, ink)
        self.lines.append(text)

    def write(
        self,
        x: float,
        middle: float,
        text: str,
        size: float = 12,
        ink: str = theme.INK,
        align: int = -1,
        bold: bool = False,
    ) -> None:
        if text:
            baseline = middle + size * 0.35
            self.shapes.append(Caption(x, baseline, words.printable(text), size, ink, align, bold))

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str,
        line: str | None = None,
        tooltip: str = "",
    ) -> None:
        corners = (x, y), (x + width, y), (x + width, y + height), (x, y + height)
        self.shapes.append(Outline(corners, fill, line, 1, tooltip))

    def rule(self, start: Point, end: Point, line: str = theme.MUTED, weight: float = 1) -> None:
        self.shapes.append(Outline((start, end), None, line, weight))

    def polygon(self, centre: Point, radius: float, sides: int, fill: str, line: str) -> None:
        """A regular one, with a corner at the top. With many sides it is a circle."""
        angles = (2 * math.pi * at / sides for at in range(sides))
        x, y = centre
        corners = [(x + radius * math.sin(a), y - radius * math.cos(a)) for a in angles]
        self.shapes.append(Outline(corners, fill, line, 1.4))

    def arrowhead(self, tip: Point, back: float, fill: str) -> None:
        """Level, with its base `back` to the right of its tip."""
        x, y = tip
        self.shapes.append(Outline([tip, (x + back, y - 4.5), (x + back, y + 4.5)], fill, fill))

    def cross(self, centre: Point, radius: float = 7) -> None:
        """The mark of a failure, drawn, since not every font has it."""
        (x, y), arm = centre, radius * 0.45
        self.polygon(centre, radius, 20, theme.PAPER, theme.FAILED.line)
        for slope in (1, -1):
            ends = (x - arm, y - slope * arm), (x + arm, y + slope * arm)
            self.rule(*ends, theme.FAILED.line, 2)


def round_numbers(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten between two numbers, for an axis."""
    rough = high / most - low / most
    if not rough > max(abs(low), abs(high), 1e-280) * 1e-12:
        return [low]
    power = 10.0 ** math.floor(math.log10(rough))
    stride = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [at * stride for at in range(math.ceil(low / stride), math.floor(high / stride) + 1)]
