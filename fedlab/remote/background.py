"""Work that gets a thread of its own, because in a pool it could queue behind a frozen worker."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(
    work: Callable[..., T], *args: Any, name: str = "fedlab-background"
) -> concurrent.futures.Future[T]:
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            outcome.set_result(work(*args))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=perform, name=name, daemon=True).start()
    return outcome
