"""Copies a graph's nodes into the graph that is being staged, with tensors in place of variables.

XLA takes no variable that a graph makes, and TensorFlow takes longer to make one than to train a
small client. XLA also ignores an Assert, so those are collected in one more variable.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fedlab.fastpaths.compiled_training import convolutions, xla_ops
from fedlab.graphs import tf
from fedlab.graphs.protos import graph_defs

ASSERTS_HOLD = ""
"""The name of that variable."""

Variables = dict[str, Any]
"""Their values, by name. The name also stands for the variable's handle."""

_BRANCHES = "then_branch", "else_branch"
_UPDATES = {
    "AssignVariableOp": lambda old, new: new,
    "AssignAddVariableOp": lambda old, new: old + new,
    "AssignSubVariableOp": lambda old, new: old - new,
}


class Unsupported(Exception):
    """Its text says why the plain path must run."""


class Copier:
    def __init__(self, functions: Mapping[str, Any], for_xla: bool) -> None:
        self._functions, self._for_xla = functions, for_xla
        self.windows = convolutions.Rewriter(functions.values())

    def call(self, name: str, arguments: Sequence[Any], variables: Variables) -> list[Any]:
        function = self._functions[name]
        names = (argument.name for argument in function.signature.input_arg)
        tensors = dict(zip(names, arguments, strict=True))
        self.copy(function.node_def, tensors, variables)
        return [tensors[function.ret[result.name]] for result in function.signature.output_arg]

    def copy(self, nodes: Iterable[Any], tensors: dict[str, Any], variables: Variables) -> None:
        """Adds the nodes' outputs to `tensors`, under the names that inputs use for them."""
        graph = tf.compat.v1.get_default_graph()
        for node in graph_defs.in_order(nodes):
            inputs = [tensors[name] for name in node.input if name[0] != "^"]
            op_def = graph.op_def_for_type(node.op)
            outputs = self._outputs(node, inputs, variables, op_def.is_stateful)
            in_function = _output_names(node, op_def)
            for index, (name, output) in enumerate(zip(in_function, outputs, strict=True)):
                tensors[name] = tensors[f"{node.name}:{index}"] = output
            tensors[node.name] = outputs[0] if outputs else None

    def _outputs(self, node: Any, inputs: list[Any], variables: Variables, stateful: bool) -> Any:
        match node.op:
            case "VarHandleOp":
                return [node.name]
            case "VarIsInitializedOp":
                return [tf.constant(True)]
            case "ReadVariableOp":
                return [variables[inputs[0]]]
            case "Identity" | "IdentityN":
                return inputs
            case xla_ops.UNIFORM if self._for_xla:
                return [xla_ops.uniform(*inputs[:3])]
            case "MatMul" if self._for_xla and xla_ops.is_small_gradient(node, *inputs):
                return [xla_ops.small_gradient(*inputs)]
            case op if self._for_xla and op in convolutions.REWRITES:
                return [self.windows.rewrite(node, inputs)]
            case "Shape" | "ShapeN" if self._for_xla:  # So that `rewrite` knows every size.
                dtype = node.attr["out_type"].type if "out_type" in node.attr else tf.int32
                return [tf.shape(one, tf.as_dtype(dtype)) for one in inputs]
            case "NoOp":
                return []
            case "Assert":
                variables[ASSERTS_HOLD] &= inputs[0]
                return []
            case "PartitionedCall" | "StatefulPartitionedCall":
                return self.call(node.attr["f"].func.name, inputs, variables)
            case "If" | "StatelessIf":
                return self._branch(node, inputs[0], inputs[1:], variables)
        if node.op in _UPDATES:
            handle, value = inputs
            variables[handle] = _UPDATES[node.op](variables.get(handle), value)
            return []
        takes_variables = any(isinstance(value, str) for value in inputs)
        if node.op in ("While", "StatelessWhile") and not takes_variables:
            return self._loop(node, inputs, variables)
        if stateful or takes_variables or any(graph_defs.function_references(node)):
            raise Unsupported(f"the model or its optimizer uses the operation {node.op}")
        attrs = {name: value for name, value in node.attr.items() if name[0] != "_"}
        return tf.compat.v1.get_default_graph().create_op(node.op, inputs, attrs=attrs).outputs

    def _branch(self, node: Any, test: Any, inputs: list[Any], variables: Variables) -> list[Any]:
        branches = (self._functions[node.attr[at].func.name] for at in _BRANCHES)
        if not any(one.node_def or one.signature.output_arg for one in branches):
            return []
        names = [ASSERTS_HOLD, *(value for value in inputs if isinstance(value, str))]

        def branch(attribute: str) -> Any:
            own = dict(variables)
            results = self.call(node.attr[attribute].func.name, inputs, own)
            return dict(enumerate([*(own[name] for name in names), *results]))

        chosen = tf.cond(test, *(functools.partial(branch, at) for at in _BRANCHES))
        flat = [chosen[at] for at in range(len(chosen))]  # `cond` would unpack a list of one.
        variables.update(zip(names, flat, strict=False))
        return flat[len(names) :]

    def _loop(self, node: Any, inputs: list[Any], variables: Variables) -> list[Any]:
        def part(attribute: str, asserts_hold: Any, state: list[Any]) -> tuple[Any, list[Any]]:
            own = {ASSERTS_HOLD: asserts_hold}
            results = self.call(node.attr[attribute].func.name, state, own)
            return own[ASSERTS_HOLD], results

        variables[ASSERTS_HOLD], results = tf.while_loop(
            lambda *state: part("cond", *state)[1][0],
            lambda *state: part("body", *state),
            (variables[ASSERTS_HOLD], inputs),
            shape_invariants=(tf.TensorShape([]), [tf.TensorShape(None)] * len(inputs)),
        )
        return list(results)


def _output_names(node: Any, op_def: Any) -> list[str]:
    names = []
    for output in op_def.output_arg:
        count = node.attr[output.number_attr].i if output.number_attr else 1
        if output.type_list_attr:
            count = len(node.attr[output.type_list_attr].list.type)
        names += [f"{node.name}:{output.name}:{index}" for index in range(count)]
    return names
