"""What each compiler pass did to a computation, as text and as graphs."""

import difflib
from collections.abc import Sequence
from typing import Any, overload

from fedlab.language import ir
from fedlab.language.errors import count_of
from fedlab.language.support import console
from fedlab.views import pages, words
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.steps.dataflow import dataflow

MAX_LINES_SHOWN = 60
NO_PASSES = "No passes ran."


class Snapshot:
    """A computation before or after a compiler pass.

    Attributes:
        building_block: The computation's IR.
    """

    def __init__(self, node: ir.Node) -> None:
        self.building_block = node

    @property
    def text(self) -> str:
        """Its type, its body, and the bodies of the computations that it calls by name."""
        node = self.building_block
        called = (part.function for part in ir.walk(node) if isinstance(part, ir.Call))
        bodies = dict.fromkeys(
            f"where {function.name} = {function.formatted_representation()}"
            for function in called
            if isinstance(function, ir.Lambda)
        )
        return "\n".join([str(node.type_signature), node.formatted_representation(), *bodies])

    @property
    def graph(self) -> Picture:
        """A picture of its steps, and of the values that flow between them."""
        return dataflow(self.building_block)


class Stage:
    """One compiler pass and its effect.

    Attributes:
        name: The name of the pass.
        summary: What the pass does, in one line.
        before: The computation before the pass.
        after: The computation after the pass.
        changed: Whether the pass changed the computation.
    """

    def __init__(self, name: str, summary: str, before: ir.Node, after: ir.Node) -> None:
        self.name, self.summary = name, summary
        self.before, self.after = Snapshot(before), Snapshot(after)
        self.changed = before.fingerprint != after.fingerprint

    @property
    def text(self) -> str:
        """The whole program as a diff: `-` marks a removed line, and `+` an added line."""
        heading = words.printable(f"{self.name}: {self.summary}" if self.summary else self.name)
        if not self.changed:
            return f"{heading}\n  It changed nothing."
        before, after = (
            [words.printable(line) for line in side.text.split("\n")]
            for side in (self.before, self.after)
        )
        diff = list(difflib.unified_diff(before, after, n=len(before), lineterm=""))[3:]
        return "\n".join([heading, *(diff or [f" {line}" for line in after])])

    def __repr__(self) -> str:
        return console.fit(self.text)

    def _repr_html_(self) -> str:
        return Compilation([self])._repr_html_()


class Compilation(Sequence[Stage]):
    """The passes that ran on a computation: a sequence with one `Stage` for each, in order.

    `fl.framework.explain_compilation` returns it. A notebook shows each pass as text and graphs.
    """

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = tuple(stages)

    def __len__(self) -> int:
        return len(self._stages)

    @overload
    def __getitem__(self, index: int) -> Stage: ...
    @overload
    def __getitem__(self, index: slice) -> "Compilation": ...
    def __getitem__(self, index: int | slice) -> "Stage | Compilation":
        return Compilation(self._stages[index]) if isinstance(index, slice) else self._stages[index]

    @property
    def text(self) -> str:
        """The diffs of all passes, for a terminal."""
        return "\n\n".join(stage.text for stage in self) or NO_PASSES

    def __repr__(self) -> str:
        return console.fit(self.text)

    def _repr_html_(self) -> str:
        stages = [(stage, _sides(stage) if stage.changed else []) for stage in self]
        return str(pages.fill("compilation.html", stages=stages, empty=NO_PASSES))


def _sides(stage: Stage) -> list[dict[str, Any]]:
    sides: list[dict[str, Any]] = [
        {"title": "before", "mark": "-", "tint": "rgba(178, 24, 43, 0.15)"}
        | _side(stage.before, stage.after),
        {"title": "after", "mark": "+", "tint": "rgba(0, 158, 115, 0.18)"}
        | _side(stage.after, stage.before),
    ]
    # The wider graph gets more room, so that both are drawn at about one scale.
    both = sum(side["width"] for side in sides)
    return [
        side | {"percent": min(max(round(100 * side["width"] / both), 35), 65)} for side in sides
    ]


def _side(own: Snapshot, other: Snapshot) -> dict[str, Any]:
    lines, shared = own.text.split("\n"), set(other.text.split("\n"))
    # Of a long program, the part to show is the one in which the first change lies.
    first = next((index for index, line in enumerate(lines) if line not in shared), 0)
    start = max(0, min(first - 5, len(lines) - MAX_LINES_SHOWN))
    kept = lines[start : start + MAX_LINES_SHOWN]
    shown = [(words.clip(line, 400), line not in shared) for line in kept]
    before, after = start, len(lines) - start - len(kept)
    image, width = own.graph._untitled(legend=False)
    return {
        "lines": [*_left_out(before), *shown, *_left_out(after)],
        "hidden": before + after,
        "image": image,
        "width": width,
    }


def _left_out(lines: int) -> list[tuple[str, bool]]:
    return [(f"… {count_of(lines, 'more line')}", False)] if lines else []
