"""What both styles of the tree share: a frame for each process, the branches, and the text form."""

from collections.abc import Callable, Iterator

import graphviz

from fedlab.views import theme
from fedlab.views.analysis.stacks import Stack, process_of
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import card
from fedlab.views.graphics.labels import Row, Text


def draw_stacks(
    graph: graphviz.Digraph, boxes: dict[Stack, tuple[str, bool]], sideways: bool, **style: str
) -> None:
    """`boxes` has the label of each stack that gets a box, and whether it failed."""
    graph.attr(rankdir="LR" if sideways else "TB", splines="line")
    tail, head = "ew" if sideways else "sn"
    graph.edge_attr.update(arrowhead="none", penwidth="1.5", tailport=tail, headport=head)
    names = {stack: f"stack{index}" for index, stack in enumerate(boxes)}
    processes: dict[str, list[Stack]] = {}
    for stack in boxes:
        processes.setdefault(process_of(stack), []).append(stack)
    for index, (process, members) in enumerate(processes.items()):
        with graph.subgraph(name=f"cluster{index}") as frame:
            title = labels.table([Row(Text(process, 12, theme.MUTED, bold=True))])
            # Branches enter a worker from above, so its title is below.
            frame.attr(label=title, labeljust="l", labelloc="b" if index else "t")
            frame.attr(style="rounded,dashed", color=theme.UNPLACED.line, margin="9")
            # From left to right, Graphviz piles up the boxes of a lone frame from the bottom.
            for stack in reversed(members) if sideways and len(processes) == 1 else members:
                label, failed = boxes[stack]
                look = card(theme.tone_of(stack.top.placement), failed=failed) | style
                frame.node(names[stack], label, **look)
    for stack in boxes:
        for child in filter(boxes.__contains__, stack.children):
            line = "solid" if child.top.process == stack.top.process else "dashed"
            graph.edge(names[stack], names[child], style=line)


def outline(
    stack: Stack,
    lines_of: Callable[[Stack], list[str]],
    branch: str = "",
    indent: str = "",
    outer_process: str = "",
) -> Iterator[str]:
    title, *details = lines_of(stack)
    process = process_of(stack)
    yield branch + title + f"  [{process}]" * (process != outer_process)
    yield from (indent + ("│ " if stack.children else "  ") + line for line in details)
    for child in stack.children:
        fork, rail = ("└─ ", "   ") if child is stack.children[-1] else ("├─ ", "│  ")
        yield from outline(child, lines_of, indent + fork, indent + rail, process)
