"""A chart as SVG, and as drawing orders from which Graphviz makes a PNG or a PDF."""

import html
import itertools
import math

import graphviz

from fedlab.views import theme, words
from fedlab.views.graphics import labels
from fedlab.views.graphics.chart import Caption, Chart, Outline, width_of

_ANCHORS = {-1: "start", 0: "middle", 1: "end"}
_ALIGNS = {-1: "LEFT", 0: "CENTER", 1: "RIGHT"}


def svg_of(chart: Chart) -> str:
    width, height = chart.width, chart.height
    parts = [
        f'<svg width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}" '
        f'xmlns="http://www.w3.org/2000/svg" font-family="{theme.SANS}">',
        f'<path d="M0,0H{width}V{height}H0z" fill="{theme.PAPER}"/>',
    ]
    # Outlines in a row that look alike are one path, which keeps a heat map small.
    for look, shapes in itertools.groupby(chart.shapes, _look):
        if look is None:
            parts += [_text(shape) for shape in shapes if isinstance(shape, Caption)]
        else:
            parts.append(_path([shape for shape in shapes if isinstance(shape, Outline)]))
    return "\n".join([*parts, "</svg>\n"])


def _look(shape: Outline | Caption) -> tuple[object, ...] | None:
    if isinstance(shape, Caption):
        return None
    return shape.fill, shape.line, shape.weight, shape.tooltip


def _number(value: float) -> str:
    return f"{round(value, 1):g}"


def _text(caption: Caption) -> str:
    weight = ' font-weight="bold"' if caption.bold else ""
    return (
        f'<text x="{_number(caption.x)}" y="{_number(caption.y)}" font-size="{caption.size}" '
        f'fill="{caption.ink}" text-anchor="{_ANCHORS[caption.align]}"{weight}>'
        f"{html.escape(caption.text)}</text>"
    )


def _path(outlines: list[Outline]) -> str:
    first = outlines[0]
    course = "".join(
        "M"
        + " ".join(f"{_number(x)},{_number(y)}" for x, y in outline.points)
        + "z" * bool(first.fill)
        for outline in outlines
    )
    # Without a line to cover them, smoothed edges would show as seams between cells.
    edge = 'shape-rendering="crispEdges"'
    edge = f'stroke="{first.line}" stroke-width="{first.weight}"' if first.line else edge
    tooltip = html.escape("\n".join(map(words.printable, first.tooltip.split("\n"))))
    end = f"><title>{tooltip}</title></path>" if tooltip else "/>"
    return f'<path d="{course}" fill="{first.fill or "none"}" {edge}{end}'


def dot_of(chart: Chart) -> str:
    """A graph with the outlines as its background, and a node in place for each caption."""
    width, height = chart.width, chart.height
    outlines = (_orders(shape, height) for shape in chart.shapes if isinstance(shape, Outline))
    graph = graphviz.Digraph(node_attr={"shape": "plain"})
    graph.attr(layout="nop", notranslate="true", pad="0", bgcolor=theme.PAPER)
    graph.attr(_background=" \\\n".join(outlines))  # DOT's lexer refuses a long unbroken text.
    size = {"width": str(width / 72), "height": str(height / 72), "fixedsize": "true"}
    graph.node("sheet", "", shape="box", style="invis", pos=f"{width / 2},{height / 2}", **size)
    for index, shape in enumerate(chart.shapes):
        if isinstance(shape, Caption):
            _place(graph, str(index), shape, height)
    return graph.source


def _place(graph: graphviz.Digraph, name: str, caption: Caption, height: int) -> None:
    # Graphviz centres a node, so the text goes at one side of a cell of known width.
    room = math.ceil(width_of(caption.text, caption.size, caption.bold))
    text = labels.font(labels.Text(caption.text, caption.size, caption.ink, caption.bold))
    cell = f'<TD WIDTH="{room}" ALIGN="{_ALIGNS[caption.align]}">{text}</TD>'
    label = f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0"><TR>{cell}</TR></TABLE>>'
    x, y = caption.x - caption.align * room / 2, height - caption.y + caption.size * 0.35
    graph.node(name, label, pos=f"{x:.1f},{y:.1f}")


def _counted(text: str) -> str:
    return f"{len(text)} -{text}"


def _orders(outline: Outline, height: int) -> str:
    """In Graphviz's xdot language."""
    points = " ".join(f"{x:.1f} {height - y:.1f}" for x, y in outline.points)
    style, ink = _counted(f"setlinewidth({outline.weight})"), _counted(outline.line or "#00000000")
    verb = f"C {_counted(outline.fill)} P" if outline.fill else "L"
    return f"S {style} c {ink} {verb} {len(outline.points)} {points}"
