"""A computation's own dataflow, drawn from its IR before it ever runs."""

from fedlab.language import ir
from fedlab.language.steps import function_name
from fedlab.views import pages, render, words
from fedlab.views.drawing import Drawing, new_graph
from fedlab.views.flow import Flow
from fedlab.views.ir_steps import steps_of
from fedlab.views.picture import Picture, image_html
from fedlab.views.type_text import short_type


def dataflow(node: ir.Node) -> Picture:
    """The steps of a computation, coloured by placement, with their types."""
    return Picture(_draw(node))


def computation_html(node: ir.Node) -> str:
    """What a computation shows as a cell's result."""
    drawing = _draw(node)
    signature = str(node.type_signature)
    page = pages.fill(
        "computation.html",
        name=function_name(node),
        kind="TensorFlow" if isinstance(node, ir.CompiledComputation) else "federated",
        source=node.location,
        signature=short_type(signature, 400),
        whole_signature=words.clip(signature, 4_000),
        image=image_html(render.render_svg(drawing.dot(titled=False)), drawing, 1.05),
    )
    return str(page)


def _draw(node: ir.Node) -> Drawing:
    drawing = Drawing(
        title=f"Dataflow of {words.clip(function_name(node), 40)}",
        subtitle=short_type(str(node.type_signature), 110),
        explanation="A step has the colour of its result. Arrows are values.",
        graph=new_graph(nodesep="0.2", ranksep="0.26", newrank="true"),
    )
    Flow(steps_of(node)).draw(drawing)
    return drawing
