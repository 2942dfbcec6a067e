"""Drops the locals, and so the calls, on which the result does not depend."""

from fedlab.compiler.passes import compiler_pass
from fedlab.language import ir


@compiler_pass
def remove_unused(root: ir.Node) -> ir.Node:
    """Drops the calls on which the result does not depend.

    Args:
        comp: A computation, or a node of its IR.

    Returns:
        A new computation or node without those calls.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def total(x):
        ...     fl.federated_max(x)
        ...     return fl.federated_sum(x)
        >>> print(fl.framework.remove_unused(total).to_building_block())
        (x -> (let v2=federated_sum(x) in v2))
    """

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
