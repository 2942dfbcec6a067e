"""What the blocking and the async context share: compile, count the clients, run, try again."""

import concurrent.futures
import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tenacity

from fedlab.compiler.pipeline import CompilerPipeline
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.frontend import conversion
from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster, infer_roster
from fedlab.language import ir, source, types
from fedlab.language.errors import CardinalityError, RetryableError, WorkerError
from fedlab.language.interrupts import Interrupt
from fedlab.language.placements import CLIENTS
from fedlab.records.model import Run
from fedlab.runtime import call
from fedlab.tracing import scopes, sessions
from fedlab.tracing.recorder import Recorder, describe_error, now
from fedlab.tracing.sites import Site, working_at

CompilerFn = Callable[[Computation], Computation]
CardinalityInferenceFn = Callable[[Any, types.Type], Cardinalities]

DEFAULT_TIMEOUT = 60.0
_LONGEST_WAIT = 30.0
_UNWIND_SECONDS = 1.0


class Invocation:
    """One call. It is made where the user calls, so it knows the line and who is recording."""

    def __init__(self, comp: Computation, context_name: str) -> None:
        if not isinstance(comp, Computation):
            raise TypeError(f"Expected a computation with a type signature, not {comp!r}.")
        self.comp = comp
        self.at = source.caller()
        self.interrupt = Interrupt()
        self.unwound: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._logs = sessions.listeners()
        self.run = Run(
            name=comp.__name__,
            signature=str(comp.type_signature),
            computation=comp._serial,
            context=context_name,
            source=self.at,
        )

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        recorder = Recorder(self.run) if self._logs else None
        self.run.start = now()
        try:
            with scopes.entered(scopes.Scope(recorder)):
                yield
        except BaseException as error:
            self.run.error = describe_error(error)
            raise
        finally:
            if recorder:
                sessions.publish(recorder.finish(), self._logs)

    def warn(self, message: str) -> None:
        file, line = (self.at.file, self.at.line) if self.at else (__file__, 0)
        warnings.warn_explicit(message, UserWarning, file, line)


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
        self.closed = False
        self.resources = contextlib.ExitStack()
        self._compiler = CompilerPipeline(compiler_fn or (lambda comp: comp))
        self._infer = infer
        self._thread = LoopThread("fedlab-runtime")
        self._running: set[Invocation] = set()

    def start(self, invocation: Invocation, arg: Any) -> concurrent.futures.Future[Any]:
        """Checks and compiles on the calling thread, and leaves the rest to the runtime's."""
        if self.closed:
            raise RuntimeError(
                "This context is closed. Make a new one, as with fl.contexts.local()."
            )
        comp = invocation.comp
        with scopes.span("compile"):
            program = self._compiler.compile(comp)
        given = comp._parameters.arguments(arg)
        roster = self._roster(comp, arg, given)
        labels = roster.labels if roster else None
        arguments = []
        for item in given:
            subject = f"The argument {item.name!r} of {comp.__name__}"
            value = conversion.convert(item.value, item.type, subject, labels)
            arguments.append(dataclasses.replace(item, value=value))
        return self._thread.submit(self._run(invocation, program, arguments, roster))

    def _roster(self, comp: Computation, arg: Any, given: Sequence[Argument]) -> Roster | None:
        roster, parameter = infer_roster(given), comp.type_signature.parameter
        count = None
        if self._infer and parameter is not None:
            count = self._infer(arg, parameter).get(CLIENTS)
        if count is None:
            return roster
        if roster and len(roster.labels) != count:
            raise CardinalityError(
                f"cardinality_inference_fn counts {count} clients, but the {roster.origin} has "
                f"{len(roster.labels)}."
            )
        return roster or Roster(range(count), "cardinality_inference_fn")

    async def _run(self, invocation: Invocation, *job: Any) -> Any:
        invocation.interrupt.install()
        self._running.add(invocation)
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
        cardinalities = {CLIENTS: len(roster.labels)} if roster else {}
        with scopes.span("invoke"), self.factory._lease(cardinalities) as executor:
            roster = roster or _default_roster(executor.num_clients or 0, program, invocation)
            invocation.run.clients, invocation.run.clients_from = roster.labels, roster.origin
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
        self.closed = True
        for invocation in list(self._running):
            invocation.interrupt.fire()
        self._thread.close()
        try:
            self.factory.close()
        finally:
            self.resources.close()


def _default_roster(count: int, program: Computation, invocation: Invocation) -> Roster:
    nodes = ir.walk(program.to_building_block())
    if not any(CLIENTS in types.placements_in(node.type_signature) for node in nodes):
        return Roster(range(count), "default_num_clients" if count else "")
    if count:
        return Roster(range(count), "default_num_clients")
    invocation.warn(
        f"{program.__name__} uses CLIENTS, but no argument says how many there are, so it runs "
        "with none. Set the count with fl.contexts.local(default_num_clients=4), or with "
        "%fedlab local --default-num-clients 4."
    )
    return Roster(range(0), "no argument at CLIENTS, and no default_num_clients")
