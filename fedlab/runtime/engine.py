"""What the blocking and the async context share: compile, count the clients, run, try again."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.executors.data_descriptors import names_data
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.fastpaths import inline_call
from fedlab.frontend.computation import Computation
from fedlab.frontend.roster import Roster
from fedlab.kernel import call_state, caller_thread, engine
from fedlab.kernel.call_state import Site
from fedlab.language import source
from fedlab.language.errors import RetryableError, WorkerError
from fedlab.language.placements import CLIENTS
from fedlab.language.python_values import Argument
from fedlab.remote.pipeline import settled
from fedlab.runtime import call
from fedlab.runtime.invocation import CardinalityInferenceFn, Invocation
from fedlab.tracing import scopes

CompilerFn = Callable[[Computation], Computation]

DEFAULT_TIMEOUT = 60.0
_LONGEST_WAIT = 30.0
_UNWIND_SECONDS = 1.0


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
                f"Expected an ExecutorFactory such as local_executor_factory(), got {factory!r}."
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
        if self in call_state.current().engines or (
            self._running and source.is_below("script_ops.py")
        ):
            raise RuntimeError(
                f"{name} was called from a Python step, a callback, a data backend or an executor "
                "of a running computation, and could wait for its own thread for ever. Call it in "
                "another context, as with `with fl.contexts.reference():`."
            )

    def runs_inline(self, comp: Computation, arg: Any) -> bool:
        is_plain = self.factory.inline_leaf is not None and self._infer is None
        return is_plain and inline_call.suits(comp.to_building_block(), arg)

    def run_inline(self, invocation: Invocation, arg: Any) -> Any:
        with scopes.span("compile"):
            program = self._compiler.compile(invocation.comp).to_building_block()
        arguments, _ = invocation.read_arguments(arg)
        assert self.factory.inline_leaf
        with scopes.span("invoke"):
            value = inline_call.evaluate(
                self.factory.inline_leaf, program, arguments, invocation.at
            )
        return call.to_python(value, invocation.comp.type_signature.result, Roster(range(0), ""))

    def start(
        self,
        invocation: Invocation,
        arg: Any,
        waiting: caller_thread.CallerThreadQueue | None = None,
    ) -> concurrent.futures.Future[Any]:
        """Checks and compiles on the calling thread, and leaves long work to the runtime's."""
        with scopes.span("compile"):
            program = self._compiler.compile(invocation.comp)
        arguments, roster = invocation.read_arguments(arg, self._infer)
        with call_state.changed(caller=waiting):
            is_brief = not invocation.faults and self._is_brief(program, arguments, roster)
        work = self._run(invocation, waiting, program, arguments, roster)
        return _done_here(work) if is_brief else self._thread.submit(work)

    def _is_brief(
        self, program: Computation, arguments: Sequence[Argument], roster: Roster | None
    ) -> bool:
        leaf, node = self.factory.inline_leaf, program.to_building_block()
        if not (roster and leaf and self.factory.stand_in):
            return False
        return inline_call.suits_round(node, arguments, len(roster.labels), leaf)

    async def _run(
        self, invocation: Invocation, waiting: caller_thread.CallerThreadQueue | None, *job: Any
    ) -> Any:
        invocation.interrupt.install()
        self._running.add(invocation)
        call_state.update(caller=waiting, engines=(*call_state.current().engines, self))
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
                caller_thread.post(lambda: invocation.warn(message))

        began = time.monotonic()
        try:
            return await self._attempt(invocation, *job)
        except RetryableError as error:
            announce(error)
        import tenacity  # These are slow to import, and few calls get here.

        from fedlab.runtime.stacks.worker_health import heartbeat_timeout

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

    async def _attempt(
        self,
        invocation: Invocation,
        program: Computation,
        arguments: Sequence[Argument],
        roster: Roster | None,
    ) -> Any:
        if invocation.faults and roster is None:  # Only a stack knows the default count.
            async with self.factory.lease_for_call(None, lambda: False) as executor:
                roster = invocation.settle_roster(None, executor.num_clients or 0, program)
        if roster:
            arguments, roster = invocation.without_dropouts(arguments, roster)
        self._record_clients(invocation, roster, program)
        cardinalities = {CLIENTS: len(roster.labels)} if roster else {}
        with scopes.span("invoke"):
            reads_data = functools.partial(names_data, program, arguments)
            factory = self.factory
            if factory.stand_in and roster:
                node, clients = program.to_building_block(), len(roster.labels)
                is_training = invocation.comp.algorithm_info is not None
                factory = factory.stand_in(node, arguments, clients, is_training) or factory
            async with factory.lease_for_call(roster, reads_data) as executor:
                roster = invocation.settle_roster(roster, executor.num_clients or 0, program)
                everyone = range(len(roster.labels))
                try:
                    with call_state.changed(site=Site(None, everyone, labels=roster.labels)):
                        async with settled():
                            value = await engine.evaluate(
                                executor, program.to_building_block(), arguments, invocation.at
                            )
                except BaseException:
                    factory.clean_up_executor(cardinalities)
                    raise
        return call.to_python(value, invocation.comp.type_signature.result, roster)

    def _record_clients(
        self, invocation: Invocation, roster: Roster | None, program: Computation
    ) -> None:
        """Before any worker is asked, so that a call that reaches none still has its clients."""
        default = self.factory.clients_if_unreachable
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


def _done_here(work: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    try:
        future.set_result(contextvars.copy_context().run(inline_call.run, work))
    except asyncio.CancelledError:
        future.cancel()
    except Exception as error:
        future.set_exception(error)
    return future
