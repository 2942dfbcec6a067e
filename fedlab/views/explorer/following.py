"""When the widget pushes a running loop's calls to the page."""

import threading
import time
import weakref
from collections.abc import Callable

from IPython.core.getipython import get_ipython

from fedlab.records.log import RunLog
from fedlab.records.model import Run

SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 5.0  # Charts may wait longer: those of a long training take seconds to make.
PAUSE_PER_WORK = 20


class Follower:
    """Pushes after a log's calls, seldom enough to cost a loop little.

    Matplotlib's settings are global, so charts are drawn only while the user's code waits: at the
    end of a call or of a cell. If neither comes, a timer pushes the last call without its charts.
    """

    def __init__(self, log: RunLog, push: Callable[[bool], None]) -> None:
        self.is_wanted = True
        self._push = weakref.WeakMethod(push)
        self._due, self._last_work = time.monotonic() + SHORTEST_PAUSE, 0.0
        self._is_behind = self._lacks_charts = False
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._unwatch: Callable[[], None] | None = log.watch(self._notice)
        self._shell = get_ipython()
        if self._shell:
            self._shell.events.register("post_run_cell", self.catch_up)

    def _notice(self, run: Run) -> None:
        self._is_behind = self._lacks_charts = True
        if (wait := self._due - time.monotonic()) <= 0:
            self.catch_up()
            return
        with self._lock:
            if self.is_wanted and self._unwatch and not self._timer:
                wait = min(wait + SHORTEST_PAUSE, LONGEST_PAUSE)
                self._timer = threading.Timer(wait, self._push_without_charts)
                self._timer.name, self._timer.daemon = "fedlab-explorer", True
                self._timer.start()

    def catch_up(self, _: object = None) -> None:
        """Pushes what the page lacks, charts included."""
        if not (self._lacks_charts and self.is_wanted and (push := self._push())):
            return
        self._cancel()
        self._is_behind = self._lacks_charts = False
        began = time.thread_time()
        push(True)
        work = time.thread_time() - began
        usual, self._last_work = min(work, self._last_work), work  # The first imports Matplotlib.
        self._due = time.monotonic() + max(SHORTEST_PAUSE, PAUSE_PER_WORK * usual)

    def _push_without_charts(self) -> None:
        self._cancel()
        if self._is_behind and (push := self._push()):
            self._is_behind = False
            push(False)

    def _cancel(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None

    def stop(self) -> None:
        unwatch, self._unwatch, self.is_wanted = self._unwatch, None, False
        self._cancel()
        if unwatch:
            unwatch()
            if self._shell:
                self._shell.events.unregister("post_run_cell", self.catch_up)
