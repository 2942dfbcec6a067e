"""What the judges share: the ways to try an answer, and the hints for common mistakes."""

import contextlib
import reprlib
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.executors.loop_thread import LoopThread
from fedlab.frontend.computation import PolymorphicComputation
from fedlab.views.picture import Picture


class Mistake(Exception):
    """The answer is wrong. The hint says what was seen and where to look, but not what to write."""

    def __init__(self, hint: str, picture: Picture | None = None) -> None:
        super().__init__(hint)
        self.picture = picture


def expect(holds: Any, hint: str) -> None:
    if not holds:
        raise Mistake(hint)


def expect_function(answer: Any) -> None:
    expect(callable(answer), f"Pass the function itself, without calling it. Got {show(answer)}.")


def expect_computation(answer: Any, takes: Any = None, gives: Any = None) -> None:
    """That it is a computation, and of these types where they are given."""
    expect_function(answer)
    expect(
        not isinstance(answer, PolymorphicComputation),
        "Give the decorator the type of each parameter, so that the computation has a type.",
    )
    expect(
        isinstance(answer, fl.Computation),
        "This is a plain Python function. Keep the decorator, which makes it a computation.",
    )
    signature = answer.type_signature
    if takes is not None:
        takes, parameter = fl.to_type(takes), signature.parameter
        expect(
            parameter is not None and parameter.is_assignable_from(takes),
            f"It should take `{takes}`, and its type is `{signature}`.",
        )
    if gives is not None:
        gives = fl.to_type(gives)
        expect(
            _by_name(gives).is_assignable_from(_by_name(signature.result)),
            f"It should give `{gives}`, and it gives `{signature.result}`.",
        )


def _by_name(kind: fl.Type) -> fl.Type:
    """With named fields in one order, since the language matches them by name."""
    if isinstance(kind, fl.FederatedType):
        return fl.FederatedType(_by_name(kind.member), kind.placement, kind.all_equal)
    if not isinstance(kind, fl.StructType):
        return kind
    fields = [(name, _by_name(field)) for name, field in fl.structure.iter_elements(kind)]
    return fl.StructType(sorted(fields, key=lambda pair: pair[0] or ""))


def traced(function: Callable[..., Any], *arguments: Any) -> tuple[Any, fl.Trace]:
    with fl.trace() as trace:
        return function(*arguments), trace


def awaited(work: Coroutine[Any, Any, Any]) -> Any:
    """Runs it on another thread, since a notebook's own event loop is busy with the cell."""
    with contextlib.closing(LoopThread("fedlab-check")) as thread:
        return thread.submit(work).result()


def is_close(got: Any, wanted: Any, tolerance: float = 1e-4) -> bool:
    """Whether two structures of numbers have one layout and nearly the same numbers."""
    if isinstance(wanted, Mapping):
        alike = isinstance(got, Mapping) and got.keys() == wanted.keys()
        return alike and all(is_close(got[key], wanted[key], tolerance) for key in wanted)
    if isinstance(wanted, list | tuple) and isinstance(got, list | tuple):
        pairs = zip(got, wanted, strict=False)
        return len(got) == len(wanted) and all(is_close(*pair, tolerance) for pair in pairs)
    try:
        alike = np.shape(got) == np.shape(wanted)
        return alike and np.allclose(got, wanted, rtol=tolerance, atol=tolerance)
    except (TypeError, ValueError):
        return False


def expect_close(got: Any, wanted: Any, case: str, hint: str = "", tolerance: float = 1e-4) -> None:
    """`case` begins the sentence, as in "For readings of 1 and 2"."""
    if not is_close(got, wanted, tolerance):
        raise Mistake(f"{case} it gave {show(got)}, and should give {show(wanted)}. {hint}".strip())


def bytes_up(trace: fl.Trace) -> int:
    """The most that one client sent in one call, counting a result that was left at the clients."""
    table = trace.traffic()
    return int((table.bytes_up + table.bytes_returned).max()) if len(table) else 0


def expect_rows_stayed(few: fl.Trace, many: fl.Trace, hint: str) -> None:
    """Given the traces of a call on few rows and of one on many, that no client sent more."""
    if many.traffic()[["bytes_up", "bytes_returned"]].isna().any(axis=None):
        # Only a dataset has a size that the trace cannot tell.
        raise Mistake(
            f"Your rows left the client: it sent a whole dataset. {hint}", many.server_view()
        )
    if bytes_up(many) > bytes_up(few):
        raise Mistake(
            f"Your rows left the client: with more rows it sent {bytes_up(many):,} bytes in place "
            f"of {bytes_up(few):,}. {hint}",
            many.server_view(),
        )


def show(value: Any) -> str:
    """A value as a student would write it, cut short."""
    shortener = reprlib.Repr()
    shortener.maxlist = shortener.maxtuple = shortener.maxdict = 8
    shortener.maxstring = shortener.maxother = 80
    return f"`{shortener.repr(_plain(value))}`"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return float(f"{value:.5g}") if isinstance(value, float) else value
