from google.protobuf import any_pb2 as _any_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Computation(_message.Message):
    __slots__ = ("type", "tensorflow", "intrinsic", "block", "reference", "call", "struct", "selection", "data", "placement", "literal", "part_index", "python", "arithmetic", "location", "name", "part")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TENSORFLOW_FIELD_NUMBER: _ClassVar[int]
    INTRINSIC_FIELD_NUMBER: _ClassVar[int]
    LAMBDA_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    STRUCT_FIELD_NUMBER: _ClassVar[int]
    SELECTION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    LITERAL_FIELD_NUMBER: _ClassVar[int]
    PART_INDEX_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    ARITHMETIC_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    type: Type
    tensorflow: TensorFlow
    intrinsic: Intrinsic
    block: Block
    reference: Reference
    call: Call
    struct: Struct
    selection: Selection
    data: Data
    placement: Placement
    literal: Literal
    part_index: int
    python: Python
    arithmetic: Arithmetic
    location: SourceLine
    name: str
    part: _containers.RepeatedCompositeFieldContainer[Computation]
    def __init__(self, type: _Optional[_Union[Type, _Mapping]] = ..., tensorflow: _Optional[_Union[TensorFlow, _Mapping]] = ..., intrinsic: _Optional[_Union[Intrinsic, _Mapping]] = ..., block: _Optional[_Union[Block, _Mapping]] = ..., reference: _Optional[_Union[Reference, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., struct: _Optional[_Union[Struct, _Mapping]] = ..., selection: _Optional[_Union[Selection, _Mapping]] = ..., data: _Optional[_Union[Data, _Mapping]] = ..., placement: _Optional[_Union[Placement, _Mapping]] = ..., literal: _Optional[_Union[Literal, _Mapping]] = ..., part_index: _Optional[int] = ..., python: _Optional[_Union[Python, _Mapping]] = ..., arithmetic: _Optional[_Union[Arithmetic, _Mapping]] = ..., location: _Optional[_Union[SourceLine, _Mapping]] = ..., name: _Optional[str] = ..., part: _Optional[_Iterable[_Union[Computation, _Mapping]]] = ..., **kwargs) -> None: ...

class SourceLine(_message.Message):
    __slots__ = ("file", "line", "text")
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    file: str
    line: int
    text: str
    def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class TensorFlow(_message.Message):
    __slots__ = ("graph_def", "parameter", "result", "initialize_op", "cache_key", "session_token_tensor_name", "effects_op", "lines")
    class LinesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: SourceLine
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[SourceLine, _Mapping]] = ...) -> None: ...
    class CacheKey(_message.Message):
        __slots__ = ("id",)
        ID_FIELD_NUMBER: _ClassVar[int]
        id: int
        def __init__(self, id: _Optional[int] = ...) -> None: ...
    class Binding(_message.Message):
        __slots__ = ("struct", "tensor", "sequence")
        STRUCT_FIELD_NUMBER: _ClassVar[int]
        TENSOR_FIELD_NUMBER: _ClassVar[int]
        SEQUENCE_FIELD_NUMBER: _ClassVar[int]
        struct: TensorFlow.StructBinding
        tensor: TensorFlow.TensorBinding
        sequence: TensorFlow.SequenceBinding
        def __init__(self, struct: _Optional[_Union[TensorFlow.StructBinding, _Mapping]] = ..., tensor: _Optional[_Union[TensorFlow.TensorBinding, _Mapping]] = ..., sequence: _Optional[_Union[TensorFlow.SequenceBinding, _Mapping]] = ...) -> None: ...
    class StructBinding(_message.Message):
        __slots__ = ("element",)
        ELEMENT_FIELD_NUMBER: _ClassVar[int]
        element: _containers.RepeatedCompositeFieldContainer[TensorFlow.Binding]
        def __init__(self, element: _Optional[_Iterable[_Union[TensorFlow.Binding, _Mapping]]] = ...) -> None: ...
    class TensorBinding(_message.Message):
        __slots__ = ("tensor_name",)
        TENSOR_NAME_FIELD_NUMBER: _ClassVar[int]
        tensor_name: str
        def __init__(self, tensor_name: _Optional[str] = ...) -> None: ...
    class SequenceBinding(_message.Message):
        __slots__ = ("variant_tensor_name", "graph_def_tensor_name")
        VARIANT_TENSOR_NAME_FIELD_NUMBER: _ClassVar[int]
        GRAPH_DEF_TENSOR_NAME_FIELD_NUMBER: _ClassVar[int]
        variant_tensor_name: str
        graph_def_tensor_name: str
        def __init__(self, variant_tensor_name: _Optional[str] = ..., graph_def_tensor_name: _Optional[str] = ...) -> None: ...
    GRAPH_DEF_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    INITIALIZE_OP_FIELD_NUMBER: _ClassVar[int]
    CACHE_KEY_FIELD_NUMBER: _ClassVar[int]
    SESSION_TOKEN_TENSOR_NAME_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_OP_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    graph_def: _any_pb2.Any
    parameter: TensorFlow.Binding
    result: TensorFlow.Binding
    initialize_op: str
    cache_key: TensorFlow.CacheKey
    session_token_tensor_name: str
    effects_op: str
    lines: _containers.MessageMap[str, SourceLine]
    def __init__(self, graph_def: _Optional[_Union[_any_pb2.Any, _Mapping]] = ..., parameter: _Optional[_Union[TensorFlow.Binding, _Mapping]] = ..., result: _Optional[_Union[TensorFlow.Binding, _Mapping]] = ..., initialize_op: _Optional[str] = ..., cache_key: _Optional[_Union[TensorFlow.CacheKey, _Mapping]] = ..., session_token_tensor_name: _Optional[str] = ..., effects_op: _Optional[str] = ..., lines: _Optional[_Mapping[str, SourceLine]] = ...) -> None: ...

