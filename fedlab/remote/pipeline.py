"""The operations of one call whose replies nobody has waited for yet."""

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from fedlab.kernel import call_state
from fedlab.language.errors import RetryableError


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    owner: object
    reply: concurrent.futures.Future[Any]
    take: Callable[[], Awaitable[object]]
    """Waits for the reply, adds it to the trace, and raises its error."""


@contextlib.asynccontextmanager
async def settled() -> AsyncIterator[None]:
    """Goes around the evaluation of a call, and ends when all its operations have been answered.

    `STREAMING` does not wait for most replies, and they hold errors and parts of the trace.
    Outside such a block, an operation that is being traced waits for its own reply.
    """
    deferred: list[Deferred] = []
    with call_state.changed(deferred=deferred):
        try:
            yield
            await settle()
        except RetryableError:
            raise
        except Exception:
            while deferred:  # The trace of a call that failed is complete too.
                with contextlib.suppress(Exception):
                    await settle()
            raise
        finally:
            for unanswered in deferred:
                unanswered.reply.cancel()


async def settle(owner: object = None) -> None:
    """Takes the replies that `owner`, or anyone, is owed in this call, oldest first."""
    deferred = call_state.current().deferred or []
    for operation in [each for each in deferred if owner in (None, each.owner)]:
        if operation in deferred:  # Another task may have taken it meanwhile.
            deferred.remove(operation)
            await operation.take()
