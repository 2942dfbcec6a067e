"""Gives every function one flat block, in which each call is bound once, in the order it runs."""

from collections import ChainMap

from fedlab.compiler.passes import compiler_pass
from fedlab.language import ir
from fedlab.language.programs.naming import Namer

_Scope = ChainMap[str, ir.Node]


@compiler_pass
def bind_calls(node: ir.Node) -> ir.Node:
    """Binds every call to a name, once, in the order in which the calls run.

    Args:
        comp: A computation, or a node of its IR.

    Returns:
        A new computation or node, in which each function has one flat block.
    """
    return _Flattener({}, Namer(node.free_names)).body(node, ChainMap())


class _Flattener:
    """Flattens one closed function. Its names are unique, so moving a binding captures nothing."""

    def __init__(self, done: dict[int, ir.Node], namer: Namer) -> None:
        self._done = done
        self._namer = namer
        self._bindings: list[tuple[str, ir.Node]] = []

    def body(self, node: ir.Node, scope: _Scope) -> ir.Node:
        result = self._without_calls(node, scope)
        if not self._bindings:
            return result
        return ir.Block(self._bindings, result, location=node.location)

    def _without_calls(self, node: ir.Node, scope: _Scope, name: str | None = None) -> ir.Node:
        match node:
            case ir.Reference():
                return scope.get(node.name, node)
            case ir.Lambda():
                return self._function(node, scope)
            case ir.Block():
                scope = scope.new_child()
                for local, value in node.locals:
                    flat = self._without_calls(value, scope, local)
                    # Copying a struct or a selection to each use could grow the program.
                    is_compound = isinstance(flat, ir.Struct | ir.Selection)
                    scope[local] = self._bind(flat, local) if is_compound else flat
                return self._without_calls(node.result, scope, name)
        flat = ir.map_children(node, lambda child: self._without_calls(child, scope))
        if isinstance(flat, ir.Selection) and isinstance(flat.source, ir.Struct):
            return flat.source.elements[flat.index]
        return self._bind(flat, name) if isinstance(flat, ir.Call | ir.Data) else flat

    def _bind(self, node: ir.Node, name: str | None) -> ir.Reference:
        name = self._namer.unique(name) if name else self._namer.numbered("v")
        self._bindings.append((name, node))
        return ir.Reference(name, node.type_signature, location=node.location)

    def _function(self, node: ir.Lambda, scope: _Scope) -> ir.Node:
        closed = not node.free_names
        if closed and id(node) in self._done:
            return self._done[id(node)]
        namer = Namer() if closed else self._namer
        scope, parameter = scope.new_child(), node.parameter_name
        if parameter is not None and node.parameter_type is not None:
            renamed = namer.unique(parameter)
            scope[parameter] = ir.Reference(renamed, node.parameter_type, location=node.location)
            parameter = renamed
        body = _Flattener(self._done, namer).body(node.result, scope)
        self._done[id(node)] = ir.Lambda(
            parameter, node.parameter_type, body, name=node.name, location=node.location
        )
        return self._done[id(node)]
