"""Turns each function that places nothing into one TensorFlow graph."""

from fedlab.compiler.passes import compiler_pass
from fedlab.graphs.operators import fusion
from fedlab.language import ir


@compiler_pass
def fuse_local_functions(root: ir.Node) -> ir.Node:
    """Turns each function that uses no placed value into one TensorFlow graph.

    Args:
        comp: A computation, or a node of its IR.

    Returns:
        A new computation or node, with a `CompiledComputation` for each such function.
    """

    # From the top, so that a function inside one that is fused is not staged twice.
    def rewrite(node: ir.Node, visit: ir.Visit) -> ir.Node:
        fusible = isinstance(node, ir.Lambda) and fusion.can_fuse(node)
        return fusion.fuse(node) if fusible else ir.map_children(node, visit)

    return ir.transform(root, rewrite)
