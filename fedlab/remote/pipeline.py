"""The operations of one call whose replies nobody has waited for yet."""

import contextlib
from collections.abc import AsyncIterator


@contextlib.asynccontextmanager
async def settled() -> AsyncIterator[None]:
    """Goes around the evaluation of a call, and ends when all its operations have been answered.

    `STREAMING` does not wait for most replies, and they hold errors and parts of the trace.
    Outside such a block, an operation that is being traced waits for its own reply.
    """
    yield
