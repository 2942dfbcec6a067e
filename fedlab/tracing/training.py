"""Tells a trace which round of a training a call belongs to."""

import contextlib
import contextvars
from collections.abc import Iterator

_current: contextvars.ContextVar[tuple[object, int | None, int | None]] = contextvars.ContextVar(
    "fedlab training round", default=(None, None, None)
)


@contextlib.contextmanager
def marked(
    computation: object, *, training_round: int | None = None, after_round: int | None = None
) -> Iterator[None]:
    """In the block, a call of `computation` is that round, or the evaluation after that round."""
    token = _current.set((computation, training_round, after_round))
    try:
        yield
    finally:
        _current.reset(token)


def rounds_of(computation: object) -> tuple[int | None, int | None]:
    """The `training_round` and the `after_round` of a call that is made now."""
    wanted, training_round, after_round = _current.get()
    return (training_round, after_round) if computation is wanted else (None, None)
