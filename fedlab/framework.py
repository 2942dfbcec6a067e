"""The parts of the runtime: the IR, the compiler, executors, their factories and contexts."""

from fedlab.compiler.bind_calls import bind_calls
from fedlab.compiler.explain import explain_compilation
from fedlab.compiler.fuse_local import fuse_local_functions
from fedlab.compiler.native_form import transform_to_native_form
from fedlab.compiler.normalize_all_equal import normalize_all_equal_bit
from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.compiler.remove_unused import remove_unused
from fedlab.compiler.replace_secure import replace_secure_intrinsics_with_bodies
from fedlab.executors.caching import CachingExecutor
from fedlab.executors.data import DataBackend, DataBackendExample, DataExecutor
from fedlab.executors.data_descriptors import (
    CardinalityFreeDataDescriptor,
    CreateDataDescriptor,
    DataDescriptor,
)
from fedlab.executors.eager_tf import EagerTFExecutor, EagerValue
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.iree import IreeExecutor
from fedlab.executors.sequence import SequenceExecutor
from fedlab.executors.sizing import SizingExecutor
from fedlab.executors.strategies import (
    FederatedComposingStrategy,
    FederatedResolvingStrategy,
)
from fedlab.executors.thread_delegating import ThreadDelegatingExecutor
from fedlab.executors.tracing import TracingExecutor
from fedlab.executors.xla import XlaExecutor
from fedlab.frontend.computation import Computation as ConcreteComputation
from fedlab.graphs.compiling.xla import XlaComputationFactory
from fedlab.graphs.data.specs import type_to_tf_tensor_specs
from fedlab.graphs.operators.arithmetic import TensorFlowComputationFactory
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.federating import FederatingExecutor
from fedlab.kernel.ingestable import CardinalityCarrying, Ingestable
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.language.context_stack import (
    Context,
    ContextStack,
    get_context_stack,
    set_default_context,
)
from fedlab.language.errors import CardinalityError, RetryableError
from fedlab.language.ir import (
    Block,
    Call,
    CompiledComputation,
    Data,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
)
from fedlab.language.ir import Node as ComputationBuildingBlock
from fedlab.language.placements import Placement as PlacementLiteral
from fedlab.language.python_values import infer_type as type_from_tensors
from fedlab.remote.executor import RemoteExecutor, RemoteValue
from fedlab.remote.service import ExecutorService
from fedlab.remote.stubs import (
    CHANNEL_OPTIONS,
    SERVER_OPTIONS,
    RemoteExecutorGrpcStub,
    RemoteExecutorStub,
)
from fedlab.runtime.contexts import (
    AsyncExecutionContext,
    ExecutionContext,
)
from fedlab.runtime.contexts import ExecutionContext as SyncExecutionContext
from fedlab.runtime.stacks.composing import ComposingExecutorFactory
from fedlab.runtime.stacks.factories import (
    ReconstructOnChangeExecutorFactory,
    ResourceManagingExecutorFactory,
)
from fedlab.runtime.stacks.leaves import UnplacedExecutorFactory
from fedlab.runtime.stacks.local_stacks import (
    local_executor_factory,
    thread_debugging_executor_factory,
)
from fedlab.runtime.stacks.remote_stacks import (
    remote_executor_factory,
    remote_executor_factory_from_stubs,
    worker_pool_executor_factory,
)
from fedlab.runtime.stacks.sizing_stacks import (
    SizeInfo,
    SizingExecutorFactory,
    sizing_executor_factory,
)
from fedlab.wire.limits import TooLargeError
from fedlab.wire.serialization import (
    deserialize_computation,
    deserialize_type,
    deserialize_value,
    serialize_computation,
    serialize_type,
    serialize_value,
)

__all__ = [
    "CHANNEL_OPTIONS",
    "SERVER_OPTIONS",
    "AsyncExecutionContext",
    "Block",
    "CachingExecutor",
    "Call",
    "CardinalityCarrying",
    "CardinalityError",
    "CardinalityFreeDataDescriptor",
    "CompiledComputation",
    "CompilerPipeline",
    "ComposingExecutorFactory",
    "ComputationBuildingBlock",
    "ConcreteComputation",
    "Context",
    "ContextStack",
    "CreateDataDescriptor",
    "Data",
    "DataBackend",
    "DataBackendExample",
    "DataDescriptor",
    "DataExecutor",
    "EagerTFExecutor",
    "EagerValue",
    "ExecutionContext",
    "Executor",
    "ExecutorFactory",
    "ExecutorService",
    "ExecutorValue",
    "FederatedComposingStrategy",
    "FederatedResolvingStrategy",
    "FederatingExecutor",
    "Ingestable",
    "Intrinsic",
    "IreeExecutor",
    "Lambda",
    "Literal",
    "PlacementLiteral",
    "ReconstructOnChangeExecutorFactory",
    "Reference",
    "ReferenceResolvingExecutor",
    "RemoteExecutor",
    "RemoteExecutorGrpcStub",
    "RemoteExecutorStub",
    "RemoteValue",
    "ResourceManagingExecutorFactory",
    "RetryableError",
    "Selection",
    "SequenceExecutor",
    "SizeInfo",
    "SizingExecutor",
    "SizingExecutorFactory",
    "Struct",
    "SyncExecutionContext",
    "TensorFlowComputationFactory",
    "ThreadDelegatingExecutor",
    "TooLargeError",
    "TracingExecutor",
    "UnplacedExecutorFactory",
    "XlaComputationFactory",
    "XlaExecutor",
    "bind_calls",
    "deserialize_computation",
    "deserialize_type",
    "deserialize_value",
    "explain_compilation",
    "fuse_local_functions",
    "get_context_stack",
    "local_executor_factory",
    "normalize_all_equal_bit",
    "remote_executor_factory",
    "remote_executor_factory_from_stubs",
    "remove_unused",
    "replace_secure_intrinsics_with_bodies",
    "serialize_computation",
    "serialize_type",
    "serialize_value",
    "set_default_context",
    "sizing_executor_factory",
    "thread_debugging_executor_factory",
    "transform_to_native_form",
    "type_from_tensors",
    "type_to_tf_tensor_specs",
    "worker_pool_executor_factory",
]
