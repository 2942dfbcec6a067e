"""A TensorFlow graph to and from protobuf."""

from collections.abc import Iterator

from fedlab.graphs.protos import foreign
from fedlab.language import ir
from fedlab.language.source import SourceLine
from fedlab.language.type_system import type_tools
from fedlab.language.types import FunctionType, SequenceType, StructType, Type
from fedlab.proto import computation_pb2 as pb
from fedlab.wire import tensors

_Binding = pb.TensorFlow.Binding


def write_line(line: SourceLine) -> pb.SourceLine:
    return pb.SourceLine(file=line.file, line=line.line, text=line.text)


def read_line(proto: pb.SourceLine) -> SourceLine:
    return SourceLine(proto.file, proto.line, proto.text)


def write(node: ir.CompiledComputation) -> pb.TensorFlow:
    graph, parameter = node.graph, node.type_signature.parameter
    if graph.python_callbacks:
        raise TypeError(
            f"{node.name} cannot leave its process, because it calls Python (tf.py_function, "
            "tf.numpy_function or a generator). Use TensorFlow operations, or a local context."
        )
    return pb.TensorFlow(
        graph_def=tensors.pack("GraphDef", graph.graph_def),
        parameter=None if parameter is None else _bind(parameter, iter(graph.inputs)),
        result=_bind(node.type_signature.result, iter(graph.outputs)),
        effects_op=graph.effects,
        lines={tag: write_line(line) for tag, line in graph.lines.items()},
    )


def _bind(type_spec: Type, names: Iterator[str]) -> pb.TensorFlow.Binding:
    if isinstance(type_spec, StructType):
        elements = [_bind(element, names) for element in type_spec]
        return _Binding(struct=pb.TensorFlow.StructBinding(element=elements))
    if isinstance(type_spec, SequenceType):
        return _Binding(sequence=pb.TensorFlow.SequenceBinding(variant_tensor_name=next(names)))
    return _Binding(tensor=pb.TensorFlow.TensorBinding(tensor_name=next(names)))


def read(
    whole: pb.Computation, signature: FunctionType, at: SourceLine | None
) -> ir.CompiledComputation:
    proto, is_ours = whole.tensorflow, bool(whole.name)
    if not all(map(type_tools.is_tensorflow_compatible_type, signature.children())):
        raise ValueError(f"A TensorFlow graph cannot have the type {signature}.")
    parameter = signature.parameter
    graph_def = tensors.unpack("GraphDef", proto.graph_def)
    if not is_ours or proto.initialize_op:
        graph_def = foreign.adapted(graph_def, proto.initialize_op, proto.session_token_tensor_name)
    graph = ir.TensorFlowGraph(
        graph_def,
        inputs=() if parameter is None else tuple(_bound_names(proto.parameter, parameter)),
        outputs=tuple(_bound_names(proto.result, signature.result)),
        effects=proto.effects_op,
        lines={tag: read_line(line) for tag, line in proto.lines.items()},
    )
    return ir.CompiledComputation(graph, signature, name=whole.name or "lambda", location=at)


def _bound_names(binding: pb.TensorFlow.Binding, type_spec: Type) -> Iterator[str]:
    if isinstance(type_spec, StructType):
        if len(binding.struct.element) == len(type_spec):
            for element, element_type in zip(binding.struct.element, type_spec, strict=True):
                yield from _bound_names(element, element_type)
            return
    elif isinstance(type_spec, SequenceType):
        if binding.sequence.variant_tensor_name:
            yield binding.sequence.variant_tensor_name
            return
    elif binding.tensor.tensor_name:
        yield binding.tensor.tensor_name
        return
    raise ValueError(f"The graph's tensor bindings do not match the type {type_spec}.")
