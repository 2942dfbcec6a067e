"""Drops the locals, and so the calls, on which the result does not depend."""

from fedlab.compiler.passes import compiler_pass
from fedlab.language import ir


@compiler_pass
def remove_unused(root: ir.Node) -> ir.Node:
    """Drops the calls on which the result does not depend."""

    def prune(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.Block):
            return node
        needed = set(node.result.free_names)
        kept = []
        for name, value in reversed(node.locals):
            if name in needed:
                needed.remove(name)
                needed |= value.free_names
                kept.append((name, value))
        return (
            ir.Block(reversed(kept), node.result, location=node.location) if kept else node.result
        )

    return ir.transform_upwards(root, prune)
