"""What a view makes: a graph, the same in lines of text, and the words that go with both."""

import abc
import dataclasses
import textwrap
from collections.abc import Sequence
from typing import Any

import graphviz

from fedlab.records.model import Run
from fedlab.views import theme, words
from fedlab.views.graphics import labels, render
from fedlab.views.graphics.labels import Row, Text

HEADING_COLUMNS = 110


def new_graph(**attributes: str) -> graphviz.Digraph:
    return graphviz.Digraph(
        "fedlab",
        graph_attr={"bgcolor": theme.PAPER, "pad": "0.18", "fontname": theme.SANS, **attributes},
        node_attr={"fontname": theme.SANS, "shape": "box", "width": "0", "height": "0"},
        edge_attr={"color": theme.MUTED, "arrowsize": "0.7", "penwidth": "1.2"},
    )


def card(tone: theme.Tone, fill: str | None = None, failed: bool = False) -> dict[str, str]:
    """The attributes of a rounded box."""
    return {
        "style": "rounded,filled",
        "color": theme.FAILED.line if failed else tone.line,
        "fillcolor": fill or tone.fill,
        "penwidth": "2.5" if failed else "1.3",
        "margin": "0.09,0.06",
    }


@dataclasses.dataclass(kw_only=True)
class Content(abc.ABC):
    """What a `Picture` shows: a graph or a chart."""

    title: str
    subtitle: str
    error: str | None = None
    lines: list[str] = dataclasses.field(default_factory=list)
    """The picture itself, for a terminal."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """What was folded, dropped or left out."""

    @abc.abstractmethod
    def svg(self) -> str:
        """A bare `<svg>` element."""

    @abc.abstractmethod
    def render(self, format: str) -> bytes:
        """A PNG or a PDF."""

    @property
    def error_line(self) -> str:
        return f"{theme.CROSS} {words.gist(self.error, 200)}" if self.error else ""

    def text(self) -> str:
        lines = [self.title, self.subtitle, *filter(None, [self.error_line]), "", *self.lines]
        lines += ["", *self.notes] if self.notes else []
        return "\n".join(words.printable(line).rstrip() for line in lines)


@dataclasses.dataclass(kw_only=True)
class Drawing(Content):
    """A graph, which Graphviz draws."""

    explanation: str
    """What the shapes mean, for the legend."""
    graph: graphviz.Digraph
    tones: tuple[theme.Tone, ...] = theme.PLACEMENTS
    keys: dict[Any, list[str]] = dataclasses.field(default_factory=dict)
    """By the id of a step, or in the tree of an executor: the ids of the parts that show it."""
    columns: dict[str, Sequence[int]] = dataclasses.field(default_factory=dict)
    """By the id of a part that lies in a column of clients: their positions."""

    @classmethod
    def of_run(cls, view: str, run: Run, explanation: str, graph: graphviz.Digraph) -> "Drawing":
        # An executor may fail in a call that is then retried.
        failed = run.error or any(executor.failed for executor in run.executors.values())
        failure = dataclasses.replace(theme.FAILED, name=words.ending(run.error))
        return cls(
            title=f"{view} {words.call_name(run)}",
            subtitle=words.call_facts(run),
            error=words.call_error(run),
            explanation=explanation,
            graph=graph,
            tones=(*theme.PLACEMENTS, failure) if failed else theme.PLACEMENTS,
        )

    def say(self, message: str) -> None:
        """Puts a sentence where there is nothing to draw."""
        rows = [Row(Text(line, 13)) for line in _wrap(message)]
        self.graph.node("empty", labels.table(rows), shape="plain")
        self.lines.append(message)

    def svg(self) -> str:
        return render.render_svg(self.dot())

    def render(self, format: str) -> bytes:
        return render.render(self.dot(), format)

    def dot(self, titled: bool = True, legend: bool = True) -> str:
        """A page that gives the title and the error, or the legend, can leave them out here."""
        rows = self._title() if titled else []
        rows += [Row(labels.note(line)) for note in self.notes for line in _wrap(note)]
        extra = labels.legend(self.tones, self.explanation) if legend and self.tones else ""
        graph = self.graph.copy()
        if rows or extra:
            graph.attr(label=labels.table(rows, extra=extra), labelloc="t", labeljust="l")
        return graph.source

    def _title(self) -> list[Row]:
        rows = [Row(Text(self.title, 17, bold=True)), Row(Text(self.subtitle, 12, theme.MUTED))]
        return rows + [Row(Text(line, 12, theme.FAILED.ink)) for line in _wrap(self.error_line)]


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, HEADING_COLUMNS)
