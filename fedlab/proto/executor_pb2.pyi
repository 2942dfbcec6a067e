from fedlab.proto import computation_pb2 as _computation_pb2
from google.protobuf import any_pb2 as _any_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Value(_message.Message):
    __slots__ = ("tensor", "computation", "struct", "sequence", "federated", "array", "kept", "keep_as")
    class Array(_message.Message):
        __slots__ = ("type", "data", "is_zero")
        TYPE_FIELD_NUMBER: _ClassVar[int]
        DATA_FIELD_NUMBER: _ClassVar[int]
        IS_ZERO_FIELD_NUMBER: _ClassVar[int]
        type: _computation_pb2.TensorType
        data: Bytes
        is_zero: bool
        def __init__(self, type: _Optional[_Union[_computation_pb2.TensorType, _Mapping]] = ..., data: _Optional[_Union[Bytes, _Mapping]] = ..., is_zero: bool = ...) -> None: ...
    class Struct(_message.Message):
        __slots__ = ("element",)
        class Element(_message.Message):
            __slots__ = ("name", "value")
            NAME_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            name: str
            value: Value
            def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
        ELEMENT_FIELD_NUMBER: _ClassVar[int]
        element: _containers.RepeatedCompositeFieldContainer[Value.Struct.Element]
        def __init__(self, element: _Optional[_Iterable[_Union[Value.Struct.Element, _Mapping]]] = ...) -> None: ...
    class Sequence(_message.Message):
        __slots__ = ("element_type", "serialized_graph_def", "graph", "arrays")
        ELEMENT_TYPE_FIELD_NUMBER: _ClassVar[int]
        SERIALIZED_GRAPH_DEF_FIELD_NUMBER: _ClassVar[int]
        GRAPH_FIELD_NUMBER: _ClassVar[int]
        ARRAYS_FIELD_NUMBER: _ClassVar[int]
        element_type: _computation_pb2.Type
        serialized_graph_def: bytes
        graph: Bytes
        arrays: Value.Arrays
        def __init__(self, element_type: _Optional[_Union[_computation_pb2.Type, _Mapping]] = ..., serialized_graph_def: _Optional[bytes] = ..., graph: _Optional[_Union[Bytes, _Mapping]] = ..., arrays: _Optional[_Union[Value.Arrays, _Mapping]] = ...) -> None: ...
    class Arrays(_message.Message):
        __slots__ = ("element", "column", "batch_size")
        ELEMENT_FIELD_NUMBER: _ClassVar[int]
        COLUMN_FIELD_NUMBER: _ClassVar[int]
        BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
        element: _containers.RepeatedCompositeFieldContainer[Value]
        column: _containers.RepeatedCompositeFieldContainer[Value]
        batch_size: int
        def __init__(self, element: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., column: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., batch_size: _Optional[int] = ...) -> None: ...
    class Federated(_message.Message):
        __slots__ = ("type", "value", "column")
        TYPE_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        COLUMN_FIELD_NUMBER: _ClassVar[int]
        type: _computation_pb2.FederatedType
        value: _containers.RepeatedCompositeFieldContainer[Value]
        column: _containers.RepeatedCompositeFieldContainer[Value.Array]
        def __init__(self, type: _Optional[_Union[_computation_pb2.FederatedType, _Mapping]] = ..., value: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., column: _Optional[_Iterable[_Union[Value.Array, _Mapping]]] = ...) -> None: ...
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    COMPUTATION_FIELD_NUMBER: _ClassVar[int]
    STRUCT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    FEDERATED_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    KEEP_AS_FIELD_NUMBER: _ClassVar[int]
    tensor: _any_pb2.Any
    computation: _computation_pb2.Computation
    struct: Value.Struct
    sequence: Value.Sequence
    federated: Value.Federated
    array: Value.Array
    kept: int
    keep_as: int
    def __init__(self, tensor: _Optional[_Union[_any_pb2.Any, _Mapping]] = ..., computation: _Optional[_Union[_computation_pb2.Computation, _Mapping]] = ..., struct: _Optional[_Union[Value.Struct, _Mapping]] = ..., sequence: _Optional[_Union[Value.Sequence, _Mapping]] = ..., federated: _Optional[_Union[Value.Federated, _Mapping]] = ..., array: _Optional[_Union[Value.Array, _Mapping]] = ..., kept: _Optional[int] = ..., keep_as: _Optional[int] = ...) -> None: ...

class Bytes(_message.Message):
    __slots__ = ("inline", "block")
    INLINE_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    inline: bytes
    block: int
    def __init__(self, inline: _Optional[bytes] = ..., block: _Optional[int] = ...) -> None: ...

