"""What the judges share: the ways to try an answer, and the hints for common mistakes."""

import contextlib
import reprlib
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import numpy as np
import pandas as pd

import fedlab as fl
from fedlab.executors.loop_thread import LoopThread
from fedlab.framework import Executor
from fedlab.frontend.computation import PolymorphicComputation
from fedlab.graphs import has_tensorflow, tf
from fedlab.views.analysis.disclosure import items_of
from fedlab.views.graphics.picture import Picture

Function = Callable[..., Any]


class Mistake(Exception):
    """The answer is wrong. The hint says what was seen and where to look, but not what to write."""

    def __init__(self, hint: str, evidence: Picture | pd.DataFrame | None = None) -> None:
        super().__init__(hint)
        self.evidence = evidence


def expect(holds: Any, hint: str) -> None:
    if not holds:
        raise Mistake(hint)


def expect_kind(answer: object, kind: object) -> None:
    """That it is what a judge's annotation asks for: a `Function`, a `type` or a computation."""
    if kind in (Function, type, fl.Computation):
        noun = "class" if kind is type else "function"
        expect(callable(answer), f"Pass the {noun} itself, without calling it. Got {show(answer)}.")
    if kind is fl.Computation:
        expect(
            not isinstance(answer, PolymorphicComputation),
            "Give the decorator the type of each parameter, so that the computation has a type.",
        )
        expect(
            isinstance(answer, fl.Computation),
            "This is a plain Python function. Keep the decorator, which makes it a computation.",
        )


def expect_types(answer: fl.Computation, takes: Any = None, gives: Any = None) -> None:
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


def expect_parameters(answer: fl.Computation, *types: Any) -> None:
    """By position, so that the parameters may have any names."""
    parameter, wanted = answer.type_signature.parameter, [fl.to_type(one) for one in types]
    expect(
        isinstance(parameter, fl.StructType)
        and len(parameter) == len(wanted)
        and all(own.is_assignable_from(one) for own, one in zip(parameter, wanted, strict=True)),
        f"Keep the parameters that the starter has. Its type is now `{answer.type_signature}`.",
    )


def _by_name(kind: fl.Type) -> fl.Type:
    """With named fields in one order, since the language matches them by name."""
    if isinstance(kind, fl.FederatedType):
        return fl.FederatedType(_by_name(kind.member), kind.placement, kind.all_equal)
    if not isinstance(kind, fl.StructType):
        return kind
    fields = [(name, _by_name(field)) for name, field in fl.structure.iter_elements(kind)]
    return fl.StructType(sorted(fields, key=lambda pair: pair[0] or ""))


def context_with(
    layer: Callable[[Executor], Executor],
    compiler: Function | None = fl.framework.transform_to_native_form,
) -> fl.framework.ExecutionContext:
    """A context that has `layer` on top of each leaf."""
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda device: layer(fl.framework.EagerTFExecutor(device))
    )
    return fl.framework.ExecutionContext(factory, compiler)


def traced(function: Function, *arguments: Any) -> tuple[Any, fl.Trace]:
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


def expect_rows_stayed(few: fl.Trace, many: fl.Trace, rows: Mapping[str, int], hint: str) -> None:
    """That no client sent its rows. It has `rows` of them in `few`, and ten times that in `many`.

    The evidence is a table, and not `server_view()`: that lists the rows under "Never left the
    clients" when what left is a copy of them.
    """
    sent, later = _bytes_out(few), _bytes_out(many)
    if later.isna().any():  # Only a dataset has a size that the trace cannot tell.
        raise Mistake(f"Your rows left the client: it sent a whole dataset. {hint}")
    counts = pd.Series(rows)
    sent, later = (sizes.reindex(counts.index, fill_value=0).astype(int) for sizes in (sent, later))
    client = str(counts.idxmax())
    if (later > sent).any():
        client = str((later - sent).idxmax())
        seen = f"With ten times the rows, {client} sent {later[client]:,} bytes in place of "
        seen += f"{sent[client]:,}."
    elif later[client] >= 10 * counts[client]:
        seen = f"{later[client]:,} bytes came from {client}, enough to hold all its "
        seen += f"{10 * counts[client]} rows."
    else:
        return
    left = [item for run in many.runs for item in items_of(run) if item.fate in ("up", "returned")]
    largest = max(left, key=lambda item: item.field.series.summary.sizes.sum())
    route = "went to the server" if largest.fate == "up" else "was handed back to the caller"
    calls = {
        call: pd.DataFrame({"rows": scale * counts, "bytes that left": sizes})
        for call, scale, sizes in (("first call", 1, sent), ("second call", 10, later))
    }
    raise Mistake(
        f"Your rows left the client, in `{largest.name}`, which {route}. {seen}\n{hint}",
        pd.concat(calls, axis=1),
    )


def _bytes_out(trace: fl.Trace) -> pd.Series:
    """By client, over all calls: what went to the server, and what the caller was handed."""
    table = trace.traffic()
    sizes = (table.bytes_up + table.bytes_returned).astype(float)
    return sizes.groupby(table.client).agg(lambda own: own.sum(skipna=False))


def show(value: Any) -> str:
    """A value as a student would write it, cut short."""
    shortener = reprlib.Repr()
    shortener.maxlist = shortener.maxtuple = shortener.maxdict = 8
    shortener.maxstring = shortener.maxother = 80
    return f"`{shortener.repr(_plain(value))}`"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) or (has_tensorflow() and tf.is_tensor(value)):
        return _plain(np.asarray(value).tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return float(f"{value:.5g}") if isinstance(value, float) else value