class Python(_message.Message):
    __slots__ = ("pickle", "line", "module", "attribute", "source_hash")
    class Line(_message.Message):
        __slots__ = ("path", "line")
        PATH_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        path: str
        line: SourceLine
        def __init__(self, path: _Optional[str] = ..., line: _Optional[_Union[SourceLine, _Mapping]] = ...) -> None: ...
    PICKLE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_HASH_FIELD_NUMBER: _ClassVar[int]
    pickle: bytes
    line: _containers.RepeatedCompositeFieldContainer[Python.Line]
    module: str
    attribute: str
    source_hash: str
    def __init__(self, pickle: _Optional[bytes] = ..., line: _Optional[_Iterable[_Union[Python.Line, _Mapping]]] = ..., module: _Optional[str] = ..., attribute: _Optional[str] = ..., source_hash: _Optional[str] = ...) -> None: ...

class Arithmetic(_message.Message):
    __slots__ = ("operation",)
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    operation: str
    def __init__(self, operation: _Optional[str] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("dtype", "tensor_shape", "tensor_content", "string_val")
    class Shape(_message.Message):
        __slots__ = ("dim",)
        DIM_FIELD_NUMBER: _ClassVar[int]
        dim: _containers.RepeatedCompositeFieldContainer[Tensor.Dimension]
        def __init__(self, dim: _Optional[_Iterable[_Union[Tensor.Dimension, _Mapping]]] = ...) -> None: ...
    class Dimension(_message.Message):
        __slots__ = ("size",)
        SIZE_FIELD_NUMBER: _ClassVar[int]
        size: int
        def __init__(self, size: _Optional[int] = ...) -> None: ...
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_SHAPE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_CONTENT_FIELD_NUMBER: _ClassVar[int]
    STRING_VAL_FIELD_NUMBER: _ClassVar[int]
    dtype: int
    tensor_shape: Tensor.Shape
    tensor_content: bytes
    string_val: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, dtype: _Optional[int] = ..., tensor_shape: _Optional[_Union[Tensor.Shape, _Mapping]] = ..., tensor_content: _Optional[bytes] = ..., string_val: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Intrinsic(_message.Message):
    __slots__ = ("uri",)
    URI_FIELD_NUMBER: _ClassVar[int]
    uri: str
    def __init__(self, uri: _Optional[str] = ...) -> None: ...

class Lambda(_message.Message):
    __slots__ = ("parameter_name", "result")
    PARAMETER_NAME_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    parameter_name: str
    result: Computation
    def __init__(self, parameter_name: _Optional[str] = ..., result: _Optional[_Union[Computation, _Mapping]] = ...) -> None: ...

class Block(_message.Message):
    __slots__ = ("local", "result")
    class Local(_message.Message):
        __slots__ = ("name", "value")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: Computation
        def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Computation, _Mapping]] = ...) -> None: ...
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    local: _containers.RepeatedCompositeFieldContainer[Block.Local]
    result: Computation
    def __init__(self, local: _Optional[_Iterable[_Union[Block.Local, _Mapping]]] = ..., result: _Optional[_Union[Computation, _Mapping]] = ...) -> None: ...

