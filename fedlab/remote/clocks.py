"""The difference between a worker's clock and this process's."""

import math
import threading


class ClockOffset:
    """What to add to a time of the worker's.

    No message arrives before it was sent, so each exchange bounds the offset from both sides, and
    the fastest in each direction bound it best. The estimate moves only when it is ruled out,
    because each move could swap two events that lie close together.
    """

    def __init__(self) -> None:
        self._least, self._most = -math.inf, math.inf
        self._estimate = math.nan
        self._lock = threading.Lock()

    def update(self, sent: float, received: float, answered: float, back: float) -> float:
        """`received` and `answered` are on the worker's clock."""
        least, most = sent - received, back - answered
        with self._lock:
            self._least, self._most = max(self._least, least), min(self._most, most)
            if not self._least <= self._most:  # A clock has drifted, or stood still in a sleep.
                self._least, self._most = least, most
            if not self._least <= self._estimate <= self._most:
                self._estimate = (self._least + self._most) / 2
            return self._estimate
