"""Draws at chosen coordinates, in points from the top left, where a graph layout would not do."""

import itertools
from collections.abc import Sequence

from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import new_graph
from fedlab.views.graphics.labels import Row

_POINTS_PER_INCH = 72


class FixedLayout:
    """Later shapes lie on top of earlier ones, and arrows on top of all."""

    def __init__(self) -> None:
        self.graph = new_graph(
            layout="neato", inputscale=str(_POINTS_PER_INCH), outputorder="nodesfirst"
        )
        self._names = (f"n{number}" for number in itertools.count())

    def box(
        self,
        left: float,
        top: float,
        width: float,
        height: float,
        rows: Sequence[Row] = (),
        **style: str,
    ) -> str:
        name = next(self._names)
        # A label is centred in its box, and its rows start at the left of any width it is given.
        centred = all(row.align == "CENTER" for row in rows)
        self.graph.node(
            name,
            labels.table(rows, width=0 if centred else width - 8) if rows else "",
            **{"penwidth": "0", **style, "margin": "0"},
            pos=f"{left + width / 2:g},{-top - height / 2:g}!",
            width=f"{width / _POINTS_PER_INCH:.3f}",
            height=f"{height / _POINTS_PER_INCH:.3f}",
            fixedsize="true",
        )
        return name

    def arrow(self, start: tuple[float, float], end: tuple[float, float], **style: str) -> None:
        tail, head = (self.box(x, y, 0, 0, shape="point", style="invis") for x, y in (start, end))
        self.graph.edge(tail, head, **style)
