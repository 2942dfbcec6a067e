"""A computation's own dataflow, drawn from its IR before it ever runs."""

from fedlab.language import ir
from fedlab.language.programs.steps import function_name
from fedlab.records.model import Step
from fedlab.views import pages, words
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, new_graph
from fedlab.views.graphics.labels import Row
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.steps.flow import Flow
from fedlab.views.pictures.steps.ir_steps import read_steps
from fedlab.views.type_text import short_type


def dataflow(node: ir.Node) -> Picture:
    """The steps of a computation, coloured by placement, with their types."""
    return Picture(_draw(node))


def _kind(node: ir.Node) -> str:
    if isinstance(node, ir.CompiledComputation):
        return "TensorFlow"
    return "Python" if isinstance(node, ir.LocalFunction) else "federated"


def computation_html(node: ir.Node) -> str:
    """What a computation shows as a cell's result."""
    signature = str(node.type_signature)
    page = pages.fill(
        "computation.html",
        name=function_name(node),
        kind=_kind(node),
        source=node.location,
        signature=short_type(signature, 400),
        whole_signature=words.clip(signature, 4_000),
        image=dataflow(node)._untitled()[0],
    )
    return str(page)


def _draw(node: ir.Node) -> Drawing:
    drawing = Drawing(
        title=f"Dataflow of {words.clip(function_name(node), 40)}",
        subtitle=short_type(str(node.type_signature), 110),
        explanation="A step has the colour of its result. Arrows are values.",
        graph=new_graph(nodesep="0.2", ranksep="0.26", newrank="true"),
    )
    steps, uses = read_steps(node)

    def details(step: Step) -> list[Row]:
        if not (names := uses.get(step.id)):
            return []
        text = words.clip(f"uses {words.tally(names)}", 54)
        return [Row(labels.note(text), tooltip=words.some(names, 50))]

    Flow(steps).draw(drawing, details)
    return drawing
