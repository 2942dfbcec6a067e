"""A picture with axes. Lengths are in points.

Matplotlib draws it. That takes half a second to import, so it is imported only to draw.
"""

from __future__ import annotations

import contextlib
import dataclasses
import html
import io
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from fedlab.views import theme, words
from fedlab.views.graphics import render
from fedlab.views.graphics.drawing import Content

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

_FONTS = ["sans-serif", "DejaVu Sans"]  # The second comes with Matplotlib, and has the ✗.
_STYLE = {
    "font.family": _FONTS,
    "font.sans-serif": [*theme.SANS.split(",")[:-1], "DejaVu Sans"],
    "font.size": 11,
    "text.color": theme.INK,
    "text.parse_math": False,  # A user's $ is a dollar sign.
    "axes.edgecolor": theme.MUTED,
    "axes.labelweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": theme.MUTED,
    "ytick.color": theme.MUTED,
    "legend.frameon": False,
    "legend.labelcolor": theme.MUTED,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.2,
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "fedlab",  # Ids are the same each time.
    "pdf.fonttype": 42,
}
_UNDATED = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
_TOOLTIP = "tooltip-"
# Matplotlib reads its settings from one global table, which holds ours only during a drawing.
_LOCK = threading.Lock()


@dataclasses.dataclass(kw_only=True)
class Chart(Content):
    size: tuple[float, float]
    """The width and the height of the axes."""
    plot: Callable[[Axes], None]

    def svg(self) -> str:
        return _element(self.render("svg"))

    def render(self, format: str) -> bytes:
        with _styled():
            with _any_letters():
                figure = self._figure()
                if format == "svg":
                    return _saved(figure, format)
            _add_fonts(figure)
            return _saved(figure, format)

    def _figure(self) -> Figure:
        width, height = self.size
        figure = _plotted(self.size, self.plot)
        box = figure.get_tightbbox().transformed(figure.dpi_scale_trans)

        def write(y: float, text: str, size: float, ink: str, **style: Any) -> Text:
            lines = textwrap.wrap(words.printable(text), int(max(box.width, 560) / size * 2))
            place = box.x0 / width, y / height
            return figure.text(
                *place, "\n".join(lines), size=size, color=ink, linespacing=1.3, **style
            )

        y = box.y1 + 6
        for text, ink in ((self.error_line, theme.FAILED.ink), (self.subtitle, theme.MUTED)):
            if text:
                y = write(y, text, 12, ink, va="bottom").get_window_extent().y1 + 4
        write(y, self.title, 17, theme.INK, va="bottom", weight="bold")
        y = box.y0 - 8
        for note in self.notes:
            ink = theme.FAILED.ink if note.startswith(theme.CROSS) else theme.MUTED
            y = write(y, note, 11, ink, va="top").get_window_extent().y0 - 3
        return figure


def bare_svg(size: tuple[float, float], plot: Callable[[Axes], None]) -> str:
    """A chart with no title or notes, for a page. Its `viewBox` is the axes, without the labels."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    stream = io.BytesIO()
    with _styled(), _any_letters():
        figure = _plotted(size, plot)
        figure.set_frameon(False)
        FigureCanvasSVG(figure).print_svg(stream, metadata=_UNDATED["svg"])
    return _element(stream.getvalue())


def fits(text: str, room: float) -> bool:
    """Whether `text` is likely to be narrower than `room`."""
    return 6 * words.columns(text) + 4 <= room


def set_tooltip(artist: Artist, *lines: str) -> None:
    """Matplotlib writes no tooltips, so the text travels in an id, for `_element` to unpack."""
    artist.set_gid(_TOOLTIP + "\n".join(filter(None, lines)).encode().hex())


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    import matplotlib.style

    with _LOCK, matplotlib.style.context(["default", _STYLE]):
        yield


@contextlib.contextmanager
def _any_letters() -> Iterator[None]:
    """A browser draws an SVG with its own fonts."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def _plotted(size: tuple[float, float], plot: Callable[[Axes], None]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure((size[0] / 72, size[1] / 72), dpi=72)
    plot(figure.add_axes((0, 0, 1, 1)))
    return figure


def _element(file: bytes) -> str:
    svg = file.decode()
    return re.sub(
        rf'<g id="{_TOOLTIP}(\w*)">',
        lambda found: f"<g><title>{html.escape(bytes.fromhex(found[1]).decode())}</title>",
        svg[svg.index("<svg") :],
    )


def _saved(figure: Figure, format: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=format, dpi=render.PNG_DPI, metadata=_UNDATED.get(format))
    return stream.getvalue()


def _add_fonts(figure: Figure) -> None:
    """Matplotlib does not look for an installed font that has a letter, such as a Chinese one."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    texts = figure.findobj(Text)
    missing = {ord(char) for text in texts for char in text.get_text() if not char.isascii()}
    families = list(_FONTS)
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name not in _FONTS):
        # "Last Resort" has a placeholder for every letter.
        if missing and font.style == "normal" and not font.name.startswith("Last Resort"):
            with contextlib.suppress(OSError, RuntimeError):  # A font may be gone or damaged.
                if found := missing & font_manager.get_font(font.fname).get_charmap().keys():
                    missing -= found
                    families.append(font.name)
    for text in texts:
        text.set_fontfamily(families)
