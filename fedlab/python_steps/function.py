"""The local function that is the user's own Python."""

import contextlib
import dataclasses
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fedlab.kernel import call_state, interrupts, local_function
from fedlab.language import ir, source
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine
from fedlab.language.support.debuggers import breakpoints_heeded
from fedlab.language.types import FunctionType
from fedlab.python_steps import output, running, values


@dataclasses.dataclass(frozen=True)
class Code:
    """A function with what it takes to call it. Its `signature` has the Python containers."""

    function: Callable[..., Any]
    signature: FunctionType
    names: tuple[str, ...]
    """Of its parameters. With several, each is a field of the signature's."""
    positional: int
    """How many of them are passed by position."""
    is_inferred: bool = False
    """Whether the result's type came from a trial."""
    only_reads: bool = False
    """Whether it is known to change no argument, and so needs no copies."""
    source_hash: str = ""
    """Of its module's text, for a worker that imports it from a file of its own."""
    lines: Mapping[tuple[str, int], SourceLine] = dataclasses.field(default_factory=dict)
    """In a worker, which has neither the notebook's cells nor their names."""

    def apply(self, argument: Any) -> Any:
        """What the function returns for a value in the runtime's form."""
        parameter: Any = self.signature.parameter
        pairs = zip(argument, parameter, strict=True) if len(self.names) > 1 else ()
        given = [
            values.for_python(*pair, copies=not self.only_reads)
            for pair in ([(argument, parameter)] if len(self.names) == 1 else pairs)
        ]
        named = zip(self.names[self.positional :], given[self.positional :], strict=True)
        with _inside_a_step():
            return self.function(*given[: self.positional], **dict(named))

    def run(self, argument: Any) -> Any:
        """The checked result. The user's errors pass unchanged."""
        with output.heard_by(_listener()), breakpoints_heeded():
            result = self.apply(argument)
            try:
                with _inside_a_step():  # A generator runs only now.
                    return values.from_python(result, self.signature.result)
            except values.WrongResult as wrong:
                hint = " That type came from a trial on zeros. Pass `returns=` to give another."
                reason = f"{wrong}{hint * self.is_inferred}"
        raise ComputationError(reason)

    def itself(self) -> "Code":
        return self

    def line_at(self, path: str, line: int) -> SourceLine:
        return self.lines.get((path, line)) or source.line_at(path, line)


class PythonFunction(ir.LocalFunction):
    """`load` gives its code. A process that only passes the function on never calls that."""

    def __init__(
        self,
        load: Callable[[], Code],
        signature: FunctionType,
        name: str,
        location: SourceLine | None,
    ) -> None:
        super().__init__(signature, name, location)
        self.load = load
        self._identity = uuid.uuid4().hex  # Nothing can tell whether two functions do the same.

    def _content(self) -> object:
        return self._identity


def calls_python(function: ir.Node) -> bool:
    return any(isinstance(node, PythonFunction) for node in ir.walk(function))


@local_function.call.register
def _call(function: PythonFunction, argument: Any) -> Any:
    def work() -> Any:
        interrupts.check()
        code = function.load()
        try:
            return code.run(argument)
        except (Exception, SystemExit) as error:
            failure = running.as_failure(error, code.line_at)
        if isinstance(failure, ComputationError):
            failure.source = failure.source or function.location
        raise failure

    return running.for_the_user(work)


def _listener() -> output.Listener | None:
    state = call_state.current()
    hear = state.on_print
    if hear is None or state.caller is None:
        return hear

    def show_at_once(text: str, to_stdout: bool) -> None:
        """Clients take turns, so nothing needs sorting, and a `breakpoint()` may come next."""
        hear(text, to_stdout)
        state.prints.show()

    return show_at_once


class _Thread(threading.local):
    is_inside = False


_thread = _Thread()


def is_running() -> bool:
    """Whether this is the code of a Python step."""
    return _thread.is_inside


@contextlib.contextmanager
def _inside_a_step() -> Iterator[None]:
    outer, _thread.is_inside = _thread.is_inside, True
    try:
        yield
    finally:
        _thread.is_inside = outer
