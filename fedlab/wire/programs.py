"""The IR to and from protobuf."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.graphs.operators.in_numpy import OPERATIONS, Arithmetic
from fedlab.language import ir, python_values, structure
from fedlab.language.programs import checks
from fedlab.language.type_system import nesting
from fedlab.language.types import FunctionType, Type
from fedlab.proto import computation_pb2 as pb
from fedlab.python_steps.function import PythonFunction
from fedlab.wire import graphs, python, tensors
from fedlab.wire.graphs import read_line, write_line
from fedlab.wire.python import NO_TRUST, Trust
from fedlab.wire.types import deserialize_type, malformed, serialize_type


def _read_arithmetic(whole: Any, signature: FunctionType, *_: object) -> Arithmetic:
    if whole.arithmetic.operation not in OPERATIONS:
        raise ValueError(f"fedlab knows no arithmetic called {whole.arithmetic.operation!r}.")
    return Arithmetic(whole.arithmetic.operation, signature)


# For each kind of local function: its field in a `Computation`, its writer and its reader. A writer
# is told whether code may go along, and a reader what it may trust.
_LOCAL_FUNCTIONS: dict[type, tuple[str, Callable[..., Any], Callable[..., ir.Node]]] = {
    ir.CompiledComputation: (
        "tensorflow",
        lambda node, _: graphs.write(node),
        lambda whole, signature, at, _: graphs.read(whole, signature, at),
    ),
    PythonFunction: ("python", python.write, python.read),
    Arithmetic: (
        "arithmetic",
        lambda node, _: pb.Arithmetic(operation=node.operation),
        _read_arithmetic,
    ),
}
# Of the 100 levels that protobuf reads, this leaves enough for the deepest type.
_MAX_INLINE_DEPTH = 6


def serialize_node(node: ir.Node, with_code: bool = False) -> pb.Computation:
    writer = _Writer(node, with_code)
    proto = writer.write(node, 0)
    proto.part.extend(writer.parts)
    return proto


class _Writer:
    def __init__(self, root: ir.Node, with_code: bool) -> None:
        self._with_code = with_code
        self.parts: list[pb.Computation] = []
        self._indexes: dict[int, int] = {}
        self._uses = collections.Counter(id(c) for node in ir.walk(root) for c in node.children())

    def write(self, node: ir.Node, depth: int) -> pb.Computation:
        proto = pb.Computation(type=serialize_type(node.type_signature), **self._arm(node, depth))
        if isinstance(node, ir.Lambda | ir.LocalFunction):
            proto.name = node.name
        elif isinstance(node, ir.Selection) and node.by_name:
            proto.name = str(node.name)
        if node.location:
            proto.location.CopyFrom(write_line(node.location))
        return proto

    def _child(self, node: ir.Node, depth: int) -> pb.Computation:
        shared = self._uses[id(node)] > 1 and not isinstance(node, ir.Reference)
        if not shared and depth < _MAX_INLINE_DEPTH:
            return self.write(node, depth)
        if id(node) not in self._indexes:
            self.parts.append(self.write(node, 1))
            self._indexes[id(node)] = len(self.parts) - 1
        return pb.Computation(part_index=self._indexes[id(node)])

    def _arm(self, node: ir.Node, depth: int) -> dict[str, Any]:
        write = functools.partial(self._child, depth=depth + 1)
        match node:
            case ir.Reference():
                return {"reference": pb.Reference(name=node.name)}
            case ir.Selection():
                return {"selection": pb.Selection(source=write(node.source), index=node.index)}
            case ir.Struct():
                elements = [
                    pb.Struct.Element(name=name, value=write(element))
                    for name, element in structure.to_elements(node.elements)
                ]
                return {"struct": pb.Struct(element=elements)}
            case ir.Call():
                argument = None if node.argument is None else write(node.argument)
                return {"call": pb.Call(function=write(node.function), argument=argument)}
            case ir.Lambda():
                result = write(node.result)
                return {"lambda": pb.Lambda(parameter_name=node.parameter_name, result=result)}
            case ir.Block():
                bindings = [pb.Block.Local(name=n, value=write(v)) for n, v in node.locals]
                return {"block": pb.Block(local=bindings, result=write(node.result))}
            case ir.Intrinsic():
                return {"intrinsic": pb.Intrinsic(uri=node.uri)}
            case ir.Data():
                return {"data": pb.Data(uri=node.uri)}
            case ir.Literal():
                tensor = tensors.serialize_tensor(node.value, node.type_signature)
                return {"literal": pb.Literal(tensor=tensor)}
            case ir.LocalFunction():
                for kind, (field, writer, _) in _LOCAL_FUNCTIONS.items():
                    if isinstance(node, kind):
                        return {field: writer(node, self._with_code)}
                raise TypeError(
                    f"{node.name} is a {type(node).__name__}, which cannot leave its process. "
                    "Use a local context."
                )
        raise TypeError(f"Expected a node of the IR, got {node!r}.")


def deserialize_node(
    proto: pb.Computation, type_spec: Type | None = None, trust: Trust = NO_TRUST
) -> ir.Node:
    """Building the nodes checks their types. `type_spec` serves a `Data` block that has none."""
    if proto.HasField("data") and not proto.HasField("type") and type_spec is not None:
        return ir.Data(proto.data.uri, type_spec)
    parts: list[ir.Node] = []
    with malformed("program"):
        for part in proto.part:
            parts.append(_read(part, parts, trust))
        node = _read(proto, parts, trust)
        checks.check_program(node)
    return node


python_values.NODE_READERS[pb.Computation] = deserialize_node


@nesting.limited(nesting.check_program_depth)
def _read(proto: pb.Computation, parts: Sequence[ir.Node], trust: Trust) -> ir.Node:
    read = functools.partial(_read, parts=parts, trust=trust)
    at = read_line(proto.location) if proto.HasField("location") else None
    name = proto.name or "lambda"
    match kind := proto.WhichOneof("computation"):
        case "reference":
            return ir.Reference(proto.reference.name, deserialize_type(proto.type), location=at)
        case "selection":
            source = read(proto.selection.source)
            return ir.Selection(source, proto.name or None, proto.selection.index, location=at)
        case "struct":
            elements = [(e.name or None, read(e.value)) for e in proto.struct.element]
            return ir.Struct(elements, location=at)
        case "call":
            has_argument = proto.call.HasField("argument")
            argument = read(proto.call.argument) if has_argument else None
            return ir.Call(read(proto.call.function), argument, location=at)
        case "lambda":
            function, parameter = getattr(proto, "lambda"), _function_type(proto).parameter
            bound = None if parameter is None else function.parameter_name
            return ir.Lambda(bound, parameter, read(function.result), name=name, location=at)
        case "block":
            bindings = [(local.name, read(local.value)) for local in proto.block.local]
            return ir.Block(bindings, read(proto.block.result), location=at)
        case "intrinsic":
            return ir.Intrinsic(proto.intrinsic.uri, _function_type(proto), location=at)
        case "data":
            return ir.Data(proto.data.uri, deserialize_type(proto.type), location=at)
        case "part_index":
            if proto.part_index not in range(len(parts)):
                raise ValueError(f"This program has no part {proto.part_index} to refer to.")
            return parts[proto.part_index]
        case "literal":
            return ir.Literal(*tensors.deserialize_tensor(proto.literal.tensor), location=at)
    for field, _, reader in _LOCAL_FUNCTIONS.values():
        if kind == field:
            return reader(proto, _function_type(proto), at, trust)
    raise ValueError(f"fedlab cannot run a computation of the kind {kind or 'that is unknown'}.")


def _function_type(proto: pb.Computation) -> FunctionType:
    signature = deserialize_type(proto.type)
    if not isinstance(signature, FunctionType):
        raise ValueError(f"A function cannot have the type {signature}.")
    return signature
