"""How a training tells a trace what its calls are."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from fedlab.kernel import call_state
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.records.algorithm_info import AlgorithmInfo, Batch


class Mark(NamedTuple):
    computation: object = None
    training_round: int | None = None
    after_round: int | None = None
    population: Sequence[Hashable] = ()
    on_batch: Callable[[Batch], None] | None = None


def describe(computation: BaseComputation, info: AlgorithmInfo) -> None:
    """From now on each call of it, also one made by hand, gets a `RoundSummary`."""
    computation.algorithm_info = info


def marked(
    computation: object,
    *,
    training_round: int | None = None,
    after_round: int | None = None,
    population: Sequence[Hashable] = (),
) -> contextlib.AbstractContextManager[None]:
    """In the block, a call of `computation` is that round, or the evaluation after that round."""
    return call_state.changed(round=Mark(computation, training_round, after_round, population))


def mark_of(computation: object) -> Mark:
    """Of a call that is made now."""
    mark = call_state.current().round
    return mark if mark and mark.computation is computation else Mark()


def batch_watcher() -> Callable[[Batch], None] | None:
    """While `Trace.batches` replays a client's step, that must call this with each batch."""
    return (call_state.current().round or Mark()).on_batch


def watched(on_batch: Callable[[Batch], None]) -> contextlib.AbstractContextManager[None]:
    return call_state.changed(round=Mark(on_batch=on_batch))
