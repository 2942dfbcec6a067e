"""Gives every placed value the all-equal bit that is usual for its placement."""

from fedlab.compiler.passes import compiler_pass
from fedlab.language import ir, operators, types
from fedlab.language.types import FederatedType, FunctionType, Type


@compiler_pass
def normalize_all_equal_bit(root: ir.Node) -> ir.Node:
    """Sets `all_equal` to False in every type at the clients, and to True at the server.

    Args:
        comp: A computation, or a node of its IR.

    Returns:
        A new computation or node, in which every map at the clients is a plain `federated_map`.
    """

    def rewrite(node: ir.Node, visit: ir.Visit) -> ir.Node:
        at = node.location
        match node:
            case ir.Reference():
                return ir.Reference(node.name, _normal(node.type_signature), location=at)
            case ir.Lambda(parameter_type=Type() as parameter):
                body = visit(node.result)
                return ir.Lambda(
                    node.parameter_name, _normal(parameter), body, name=node.name, location=at
                )
            case ir.Intrinsic():
                uri = operators.MAP.uri if node.operator is operators.MAP_ALL_EQUAL else node.uri
                return ir.Intrinsic(uri, _normal(node.type_signature), location=at)
        return ir.map_children(node, visit)

    return ir.transform(root, rewrite)


def _normal(type_spec: Type) -> Type:
    def component(part: Type) -> Type:
        if isinstance(part, FederatedType):
            return FederatedType(part.member, part.placement)
        if isinstance(part, FunctionType):
            parameter = None if part.parameter is None else _normal(part.parameter)
            return FunctionType(parameter, _normal(part.result))
        return part

    return types.map_components(component, type_spec)
