"""Turns each function that places nothing into one TensorFlow graph."""

from fedlab.compiler.passes import compiler_pass
from fedlab.graphs import fusion
from fedlab.language import ir


@compiler_pass
def fuse_local_functions(root: ir.Node) -> ir.Node:
    """Turns each function that uses no placed value into one TensorFlow graph."""
    done: dict[int, ir.Node] = {}

    # From the top, so that a function inside one that is fused is not traced twice.
    def visit(node: ir.Node) -> ir.Node:
        if id(node) not in done:
            fusible = isinstance(node, ir.Lambda) and fusion.can_fuse(node)
            done[id(node)] = fusion.fuse(node) if fusible else ir.map_children(node, visit)
        return done[id(node)]

    return visit(root)