class Reference(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("function", "argument")
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    function: Computation
    argument: Computation
    def __init__(self, function: _Optional[_Union[Computation, _Mapping]] = ..., argument: _Optional[_Union[Computation, _Mapping]] = ...) -> None: ...

class Struct(_message.Message):
    __slots__ = ("element",)
    class Element(_message.Message):
        __slots__ = ("name", "value")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: Computation
        def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Computation, _Mapping]] = ...) -> None: ...
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    element: _containers.RepeatedCompositeFieldContainer[Struct.Element]
    def __init__(self, element: _Optional[_Iterable[_Union[Struct.Element, _Mapping]]] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("source", "index")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    source: Computation
    index: int
    def __init__(self, source: _Optional[_Union[Computation, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class Data(_message.Message):
    __slots__ = ("uri",)
    URI_FIELD_NUMBER: _ClassVar[int]
    uri: str
    def __init__(self, uri: _Optional[str] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ("uri",)
    URI_FIELD_NUMBER: _ClassVar[int]
    uri: str
    def __init__(self, uri: _Optional[str] = ...) -> None: ...

class Literal(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _any_pb2.Any
    def __init__(self, tensor: _Optional[_Union[_any_pb2.Any, _Mapping]] = ...) -> None: ...

class Type(_message.Message):
    __slots__ = ("function", "struct", "sequence", "tensor", "abstract", "placement", "federated")
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    STRUCT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    ABSTRACT_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    FEDERATED_FIELD_NUMBER: _ClassVar[int]
    function: FunctionType
    struct: StructType
    sequence: SequenceType
    tensor: TensorType
    abstract: AbstractType
    placement: PlacementType
    federated: FederatedType
    def __init__(self, function: _Optional[_Union[FunctionType, _Mapping]] = ..., struct: _Optional[_Union[StructType, _Mapping]] = ..., sequence: _Optional[_Union[SequenceType, _Mapping]] = ..., tensor: _Optional[_Union[TensorType, _Mapping]] = ..., abstract: _Optional[_Union[AbstractType, _Mapping]] = ..., placement: _Optional[_Union[PlacementType, _Mapping]] = ..., federated: _Optional[_Union[FederatedType, _Mapping]] = ...) -> None: ...

class FunctionType(_message.Message):
    __slots__ = ("parameter", "result")
    PARAMETER_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    parameter: Type
    result: Type
    def __init__(self, parameter: _Optional[_Union[Type, _Mapping]] = ..., result: _Optional[_Union[Type, _Mapping]] = ...) -> None: ...

class StructType(_message.Message):
    __slots__ = ("element",)
    class Element(_message.Message):
        __slots__ = ("name", "value")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: Type
        def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Type, _Mapping]] = ...) -> None: ...
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    element: _containers.RepeatedCompositeFieldContainer[StructType.Element]
    def __init__(self, element: _Optional[_Iterable[_Union[StructType.Element, _Mapping]]] = ...) -> None: ...

class SequenceType(_message.Message):
    __slots__ = ("element",)
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    element: Type
    def __init__(self, element: _Optional[_Union[Type, _Mapping]] = ...) -> None: ...

class TensorType(_message.Message):
    __slots__ = ("dtype", "dims", "unknown_rank")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    DIMS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_RANK_FIELD_NUMBER: _ClassVar[int]
    dtype: int
    dims: _containers.RepeatedScalarFieldContainer[int]
    unknown_rank: bool
    def __init__(self, dtype: _Optional[int] = ..., dims: _Optional[_Iterable[int]] = ..., unknown_rank: bool = ...) -> None: ...

class AbstractType(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    def __init__(self, label: _Optional[str] = ...) -> None: ...

class PlacementLabel(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    def __init__(self, label: _Optional[str] = ...) -> None: ...

class PlacementType(_message.Message):
    __slots__ = ("instance_label",)
    INSTANCE_LABEL_FIELD_NUMBER: _ClassVar[int]
    instance_label: PlacementLabel
    def __init__(self, instance_label: _Optional[_Union[PlacementLabel, _Mapping]] = ...) -> None: ...

class PlacementSpec(_message.Message):
    __slots__ = ("label", "value")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    label: PlacementLabel
    value: Placement
    def __init__(self, label: _Optional[_Union[PlacementLabel, _Mapping]] = ..., value: _Optional[_Union[Placement, _Mapping]] = ...) -> None: ...

class FederatedType(_message.Message):
    __slots__ = ("placement", "all_equal", "member")
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    ALL_EQUAL_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    placement: PlacementSpec
    all_equal: bool
    member: Type
    def __init__(self, placement: _Optional[_Union[PlacementSpec, _Mapping]] = ..., all_equal: bool = ..., member: _Optional[_Union[Type, _Mapping]] = ...) -> None: ...
