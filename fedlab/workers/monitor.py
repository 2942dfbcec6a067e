"""The widget that shows a context's workers. Between cells, its page asks for the current state."""

from __future__ import annotations

import concurrent.futures
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from fedlab.remote.background import in_background
from fedlab.views.explorer import assets
from fedlab.workers.ticker import CellTicker

if TYPE_CHECKING:
    from fedlab.workers.context import Worker, WorkerContext

_ANSWER_SECONDS = 0.2  # The kernel waits no longer for a worker that may be frozen.
_OFFERED = {
    "running": ("kill", "pause", "restart"),
    "silent": ("kill", "pause", "restart"),
    "paused": ("kill", "resume", "restart"),
    "dead": ("restart",),
}


class Monitor(anywidget.AnyWidget):
    """A widget that shows the workers of a context, with buttons to kill, pause and restart them.

    Attributes:
        rows: A dict for each worker, with its `name`, `state`, `pid` and number of `values`.
    """

    _esm = assets.script("connection") + Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")

    rows: traitlets.List[dict[str, object]] = traitlets.List().tag(sync=True)
    _title = traitlets.Unicode().tag(sync=True)
    _problem = traitlets.Unicode().tag(sync=True)

    _ticker: CellTicker | None = None

    def __init__(self, context: WorkerContext[Any]) -> None:
        super().__init__(_title=context.description())
        self._context = context
        self._status_requests: dict[Worker, concurrent.futures.Future[Any]] = {}
        self._actions: dict[Worker, concurrent.futures.Future[None]] = {}
        self._seen: dict[Worker, tuple[str, int | None, int | None]] = {}
        self._lock = threading.RLock()
        self.refresh()
        self.on_msg(self._on_message)
        if hasattr(get_ipython(), "kernel"):
            self._ticker = CellTicker(get_ipython(), self._tick)

    def __repr__(self) -> str:
        states = ", ".join(f"{row['name']} {row['state']}" for row in self.rows)
        return f"<monitor of {states}: run this cell in Jupyter to use it>"

    def close(self) -> None:
        """Closes the widget. The workers keep running."""
        if self._ticker:
            self._ticker.close()
        super().close()

    def _tick(self) -> bool:
        """Whether there will be more to show."""
        self.refresh()
        return self.rows[0]["state"] != "closed"

    def refresh(self) -> None:
        """Asks the workers for their state, and updates `rows`."""
        members = self._context.all_workers()
        with self._lock:
            if self._context.is_closed:
                self._seen, self._actions = dict.fromkeys(members, ("closed", None, None)), {}
            else:
                self._poll(members)
            self.rows = [self._row(member) for member in members]

    def _poll(self, members: list[Worker]) -> None:
        concurrent.futures.wait(self._actions.values(), _ANSWER_SECONDS)
        for member, action in list(self._actions.items()):
            if action.done():
                self._problem = str(self._actions.pop(member).exception() or "")
                self._status_requests.pop(member, None)
        for member in members:
            if member not in self._status_requests:
                self._status_requests[member] = in_background(member.status)
        concurrent.futures.wait(self._status_requests.values(), _ANSWER_SECONDS)
        for member, request in list(self._status_requests.items()):
            if request.done():
                del self._status_requests[member]
                self._seen[member] = (
                    ("silent", None, None) if request.exception() else request.result()
                )

    def _row(self, member: Worker) -> dict[str, Any]:
        state, pid, values = self._seen.get(member, ("silent", None, None))
        if member in self._actions:  # Only a restart takes long enough to be seen.
            state, values = "starting", None
        return {
            "name": member.name,
            "is_below": member in self._context.aggregator_of,
            "state": state,
            "pid": pid,
            "values": values,
            "actions": {name: name in _OFFERED.get(state, ()) for name in member.supported_actions},
        }

    def _on_message(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        with self._lock:
            for member in self._context.all_workers():
                is_for_it = member.name == message.get("name") and member not in self._actions
                if is_for_it and message.get("action") in member.supported_actions:
                    self._actions[member] = in_background(getattr(member, message["action"]))
            self.refresh()
        if self._ticker:
            self._ticker.renew()
        self.send({"asker": message.get("asker")})
