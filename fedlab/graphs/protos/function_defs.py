"""Writes FunctionDef messages directly, which takes far less time than staging them."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fedlab.graphs import tf
from fedlab.graphs.data.specs import DTYPE_NUMBERS

BOOL, RESOURCE, STRING, VARIANT = (
    DTYPE_NUMBERS[name] for name in ("bool", "resource", "string", "variant")
)


class Value(NamedTuple):
    """A tensor in a function: how a node's input names it, and its `DataType`."""

    name: str
    dtype: int


class Library:
    """The functions of a GraphDef, by name."""

    def __init__(self, graph_def: Any) -> None:
        self._message = graph_def.library
        self.functions = {each.signature.name: each for each in graph_def.library.function}

    def add(self, function: Any) -> Any:
        """Names it by its content, and returns a reference to it."""
        digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
        name = function.signature.name = f"fedlab_{digest[:32]}"
        if name not in self.functions:
            self._message.function.append(function)
            self.functions[name] = self._message.function[-1]
        return tf.compat.v1.NameAttrList(name=name)

    def signature(self, reference: Any) -> Any:
        return self.functions[reference.name].signature


def dtypes(values: Iterable[Value]) -> list[int]:
    return [value.dtype for value in values]


def type_list(data_types: Iterable[int]) -> Any:
    return tf.compat.v1.AttrValue(list={"type": data_types})


def unknown_shapes(count: int) -> Any:
    return tf.compat.v1.AttrValue(list={"shape": [{"unknown_rank": True}] * count})


class Writer:
    """One function, whose effects happen in the order in which they are written."""

    def __init__(self, library: Library, parameters: Sequence[int], scope: str) -> None:
        self._library, self._scope = library, scope
        self._function = tf.compat.v1.GraphDef().library.function.add()
        self._last_effect: list[str] = []
        self.parameters = [Value(f"input_{i}", dtype) for i, dtype in enumerate(parameters)]
        for name, dtype in self.parameters:
            self._function.signature.input_arg.add(name=name, type=dtype)

    def node(self, op: str, inputs: Iterable[Value], device: str = "", **attributes: Any) -> str:
        """Returns its name."""
        name = f"{self._scope}/{op}_{len(self._function.node_def)}"
        names = [value.name for value in inputs]
        self._function.node_def.add(name=name, op=op, input=names, device=device, attr=attributes)
        return name

    def effect(self, op: str, inputs: Iterable[Value], device: str = "", **attributes: Any) -> str:
        """A node that runs after the effects before it, even if nothing uses its outputs."""
        name = self.node(op, inputs, device, **attributes)
        self._function.node_def[-1].input.extend(f"^{last}" for last in self._last_effect)
        self._last_effect = [name]
        return name

    def call(self, function: Any, inputs: Sequence[Value]) -> list[Value]:
        """An effect that computes all of the function's results, since an unused one may fail."""
        results = [result.type for result in self._library.signature(function).output_arg]
        types = {"Tin": type_list(dtypes(inputs)), "Tout": type_list(results)}
        name = self.effect("StatefulPartitionedCall", inputs, f={"func": function}, **types)
        values = outputs(name, results)
        if values:
            self.effect(
                "IdentityN", values, T=type_list(results), _grappler_do_not_remove={"b": True}
            )
        return values

    def with_shape(self, value: Value, shape: Any) -> Value:
        name = self.node("EnsureShape", [value], T={"type": value.dtype}, shape={"shape": shape})
        return Value(f"{name}:output:0", value.dtype)

    def finish(self, results: Sequence[Value]) -> Any:
        """Adds it to the library, and returns a reference to it."""
        signature = self._function.signature
        for index, result in enumerate(results):
            signature.output_arg.add(name=f"output_{index}", type=result.dtype)
            self._function.ret[f"output_{index}"] = result.name
        for name in self._last_effect:
            signature.is_stateful = True
            signature.control_output.append("effects")
            self._function.control_ret["effects"] = name
        return self._library.add(self._function)


def outputs(node: str, data_types: Iterable[int], argument: str = "output") -> list[Value]:
    return [Value(f"{node}:{argument}:{i}", dtype) for i, dtype in enumerate(data_types)]
