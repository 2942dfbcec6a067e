"""The pairings of a factory and a compiler that several public functions hand out."""

from typing import Any, TypeVar

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.compiler.replace_secure import replace_secure_operators
from fedlab.executors.caching import CachingExecutor
from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.graphs.compiling.xla import XlaComputationFactory
from fedlab.runtime.contexts import AsyncExecutionContext, ExecutionContext
from fedlab.runtime.stacks.layout import Layout
from fedlab.runtime.stacks.leaves import LeafFn
from fedlab.runtime.stacks.local_stacks import local_executor_factory

C = TypeVar("C", ExecutionContext, AsyncExecutionContext)


def local(kind: type[C], *, caching: bool = False, **options: Any) -> C:
    """`options` are those of `local_executor_factory`."""

    def cached(device: Any) -> Any:
        return CachingExecutor(EagerTFExecutor(device))

    leaf: LeafFn = cached if caching else EagerTFExecutor
    context = kind(
        local_executor_factory(leaf_executor_fn=leaf, **options), transform_to_native_form
    )
    options.pop("reference_resolving_clients", None)
    name = "local" if kind is ExecutionContext else "local_async"
    return context.with_description(
        name, "in this process, clients side by side", **options, caching=caching
    )


def default() -> ExecutionContext:
    """`fl.contexts.local()`, without the imports of the other contexts."""
    return local(ExecutionContext)


def test(kind: type[C], layout: Layout) -> C:
    context = kind(
        local_executor_factory(**vars(layout)),
        lambda comp: transform_to_native_form(replace_secure_operators(comp)),
    )
    return context.with_description(
        "test", "in this process, simulating the secure operators", **vars(layout)
    )


def compiling(name: str, leaf: LeafFn, layout: Layout) -> ExecutionContext:
    factory = local_executor_factory(
        **vars(layout),
        support_sequence_ops=True,
        leaf_executor_fn=leaf,
        local_computation_factory=XlaComputationFactory(),
    )
    context = ExecutionContext(factory, transform_to_native_form)
    return context.with_description(
        name, f"in this process, compiled by {name.upper()}", **vars(layout)
    )
