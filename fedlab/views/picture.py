"""`Picture`, the object that every view hands to users."""

import base64
import functools
import os
from pathlib import Path

from fedlab.views import pages, render, words
from fedlab.views.drawing import Drawing

_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".txt")


class Picture:
    """A graph that shows itself in a notebook, and prints as text in a terminal."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing

    @functools.cached_property
    def dot(self) -> str:
        """The source, in Graphviz's language."""
        return self._drawing.dot()

    @functools.cached_property
    def svg(self) -> str:
        """The picture as SVG text. Opened in a browser, it has tooltips."""
        return render.render_svg(self.dot)

    @property
    def text(self) -> str:
        """The same facts, for a terminal."""
        return self._drawing.text()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.svg`, `.png`, `.pdf`, `.dot` or `.txt` file, as the suffix says."""
        file = Path(path).expanduser()
        match file.suffix.lower():
            case ".svg":
                content = self.svg.encode()
            case ".dot":
                content = self.dot.encode()
            case ".txt":
                content = f"{self.text}\n".encode()
            case ".png" | ".pdf" as suffix:
                content = render.render(self.dot, suffix[1:])
            case _:
                raise ValueError(
                    f"Cannot save a picture as {file.name!r}. "
                    f"End the name in one of {', '.join(_SUFFIXES)}."
                )
        file.write_bytes(content)

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return str(image_html(self.svg, self._drawing))

    def _untitled_html(self, legend: bool = True) -> str:
        """For a page that gives it a heading of its own."""
        svg = render.render_svg(self._drawing.dot(titled=False, legend=legend))
        return image_html(svg, self._drawing, 1.05)


def image_html(svg: str, drawing: Drawing, pixels_per_point: float = 1.15) -> str:
    """An `<img>`, since an untrusted notebook drops SVG in any other form."""
    lines = (" ".join(line.split()) for line in drawing.text().splitlines())
    return pages.fill(
        "image.html",
        data=base64.b64encode(svg.encode()).decode(),
        alt=words.clip("; ".join(filter(None, lines)), 600),
        width=round(render.width_of(svg) * pixels_per_point),
    )
