"""Lays out DOT with the Graphviz that pygraphviz bundles, and lets none of its noise out."""

import re
import threading

from fedlab.language.support.stderr import silenced_stderr

# Graphviz keeps global state, and so does the redirection of stderr.
_LOCK = threading.Lock()
PNG_DPI = 144


def render(dot: str, format: str) -> bytes:
    with _LOCK, silenced_stderr():
        import pygraphviz  # Loads Cairo and Pango, which the text forms do not need.

        graph = pygraphviz.AGraph(string=dot)
        if format == "png":
            graph.graph_attr["dpi"] = PNG_DPI
        try:
            return graph.draw(format=format, prog=graph.graph_attr.get("layout") or "dot")
        finally:
            graph.close()


def render_svg(dot: str) -> str:
    """A bare `<svg>` element, which serves both as a file and inside a page."""
    svg = render(dot, "svg").decode()
    # Graphviz's titles are our internal names, which a browser would show as tooltips.
    return re.sub(r"<title>.*?</title>\n?|<!--.*?-->\n?", "", svg[svg.index("<svg") :], flags=re.S)


def width_of(svg: str) -> int:
    """In points."""
    found = re.search(r'width="(\d+)', svg)
    assert found
    return int(found[1])
