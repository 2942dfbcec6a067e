"""Renames the nodes of a GraphDef."""

from collections.abc import Iterable, Mapping
from typing import Any

LINE_TAG = "__line"
_OTHER_NAMES = ("debug_name", "_user_specified_name")


def number_all(graph_def: Any) -> dict[str, str]:
    """Names each node and argument by its position. Returns the top level's new names by the old.

    Names such as `dense_3/MatMul` and `while_cond_789` count up each time that a cell runs. The
    same code would give a new graph each time, which would be loaded and sent again.
    """
    called_as_ops = {node.op for f in graph_def.library.function for node in f.node_def}
    called_as_ops |= {node.op for node in graph_def.node}
    for function in graph_def.library.function:
        signature, names = function.signature, _numbered(function.node_def)
        for index, argument in enumerate(signature.input_arg):
            names[argument.name] = f"input_{index}"
            argument.name = names[argument.name]
        for attributes in function.arg_attr.values():
            _drop_other_names(attributes)
        rename_in_function(function, names)
        _tidy(function.node_def)
        if signature.name not in called_as_ops:  # Such a caller uses the outputs' names.
            results = [function.ret.pop(output.name) for output in signature.output_arg]
            for index, (output, result) in enumerate(
                zip(signature.output_arg, results, strict=True)
            ):
                output.name = f"output_{index}"
                function.ret[output.name] = result
        effects = sorted(function.control_ret.values())
        function.control_ret.clear()
        function.control_ret.update({name: name for name in effects})
        signature.control_output[:] = effects
    names = _numbered(graph_def.node)
    rename(graph_def.node, names)
    _tidy(graph_def.node)
    return names


def _numbered(nodes: Iterable[Any]) -> dict[str, str]:
    return {
        node.name: f"{node.op}_{index}{''.join(node.name.partition(LINE_TAG)[1:])}"
        for index, node in enumerate(nodes)
    }


def _tidy(nodes: Any) -> None:
    places = {f"loc:@{node.name}".encode() for node in nodes}
    for node in nodes:
        _drop_other_names(node)
        node.input.sort(key=lambda name: name if name.startswith("^") else "")
        if "_class" in node.attr:  # In a function it may name a node of the caller's.
            own = node.attr["_class"].list.s
            own[:] = sorted(places.intersection(own))


def _drop_other_names(message: Any) -> None:
    for attribute in _OTHER_NAMES:
        if attribute in message.attr:
            del message.attr[attribute]


def rename_in_function(function: Any, names: Mapping[str, str]) -> None:
    rename(function.node_def, names)
    for outputs in (function.ret, function.control_ret):
        for key, tensor in list(outputs.items()):
            outputs[key] = renamed(tensor, names)


def rename(nodes: Iterable[Any], names: Mapping[str, str]) -> None:
    for node in nodes if names else ():
        node.name = names.get(node.name, node.name)
        node.input[:] = [renamed(tensor, names) for tensor in node.input]
        if "_class" in node.attr:  # It names the nodes that must share its device.
            places = node.attr["_class"].list.s
            others = [place.decode().removeprefix("loc:@") for place in places]
            places[:] = [f"loc:@{names.get(other, other)}".encode() for other in others]


def renamed(tensor: str, names: Mapping[str, str]) -> str:
    mark = "^" * tensor.startswith("^")
    name, colon, output = tensor.removeprefix("^").partition(":")
    return mark + names.get(name, name) + colon + output
