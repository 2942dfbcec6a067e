"""`Picture`, the object that every view hands to users."""

import base64
import functools
import os
from pathlib import Path

from fedlab.language.support import console
from fedlab.records import atomic
from fedlab.views import pages, words
from fedlab.views.graphics import render
from fedlab.views.graphics.drawing import Content, Drawing

_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".txt")


class Picture:
    """A graph or a chart. A notebook shows it as an image, and a terminal prints it as text.

    Get one from a method of `Trace`, such as `placements`, or from `Computation.dataflow`.

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace() as trace:
        ...     _ = add({"ann": 1.0, "bo": 2.0})
        >>> picture = trace.placements()
        >>> "federated_sum" in picture.text, "<svg" in picture.svg
        (True, True)
    """

    def __init__(self, drawing: Content) -> None:
        self._drawing = drawing

    @functools.cached_property
    def dot(self) -> str:
        """The Graphviz source. Only a graph has it; a chart raises an `AttributeError`."""
        if not isinstance(self._drawing, Drawing):
            raise AttributeError("This picture is a chart, and only a graph has .dot. Use .svg.")
        return self._drawing.dot()

    @functools.cached_property
    def svg(self) -> str:
        """The picture as SVG text. Opened in a browser, it has tooltips."""
        return self._drawing.svg()

    @property
    def text(self) -> str:
        """The picture as plain text, for a terminal."""
        return self._drawing.text()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture to a file.

        Args:
            path: The file. Its suffix sets the format: `.svg`, `.png`, `.pdf`, `.txt`, or for a
                graph `.dot`.

        Raises:
            ValueError: If the suffix is none of these.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.placements().save("round.png")
        """
        file = Path(path).expanduser()
        is_graph = isinstance(self._drawing, Drawing)
        match file.suffix.lower():
            case ".svg":
                content = self.svg.encode()
            case ".dot" if is_graph:
                content = self.dot.encode()
            case ".txt":
                content = f"{self.text}\n".encode()
            case ".png" | ".pdf" as suffix:
                content = self._drawing.render(suffix[1:])
            case _:
                suffixes = [suffix for suffix in _SUFFIXES if is_graph or suffix != ".dot"]
                raise ValueError(
                    f"Cannot save this picture as {file.name!r}. "
                    f"The name must end in one of {', '.join(suffixes)}."
                )
        with atomic.replacing(file) as stream:
            stream.write(content)

    def __repr__(self) -> str:
        return console.fit(self.text)

    def _repr_html_(self) -> str:
        return str(image_html(self.svg, self._drawing))

    def _untitled(self, legend: bool = True) -> tuple[str, float]:
        """Its HTML and its width, for a page that gives it a heading of its own."""
        assert isinstance(self._drawing, Drawing)
        svg = render.render_svg(self._drawing.dot(titled=False, legend=legend))
        return image_html(svg, self._drawing, 1.05), render.width_of(svg)


def image_html(svg: str, drawing: Content, pixels_per_point: float = 1.15) -> str:
    """An `<img>`, since an untrusted notebook drops SVG in any other form."""
    lines = (" ".join(line.split()) for line in drawing.text().splitlines())
    return pages.fill(
        "image.html",
        data=base64.b64encode(svg.encode()).decode(),
        alt=words.clip("; ".join(filter(None, lines)), 600),
        width=round(render.width_of(svg) * pixels_per_point),
    )
