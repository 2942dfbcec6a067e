"""What the blocking and the async context share: compile, count the clients, run, try again."""

import concurrent.futures
import contextlib
import contextvars
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import tenacity

from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.executors.base import Executor
from fedlab.executors.data_descriptors import names_data
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster
from fedlab.language import errands, source
from fedlab.language.errors import RetryableError, WorkerError
from fedlab.language.placements import CLIENTS
from fedlab.remote.pipeline import settled
from fedlab.runtime import call
from fedlab.runtime.invocation import CardinalityInferenceFn, Invocation
from fedlab.runtime.remote_factory import RemoteExecutorFactory
from fedlab.runtime.worker_health import heartbeat_timeout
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
            return await self._persist(invocation, *job)
        finally:
            self._running.remove(invocation)
            invocation.unwound.set_result(None)

    async def _persist(self, invocation: Invocation, *job: Any) -> Any:
        """Tries again after each loss, until `timeout` has passed since the first."""
        announced = ""

        def announce(error: BaseException | None) -> None:
            nonlocal announced
            message = f"{error} Trying the call again, for up to {self.timeout:g} s."
            if message != announced:
                announced = message
                errands.post(lambda: invocation.warn(message))

        began = time.monotonic()
        try:
            return await self._attempt(invocation, *job)
        except RetryableError as error:
            announce(error)
        # A frozen worker was lost some time before that was noticed.
        deadline = max(began, time.monotonic() - heartbeat_timeout(self.timeout)) + self.timeout
        doubling = tenacity.wait_exponential(multiplier=0.1, max=_LONGEST_WAIT)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            wait=lambda state: max(0.0, min(doubling(state), deadline - time.monotonic())),
            stop=lambda _: time.monotonic() >= deadline,
            before_sleep=lambda state: announce(
                state.outcome.exception() if state.outcome else None
            ),
            reraise=True,
        )
        try:
            return await retrying(self._attempt, invocation, *job)
        except RetryableError as error:
            raise WorkerError(f"{error} Gave up after the timeout of {self.timeout:g} s.") from None

    @contextlib.asynccontextmanager
    async def _stack(
        self, roster: Roster | None, reads_data: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[Executor]:
        if isinstance(self.factory, RemoteExecutorFactory):
            async with self.factory._lease_for_call(roster, reads_data) as executor:
                yield executor
            return
        if roster and roster.ties:
            raise ValueError(
                "The descriptor ties clients to workers, but this context has none. Leave out "
                "`workers`, or use a context such as fl.contexts.localhost(data_backend=...)."
            )
        with self.factory._lease({CLIENTS: len(roster.labels)} if roster else {}) as executor:
            yield executor

    async def _attempt(
        self,
        invocation: Invocation,
        program: Computation,
        arguments: Sequence[Argument],
        roster: Roster | None,
    ) -> Any:
        if invocation.faults and roster is None:  # Only a stack knows the default count.
            async with self._stack(None) as executor:
                roster = invocation.settle_roster(None, executor.num_clients or 0, program)
        if roster:
            arguments, roster = invocation.without_dropouts(arguments, roster)
        self._record_clients(invocation, roster, program)
        cardinalities = {CLIENTS: len(roster.labels)} if roster else {}
        with scopes.span("invoke"):
            async with self._stack(roster, lambda: names_data(program, arguments)) as executor:
                roster = invocation.settle_roster(roster, executor.num_clients or 0, program)
                everyone = range(len(roster.labels))
                try:
                    with working_at(Site(None, everyone, labels=roster.labels)):
                        async with settled():
                            value = await call.evaluate(executor, program, arguments, invocation.at)
                except BaseException:
                    self.factory.clean_up_executor(cardinalities)
                    raise
        return call.to_python(value, invocation.comp.type_signature.result, roster)

    def _record_clients(
        self, invocation: Invocation, roster: Roster | None, program: Computation
    ) -> None:
        """Before any worker is asked, so that a call that reaches none still has its clients."""
        default = 0
        if isinstance(self.factory, RemoteExecutorFactory):
            default = self.factory._options.default_num_clients
        if roster or default:
            invocation.settle_roster(roster, default, program)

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
