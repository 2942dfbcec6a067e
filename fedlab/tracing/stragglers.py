"""The wait for clients that `fl.faults` makes late. It comes when the server first needs them."""

import asyncio
import time

from fedlab.kernel import call_state
from fedlab.tracing import scopes


async def wait() -> None:
    if waits := call_state.current().delays:
        name, seconds = waits.pop()
        with scopes.span(name):
            await asyncio.sleep(seconds)


def wait_on_this_thread() -> None:
    if waits := call_state.current().delays:
        name, seconds = waits.pop()
        with scopes.span(name):
            time.sleep(seconds)
