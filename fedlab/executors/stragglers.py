"""The wait for clients that `fl.faults` makes late. It comes when the server first needs them."""

import asyncio
import contextvars
import time

from fedlab.tracing import scopes

# What the trace calls the wait, and its seconds. The list is emptied by whoever waits.
pending: contextvars.ContextVar[list[tuple[str, float]] | None] = contextvars.ContextVar(
    "fedlab stragglers", default=None
)


async def wait() -> None:
    if waits := pending.get():
        name, seconds = waits.pop()
        with scopes.span(name):
            await asyncio.sleep(seconds)


def wait_on_this_thread() -> None:
    if waits := pending.get():
        name, seconds = waits.pop()
        with scopes.span(name):
            time.sleep(seconds)
