"""What the blocking and the async context share: compile, count the clients, run, try again."""

import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import tenacity

from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster
from fedlab.language import errands, source
from fedlab.language.errors import RetryableError, WorkerError
from fedlab.language.placements import CLIENTS
from fedlab.runtime import call
from fedlab.runtime.invocation import CardinalityInferenceFn, Invocation
from fedlab.tracing import scopes
from fedlab.tracing.sites import Site, working_at

CompilerFn = Callable[[Computation], Computation]

DEFAULT_TIMEOUT = 60.0
_LONGEST_WAIT = 30.0
_UNWIND_SECONDS = 1.0

_engines_waiting: contextvars.ContextVar[tuple["Engine", ...]] = contextvars.ContextVar(
    "fedlab engines", default=()
)


class Engine:
    """Runs calls on an event loop of its own, so that the caller may be inside any other."""

    def __init__(
        self,
        factory: ExecutorFactory,
        compiler_fn: CompilerFn | None,
        infer: CardinalityInferenceFn | None,
    ) -> None:
        if not isinstance(factory, ExecutorFactory):
            raise TypeError(
                f"Expected an ExecutorFactory such as local_executor_factory(), not {factory!r}."
            )
        self.factory = factory
        self.timeout = DEFAULT_TIMEOUT
        self.resources = contextlib.ExitStack()
        self._compiler = CompilerPipeline(compiler_fn or (lambda comp: comp))
        self._infer = infer
        self._thread = LoopThread("fedlab-runtime")
        self._running: set[Invocation] = set()

    def check_free_to_wait(self, name: str) -> None:
        """Refuses a blocking call from code that a running call is itself waiting for."""
        if self in _engines_waiting.get() or (self._running and source.is_below("script_ops.py")):
            raise RuntimeError(
                f"{name} was called from a Python callback, a data backend or an executor of a "
                "running computation, and could wait for its own thread for ever. Call it in "
                "another context, as with `with fl.contexts.reference():`."
            )

    def start(
        self, invocation: Invocation, arg: Any, waiting: errands.Errands | None = None
    ) -> concurrent.futures.Future[Any]:
        """Checks and compiles on the calling thread, and leaves the rest to the runtime's."""
        with scopes.span("compile"):
            program = self._compiler.compile(invocation.comp)
        arguments, roster = invocation.read_arguments(arg, self._infer)
        return self._thread.submit(self._run(invocation, waiting, program, arguments, roster))

    async def _run(self, invocation: Invocation, waiting: errands.Errands | None, *job: Any) -> Any:
        invocation.interrupt.install()
        errands.current.set(waiting)
        self._running.add(invocation)
        _engines_waiting.set((*_engines_waiting.get(), self))
        try:
            try:
                return await self._attempt(invocation, *job)
            except RetryableError as error:
                invocation.warn(f"{error} Trying the call again, for up to {self.timeout:g} s.")
            return await self._retry(invocation, *job)
        finally:
            self._running.remove(invocation)
            invocation.unwound.set_result(None)

    async def _retry(self, *job: Any) -> Any:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            wait=tenacity.wait_exponential(multiplier=0.1, max=_LONGEST_WAIT),
            stop=tenacity.stop_before_delay(self.timeout),
            reraise=True,
        )
        try:
            return await retrying(self._attempt, *job)
        except RetryableError as error:
            raise WorkerError(
                f"{error} Gave up within the timeout of {self.timeout:g} s."
            ) from None

    async def _attempt(
        self,
        invocation: Invocation,
        program: Computation,
        arguments: Sequence[Argument],
        roster: Roster | None,
    ) -> Any:
        if invocation.faults and roster is None:  # Only a stack knows the default count.
            with self.factory._lease({}) as executor:
                roster = invocation.settle_roster(None, executor.num_clients or 0, program)
        if roster:
            arguments, roster = invocation.without_dropouts(arguments, roster)
        cardinalities = {CLIENTS: len(roster.labels)} if roster else {}
        with scopes.span("invoke"), self.factory._lease(cardinalities) as executor:
            roster = invocation.settle_roster(roster, executor.num_clients or 0, program)
            everyone = range(len(roster.labels))
            try:
                with working_at(Site(None, everyone, labels=roster.labels)):
                    value = await call.evaluate(executor, program, arguments, invocation.at)
            except BaseException:
                self.factory.clean_up_executor(cardinalities)
                raise
        return call.to_python(value, invocation.comp.type_signature.result, roster)

    def cancel(self, invocation: Invocation, future: concurrent.futures.Future[Any]) -> None:
        future.cancel()
        invocation.interrupt.fire()

    def wait_until_unwound(self, invocation: Invocation) -> None:
        """Gives a cancelled call a moment to mark its events, before its trace is handed out."""
        if invocation in self._running:
            concurrent.futures.wait([invocation.unwound], _UNWIND_SECONDS)

    def close(self) -> None:
        for invocation in list(self._running):
            invocation.interrupt.fire()
        self._thread.close()
        try:
            self.factory.close()
        finally:
            self.resources.close()
