"""Tells a trace which round of a training a call belongs to."""

import contextlib

from fedlab.kernel import call_state


def marked(
    computation: object, *, training_round: int | None = None, after_round: int | None = None
) -> contextlib.AbstractContextManager[None]:
    """In the block, a call of `computation` is that round, or the evaluation after that round."""
    return call_state.changed(round=(computation, training_round, after_round))


def rounds_of(computation: object) -> tuple[int | None, int | None]:
    """The `training_round` and the `after_round` of a call that is made now."""
    wanted, training_round, after_round = call_state.current().round
    return (training_round, after_round) if computation is wanted else (None, None)
