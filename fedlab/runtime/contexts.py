"""The contexts that run computations on an executor stack."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import weakref
from collections.abc import Coroutine
from typing import Any, Self

from fedlab.executors.factory import ExecutorFactory
from fedlab.kernel import caller_thread
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.context_stack import Context, get_context_stack
from fedlab.language.errors import ComputationError, short_tracebacks
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.type_system import containers
from fedlab.runtime.engine import CompilerFn, Engine
from fedlab.runtime.invocation import CardinalityInferenceFn, Invocation


class ClosableContext(Context):
    """A context that a `with` block installs and then closes, and that can describe itself."""

    def __init__(self) -> None:
        self.is_closed = False
        self._installations: list[contextlib.AbstractContextManager[Any]] = []
        self._name = type(self).__name__
        self._summary = "on the stacks of its executor factory"
        self._options: dict[str, Any] = {}

    def with_description(self, name: str, summary: str, **options: object) -> Self:
        """Sets its name, its one-line summary and its options, and returns it."""
        self._name, self._summary = name, summary
        self._options = {option: value for option, value in options.items() if value}
        return self

    def close(self) -> None:
        """Cancels its calls, and releases its threads, sockets and processes."""
        self.is_closed = True

    def check_open(self) -> None:
        """Raises a `RuntimeError` if the context is closed."""
        if self.is_closed:
            raise RuntimeError(
                "This context is closed. Make a new one, as with fl.contexts.local()."
            )

    def __enter__(self) -> Self:
        self._installations.append(get_context_stack().install(self))
        return self._installations[-1].__enter__()

    def __exit__(self, *error: Any) -> None:
        self._installations.pop().__exit__(*error)
        if not self._installations:
            self.close()

    def description(self) -> str:
        """Returns its name and options, as a trace shows them."""
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"{self._name}({options})"

    def description_rows(self) -> list[tuple[str, str]]:
        """Returns the (name, text) rows of its table in a notebook."""
        return [("state", "closed" if self.is_closed else "open"), ("runs", self._summary)]

    def __repr__(self) -> str:
        return f"<fedlab context {self.description()}{', closed' if self.is_closed else ''}>"

    def _repr_html_(self) -> str:
        from fedlab.views.reprs.context import context_html

        return context_html(self.description(), self.description_rows())


class _EngineContext(ClosableContext):
    def __init__(
        self,
        executor_fn: ExecutorFactory,
        compiler_fn: CompilerFn | None = None,
        *,
        cardinality_inference_fn: CardinalityInferenceFn | None = None,
    ) -> None:
        super().__init__()
        self.engine = Engine(executor_fn, compiler_fn, cardinality_inference_fn)
        self._close = weakref.finalize(self, self.engine.close)

    @property
    def executor_factory(self) -> ExecutorFactory:
        """The factory that makes its stacks."""
        return self.engine.factory

    def close(self) -> None:
        super().close()
        self._close()


class ExecutionContext(_EngineContext):
    """A context in which a call returns its result. It works inside a running event loop too.

    Args:
        executor_fn: Makes the stacks, as `local_executor_factory()` does.
        compiler_fn: Rewrites each computation once, before its first call.
        cardinality_inference_fn: Counts clients that the arguments do not show, from the argument
            and its type.
    """

    def invoke(self, comp: BaseComputation, arg: object) -> PythonValue:
        self.check_open()
        invocation = Invocation(comp, self.description())
        self.engine.check_free_to_wait(comp.__name__)
        with invocation.recorded():
            if self.engine.runs_inline(invocation.comp, arg):
                return self.engine.run_inline(invocation, arg)
            waiting = caller_thread.CallerThreadQueue()
            future = self.engine.start(invocation, arg, waiting)
            try:
                waiting.serve_until(future, invocation.prints.show_if_slow)
            except BaseException:  # An interrupt, or the end of a debugger.
                self.engine.cancel(invocation, future)
                self.engine.wait_until_unwound(invocation)
                raise
            try:
                return future.result()
            except ComputationError as error:
                raise error.with_traceback(waiting.failed_frames or error.__traceback__) from None
            except concurrent.futures.CancelledError:
                raise RuntimeError("The context was closed while this call ran.") from None


class AsyncExecutionContext(_EngineContext):
    """A context in which a call returns a coroutine. Calls run at once, and await their arguments.

    Args:
        executor_fn: Makes the stacks, as `local_executor_factory()` does.
        compiler_fn: Rewrites each computation once, before its first call.
        cardinality_inference_fn: Counts clients that the arguments do not show, from the argument
            and its type.
    """

    def invoke(self, comp: BaseComputation, arg: object) -> Coroutine[None, None, PythonValue]:
        return self._invoke(Invocation(comp, self.description()), arg)

    async def _invoke(self, invocation: Invocation, arg: Any) -> Any:
        with short_tracebacks():
            arg = await _awaited(arg)
            self.check_open()
            with invocation.recorded():
                future = self.engine.start(invocation, arg)
                try:
                    return await asyncio.wrap_future(future)
                except asyncio.CancelledError:
                    self.engine.cancel(invocation, future)
                    raise


def _has_awaitable(value: Any) -> bool:
    return inspect.isawaitable(value) or any(map(_has_awaitable, _items(value)))


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):  # Its keys may be labels of any type.
        return list(value.values())
    if hasattr(value, "sequence_of"):  # Client data, whose datasets would import TensorFlow.
        return []
    return [item for _, item in containers.elements_of(value) or ()]


async def _awaited(value: Any) -> Any:
    if inspect.isawaitable(value):
        return await value
    if not _has_awaitable(value):
        return value
    items = await asyncio.gather(*map(_awaited, _items(value)))
    if isinstance(value, dict):
        return dict(zip(value, items, strict=True))
    names = structure.names(containers.from_container(value))
    return containers.build(containers.container_of(value) or structure.Struct, names, items)
