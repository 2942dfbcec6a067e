"""The parts of the runtime, for those who read its programs or build stacks of their own."""

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.executors.base import Executor, ExecutorValue
from fedlab.executors.eager_tf import EagerTFExecutor, EagerValue
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.federating.executor import FederatingExecutor
from fedlab.executors.federating.strategies import (
    FederatedComposingStrategy,
    FederatedResolvingStrategy,
)
from fedlab.executors.reference_resolving import ReferenceResolvingExecutor
from fedlab.executors.thread_delegating import ThreadDelegatingExecutor
from fedlab.language.context_stack import Context, get_context_stack, set_default_context
from fedlab.language.errors import CardinalityError, RetryableError
from fedlab.language.ir import (
    Block,
    Call,
    CompiledComputation,
    Intrinsic,
    Lambda,
    Literal,
    Reference,
    Selection,
    Struct,
)
from fedlab.remote.executor import RemoteExecutor, RemoteValue
from fedlab.remote.service import ExecutorService
from fedlab.remote.stubs import RemoteExecutorGrpcStub, RemoteExecutorStub
from fedlab.runtime.contexts import (
    AsyncExecutionContext,
    ExecutionContext,
)
from fedlab.runtime.contexts import ExecutionContext as SyncExecutionContext
from fedlab.runtime.factories import (
    ReconstructOnChangeExecutorFactory,
    ResourceManagingExecutorFactory,
)
from fedlab.runtime.local_stacks import local_executor_factory, thread_debugging_executor_factory
from fedlab.runtime.remote_stacks import remote_executor_factory, remote_executor_factory_from_stubs

__all__ = [
    "AsyncExecutionContext",
    "Block",
    "Call",
    "CardinalityError",
    "CompiledComputation",
    "CompilerPipeline",
    "Context",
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
    "Intrinsic",
    "Lambda",
    "Literal",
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
    "Struct",
    "SyncExecutionContext",
    "ThreadDelegatingExecutor",
    "get_context_stack",
    "local_executor_factory",
    "remote_executor_factory",
    "remote_executor_factory_from_stubs",
    "set_default_context",
    "thread_debugging_executor_factory",
    "transform_to_native_form",
]
