"""How a training tells a trace what its calls are."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

from fedlab.kernel import call_state
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.records.captured.values import Captured
from fedlab.records.model import Step
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Batch
from fedlab.records.summaries.summarizing import Summarizer
from fedlab.tracing import snapshot

_BYTES_READ_AT_ONCE = 128 * 2**20


class Mark(NamedTuple):
    """The `round` of the `CallState`: before a call, during it, or during its replay."""

    computation: object = None
    training_round: int | None = None
    after_round: int | None = None
    population: Sequence[Hashable] = ()
    is_recorded: bool = True
    summarizer: Summarizer | None = None
    on_batch: Callable[[Batch], None] | None = None


_UNMARKED = Mark()


def _current() -> Mark:
    return call_state.current().round or _UNMARKED


def describe(computation: BaseComputation, info: AlgorithmInfo) -> None:
    """From now on each call of it, also one made by hand, gets a `RoundSummary`."""
    computation.algorithm_info = info


def info_of(computation: BaseComputation) -> AlgorithmInfo | None:
    return cast("AlgorithmInfo | None", computation.algorithm_info)


def marked(
    computation: object,
    *,
    training_round: int | None = None,
    after_round: int | None = None,
    population: Sequence[Hashable] = (),
) -> contextlib.AbstractContextManager[None]:
    """In the block, a call of `computation` is that round, or the evaluation after that round."""
    return call_state.changed(round=Mark(computation, training_round, after_round, population))


def unrecorded() -> contextlib.AbstractContextManager[None]:
    """The calls in the block go into no trace."""
    return call_state.changed(round=Mark(is_recorded=False))


def mark_of(computation: BaseComputation) -> Mark:
    """Of a call that is made now."""
    mark, info = _current(), info_of(computation)
    if mark.is_recorded and mark.computation is not computation:
        mark = _UNMARKED
    return mark._replace(summarizer=Summarizer(info, mark.population)) if info else mark


def batch_watcher() -> Callable[[Batch], None] | None:
    """While `Trace.batches` replays a client's step, that must call this with each batch."""
    return _current().on_batch


def watched(on_batch: Callable[[Batch], None]) -> contextlib.AbstractContextManager[None]:
    return call_state.changed(round=Mark(on_batch=on_batch))


async def summarize_unkept(step: Step, result: Any, captured: Captured) -> None:
    """If the clients' results had no room, it reads them again for the summary, a few at a time."""
    summarizer = _current().summarizer
    if not summarizer or step.name != summarizer.info.step:
        return
    if all(series.is_complete for series in captured.series):
        return
    count, first = captured.series[0].count, call_state.current_site().holds.start
    size = sum(int(series.summary.sizes.max()) for series in captured.series)
    at_once = max(1, _BYTES_READ_AT_ONCE // max(size, 1))
    for start in range(0, count, at_once):
        some = tuple(range(start, min(start + at_once, count)))
        for position, rows in zip(some, await snapshot.rows_of(result, some), strict=True):
            summarizer.note_unkept(first + position, captured.type, rows)