class ValueRef(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class ExecutorId(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Cardinality(_message.Message):
    __slots__ = ("placement", "cardinality")
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    CARDINALITY_FIELD_NUMBER: _ClassVar[int]
    placement: _computation_pb2.Placement
    cardinality: int
    def __init__(self, placement: _Optional[_Union[_computation_pb2.Placement, _Mapping]] = ..., cardinality: _Optional[int] = ...) -> None: ...

class GetExecutorRequest(_message.Message):
    __slots__ = ("cardinalities",)
    CARDINALITIES_FIELD_NUMBER: _ClassVar[int]
    cardinalities: _containers.RepeatedCompositeFieldContainer[Cardinality]
    def __init__(self, cardinalities: _Optional[_Iterable[_Union[Cardinality, _Mapping]]] = ...) -> None: ...

class GetExecutorResponse(_message.Message):
    __slots__ = ("executor",)
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    executor: ExecutorId
    def __init__(self, executor: _Optional[_Union[ExecutorId, _Mapping]] = ...) -> None: ...

class CreateValueRequest(_message.Message):
    __slots__ = ("value", "executor", "caller")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    value: Value
    executor: ExecutorId
    caller: Caller
    def __init__(self, value: _Optional[_Union[Value, _Mapping]] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class CreateValueResponse(_message.Message):
    __slots__ = ("value_ref", "report")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    value_ref: ValueRef
    report: Report
    def __init__(self, value_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class CreateCallRequest(_message.Message):
    __slots__ = ("function_ref", "argument_ref", "executor", "caller")
    FUNCTION_REF_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_REF_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    function_ref: ValueRef
    argument_ref: ValueRef
    executor: ExecutorId
    caller: Caller
    def __init__(self, function_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., argument_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class CreateCallResponse(_message.Message):
    __slots__ = ("value_ref", "report")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    value_ref: ValueRef
    report: Report
    def __init__(self, value_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class CreateStructRequest(_message.Message):
    __slots__ = ("element", "executor", "caller")
    class Element(_message.Message):
        __slots__ = ("name", "value_ref")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_REF_FIELD_NUMBER: _ClassVar[int]
        name: str
        value_ref: ValueRef
        def __init__(self, name: _Optional[str] = ..., value_ref: _Optional[_Union[ValueRef, _Mapping]] = ...) -> None: ...
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    element: _containers.RepeatedCompositeFieldContainer[CreateStructRequest.Element]
    executor: ExecutorId
    caller: Caller
    def __init__(self, element: _Optional[_Iterable[_Union[CreateStructRequest.Element, _Mapping]]] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class CreateStructResponse(_message.Message):
    __slots__ = ("value_ref", "report")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    value_ref: ValueRef
    report: Report
    def __init__(self, value_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class CreateSelectionRequest(_message.Message):
    __slots__ = ("source_ref", "index", "executor", "caller")
    SOURCE_REF_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    source_ref: ValueRef
    index: int
    executor: ExecutorId
    caller: Caller
    def __init__(self, source_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., index: _Optional[int] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ...) -> None: ...

class CreateSelectionResponse(_message.Message):
    __slots__ = ("value_ref", "report")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    value_ref: ValueRef
    report: Report
    def __init__(self, value_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class ComputeRequest(_message.Message):
    __slots__ = ("value_ref", "executor", "caller", "snapshot")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    value_ref: ValueRef
    executor: ExecutorId
    caller: Caller
    snapshot: SnapshotRequest
    def __init__(self, value_ref: _Optional[_Union[ValueRef, _Mapping]] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ..., caller: _Optional[_Union[Caller, _Mapping]] = ..., snapshot: _Optional[_Union[SnapshotRequest, _Mapping]] = ...) -> None: ...

class ComputeResponse(_message.Message):
    __slots__ = ("value", "report", "captured")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    CAPTURED_FIELD_NUMBER: _ClassVar[int]
    value: Value
    report: Report
    captured: Captured
    def __init__(self, value: _Optional[_Union[Value, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., captured: _Optional[_Union[Captured, _Mapping]] = ...) -> None: ...

class SnapshotRequest(_message.Message):
    __slots__ = ("room", "wanted", "worker")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    room: int
    wanted: _containers.RepeatedScalarFieldContainer[int]
    worker: str
    def __init__(self, room: _Optional[int] = ..., wanted: _Optional[_Iterable[int]] = ..., worker: _Optional[str] = ...) -> None: ...

class Captured(_message.Message):
    __slots__ = ("description", "block")
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    description: str
    block: Bytes
    def __init__(self, description: _Optional[str] = ..., block: _Optional[_Union[Bytes, _Mapping]] = ...) -> None: ...

class DisposeRequest(_message.Message):
    __slots__ = ("value_ref", "executor")
    VALUE_REF_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    value_ref: _containers.RepeatedCompositeFieldContainer[ValueRef]
    executor: ExecutorId
    def __init__(self, value_ref: _Optional[_Iterable[_Union[ValueRef, _Mapping]]] = ..., executor: _Optional[_Union[ExecutorId, _Mapping]] = ...) -> None: ...

class DisposeResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DisposeExecutorRequest(_message.Message):
    __slots__ = ("executor",)
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    executor: ExecutorId
    def __init__(self, executor: _Optional[_Union[ExecutorId, _Mapping]] = ...) -> None: ...

class DisposeExecutorResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("live_values", "executors", "pid")
    LIVE_VALUES_FIELD_NUMBER: _ClassVar[int]
    EXECUTORS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    live_values: int
    executors: int
    pid: int
    def __init__(self, live_values: _Optional[int] = ..., executors: _Optional[int] = ..., pid: _Optional[int] = ...) -> None: ...

class Caller(_message.Message):
    __slots__ = ("record", "first_client", "value_id", "compact")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    FIRST_CLIENT_FIELD_NUMBER: _ClassVar[int]
    VALUE_ID_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    record: bool
    first_client: int
    value_id: str
    compact: bool
    def __init__(self, record: bool = ..., first_client: _Optional[int] = ..., value_id: _Optional[str] = ..., compact: bool = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("executor", "event", "failure", "printed", "received", "answered", "is_on_exchange")
    class Clients(_message.Message):
        __slots__ = ("start", "stop")
        START_FIELD_NUMBER: _ClassVar[int]
        STOP_FIELD_NUMBER: _ClassVar[int]
        start: int
        stop: int
        def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...
    class Executor(_message.Message):
        __slots__ = ("id", "kind", "parent", "process", "pid", "thread", "placement", "positions", "detail", "counts", "failed", "bytes_sent", "bytes_received")
        class CountsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: int
            def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
        ID_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        PARENT_FIELD_NUMBER: _ClassVar[int]
        PROCESS_FIELD_NUMBER: _ClassVar[int]
        PID_FIELD_NUMBER: _ClassVar[int]
        THREAD_FIELD_NUMBER: _ClassVar[int]
        PLACEMENT_FIELD_NUMBER: _ClassVar[int]
        POSITIONS_FIELD_NUMBER: _ClassVar[int]
        DETAIL_FIELD_NUMBER: _ClassVar[int]
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        FAILED_FIELD_NUMBER: _ClassVar[int]
        BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
        BYTES_RECEIVED_FIELD_NUMBER: _ClassVar[int]
        id: str
        kind: str
        parent: str
        process: str
        pid: int
        thread: str
        placement: str
        positions: Report.Clients
        detail: str
        counts: _containers.ScalarMap[str, int]
        failed: bool
        bytes_sent: int
        bytes_received: int
        def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., parent: _Optional[str] = ..., process: _Optional[str] = ..., pid: _Optional[int] = ..., thread: _Optional[str] = ..., placement: _Optional[str] = ..., positions: _Optional[_Union[Report.Clients, _Mapping]] = ..., detail: _Optional[str] = ..., counts: _Optional[_Mapping[str, int]] = ..., failed: bool = ..., bytes_sent: _Optional[int] = ..., bytes_received: _Optional[int] = ...) -> None: ...
    class Printed(_message.Message):
        __slots__ = ("position", "text", "to_stdout")
        POSITION_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        TO_STDOUT_FIELD_NUMBER: _ClassVar[int]
        position: int
        text: str
        to_stdout: bool
        def __init__(self, position: _Optional[int] = ..., text: _Optional[str] = ..., to_stdout: bool = ...) -> None: ...
    class Event(_message.Message):
        __slots__ = ("id", "parent", "op", "executor", "placement", "positions", "thread", "start", "end", "label", "type", "bytes", "error")
        ID_FIELD_NUMBER: _ClassVar[int]
        PARENT_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        EXECUTOR_FIELD_NUMBER: _ClassVar[int]
        PLACEMENT_FIELD_NUMBER: _ClassVar[int]
        POSITIONS_FIELD_NUMBER: _ClassVar[int]
        THREAD_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        END_FIELD_NUMBER: _ClassVar[int]
        LABEL_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        id: int
        parent: int
        op: str
        executor: str
        placement: str
        positions: Report.Clients
        thread: str
        start: float
        end: float
        label: str
        type: str
        bytes: int
        error: str
        def __init__(self, id: _Optional[int] = ..., parent: _Optional[int] = ..., op: _Optional[str] = ..., executor: _Optional[str] = ..., placement: _Optional[str] = ..., positions: _Optional[_Union[Report.Clients, _Mapping]] = ..., thread: _Optional[str] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., label: _Optional[str] = ..., type: _Optional[str] = ..., bytes: _Optional[int] = ..., error: _Optional[str] = ...) -> None: ...
    class Failure(_message.Message):
        __slots__ = ("kind", "message", "step", "at_server", "clients", "client_lines", "line", "note", "worker")
        class ClientsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: int
            value: str
            def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
        class ClientLinesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: int
            value: _computation_pb2.SourceLine
            def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_computation_pb2.SourceLine, _Mapping]] = ...) -> None: ...
        KIND_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        STEP_FIELD_NUMBER: _ClassVar[int]
        AT_SERVER_FIELD_NUMBER: _ClassVar[int]
        CLIENTS_FIELD_NUMBER: _ClassVar[int]
        CLIENT_LINES_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        NOTE_FIELD_NUMBER: _ClassVar[int]
        WORKER_FIELD_NUMBER: _ClassVar[int]
        kind: str
        message: str
        step: str
        at_server: bool
        clients: _containers.ScalarMap[int, str]
        client_lines: _containers.MessageMap[int, _computation_pb2.SourceLine]
        line: _computation_pb2.SourceLine
        note: _containers.RepeatedScalarFieldContainer[str]
        worker: str
        def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., step: _Optional[str] = ..., at_server: bool = ..., clients: _Optional[_Mapping[int, str]] = ..., client_lines: _Optional[_Mapping[int, _computation_pb2.SourceLine]] = ..., line: _Optional[_Union[_computation_pb2.SourceLine, _Mapping]] = ..., note: _Optional[_Iterable[str]] = ..., worker: _Optional[str] = ...) -> None: ...
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    PRINTED_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    IS_ON_EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    executor: _containers.RepeatedCompositeFieldContainer[Report.Executor]
    event: _containers.RepeatedCompositeFieldContainer[Report.Event]
    failure: Report.Failure
    printed: _containers.RepeatedCompositeFieldContainer[Report.Printed]
    received: float
    answered: float
    is_on_exchange: bool
    def __init__(self, executor: _Optional[_Iterable[_Union[Report.Executor, _Mapping]]] = ..., event: _Optional[_Iterable[_Union[Report.Event, _Mapping]]] = ..., failure: _Optional[_Union[Report.Failure, _Mapping]] = ..., printed: _Optional[_Iterable[_Union[Report.Printed, _Mapping]]] = ..., received: _Optional[float] = ..., answered: _Optional[float] = ..., is_on_exchange: bool = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("envelope", "chunk", "abandoned")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ABANDONED_FIELD_NUMBER: _ClassVar[int]
    envelope: _containers.RepeatedCompositeFieldContainer[Envelope]
    chunk: bytes
    abandoned: bool
    def __init__(self, envelope: _Optional[_Iterable[_Union[Envelope, _Mapping]]] = ..., chunk: _Optional[bytes] = ..., abandoned: bool = ...) -> None: ...

class Envelope(_message.Message):
    __slots__ = ("number", "method", "body", "size", "code", "details")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    number: int
    method: str
    body: bytes
    size: _containers.RepeatedScalarFieldContainer[int]
    code: int
    details: str
    def __init__(self, number: _Optional[int] = ..., method: _Optional[str] = ..., body: _Optional[bytes] = ..., size: _Optional[_Iterable[int]] = ..., code: _Optional[int] = ..., details: _Optional[str] = ...) -> None: ...

class HelloRequest(_message.Message):
    __slots__ = ("driver", "max_value_bytes")
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    MAX_VALUE_BYTES_FIELD_NUMBER: _ClassVar[int]
    driver: str
    max_value_bytes: int
    def __init__(self, driver: _Optional[str] = ..., max_value_bytes: _Optional[int] = ...) -> None: ...

class HelloResponse(_message.Message):
    __slots__ = ("max_value_bytes", "max_kept_bytes", "lease_seconds", "now")
    MAX_VALUE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_KEPT_BYTES_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    max_value_bytes: int
    max_kept_bytes: int
    lease_seconds: float
    now: float
    def __init__(self, max_value_bytes: _Optional[int] = ..., max_kept_bytes: _Optional[int] = ..., lease_seconds: _Optional[float] = ..., now: _Optional[float] = ...) -> None: ...

class ForgetRequest(_message.Message):
    __slots__ = ("kept",)
    KEPT_FIELD_NUMBER: _ClassVar[int]
    kept: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, kept: _Optional[_Iterable[int]] = ...) -> None: ...
