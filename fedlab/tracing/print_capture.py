"""What `tf.print` says during a call: labelled by client, shown in client order, and recorded."""

import contextlib
import sys
import threading
import time
from collections.abc import Hashable, Iterable, Sequence

from fedlab.kernel import call_state, caller_thread
from fedlab.kernel.call_state import current_site
from fedlab.language import notices, source
from fedlab.language.errors import count_of, name_clients
from fedlab.language.support import console
from fedlab.records.model import Printed, Step

MAX_RECORDED = 20_000  # Prints of one step.
MAX_RECORDED_LENGTH = 2_000
MAX_WAITING = 100_000
_SLOW_SECONDS = 0.5


class PrintBuffer:
    """Prints wait here until their step ends, or turns out to be slow.

    The buffer of the user's call `keeps_notices` apart. Any other treats them as prints.
    """

    def __init__(self, keeps_notices: bool = False) -> None:
        self.labels: Sequence[Hashable] = ()
        self.is_live = False
        """Shows each print at once, which suits clients that run in order."""
        self._waiting: list[Printed] = []
        self._waiting_since: float | None = None
        self._of_step: list[Printed] = []
        self._lost = self._unrecorded = 0
        self._unended: dict[tuple[int | None, bool], str] = {}
        marks = (notices.WARNING, notices.ORIGIN, notices.PATH) if keeps_notices else ()
        self._notices: dict[str, dict[tuple[int | None, str], None]] = {mark: {} for mark in marks}
        self._lock = threading.Lock()

    def add(self, lines: Iterable[Printed], from_worker: bool = False) -> None:
        """A worker's lines come when its work is done, so they can wait for the other workers'."""
        with self._lock:
            for line in lines:
                if mark := next(filter(line.text.startswith, self._notices), None):
                    self._notices[mark][line.position, line.text[len(mark) :].rstrip()] = None
                    continue
                if self._waiting_since is None and not from_worker:
                    self._waiting_since = time.monotonic()
                if len(self._waiting) < MAX_WAITING:
                    self._waiting.append(line)
                else:
                    self._lost += 1
                if len(self._of_step) < MAX_RECORDED:
                    self._of_step.append(line)
                else:
                    self._unrecorded += 1
        if self.is_live:
            self.show()

    def take(self) -> list[Printed]:
        """What has not been shown yet."""
        with self._lock:
            lines, lost = sorted(self._waiting, key=_order), self._lost
            self._waiting, self._lost, self._waiting_since = [], 0, None
        note = f"fedlab left out {count_of(lost, 'print')}, past {MAX_WAITING:,} at once.\n"
        return lines + [Printed(None, note)] * bool(lost)

    def take_notices(self, mark: str) -> list[tuple[int | None, str]]:
        """The position and the text of each different notice with this mark, once."""
        with self._lock:
            taken = list(self._notices.get(mark, ()))
            self._notices.get(mark, {}).clear()
        return taken

    def take_warnings(self) -> list[str]:
        """Each once, with all the clients that it is about."""
        positions: dict[str, list[int]] = {}
        for position, text in self.take_notices(notices.WARNING):
            positions.setdefault(text, []).extend([] if position is None else [position])
        return [
            f"On {name_clients(list(map(self._label, sorted(some))))}, {text}" if some else text
            for text, some in positions.items()
        ]

    def show(self, ended: bool = False) -> None:
        """A line that `end=` left open waits for its rest, until the step has `ended`."""
        if not (self._waiting or self._lost or self._unended):
            return
        lines, whole = self.take(), []
        with self._lock:
            for line in lines:
                key = line.position, line.to_stdout
                *texts, self._unended[key] = (self._unended.get(key, "") + line.text).split("\n")
                whole += [Printed(line.position, text, line.to_stdout) for text in texts]
            if ended:
                whole += [
                    Printed(at, text, out) for (at, out), text in self._unended.items() if text
                ]
                self._unended.clear()
        if whole:
            caller_thread.post(lambda: self._write(sorted(whole, key=_order)))

    def show_if_slow(self) -> None:
        """Shows the progress of a long step. That of a short one stays whole, and so in order."""
        since = self._waiting_since
        if since is not None and time.monotonic() - since > _SLOW_SECONDS:
            self.show()

    def end_step(self, step: Step | None) -> None:
        if self._notices.get(notices.PATH):
            paths = {text for _, text in self.take_notices(notices.PATH)}
            if step:
                step.paths = tuple(sorted(paths.union(step.paths)))
        if not self._of_step:
            return
        self.show(ended=True)
        lines, self._of_step = sorted(self._of_step, key=_order), []
        if self._unrecorded:
            lines.append(Printed(None, f"... and {count_of(self._unrecorded, 'more print')}"))
            self._unrecorded = 0
        if step:
            room = MAX_RECORDED + 1 - len(step.printed)  # Earlier chunks have printed too.
            step.printed += tuple(map(_for_record, lines[:room]))

    def _write(self, lines: Sequence[Printed]) -> None:
        for to_stdout, stream in ((True, sys.stdout), (False, sys.stderr)):
            text = "".join(self._labelled(line) for line in lines if line.to_stdout == to_stdout)
            if text:
                with contextlib.suppress(OSError, ValueError):
                    print(console.fit(text, stream), end="", file=stream, flush=True)

    def _labelled(self, line: Printed) -> str:
        if line.position is None:
            return f"{line.text}\n"
        return f"[{name_clients([self._label(line.position)])}] {line.text}\n"

    def _label(self, position: int) -> Hashable:
        return self.labels[position] if position < len(self.labels) else position


def _order(line: Printed) -> int:
    return sys.maxsize if line.position is None else line.position


def _for_record(line: Printed) -> Printed:
    text = line.text.removesuffix("\n")
    cut = "..." * (len(text) > MAX_RECORDED_LENGTH)
    return Printed(line.position, text[:MAX_RECORDED_LENGTH] + cut, line.to_stdout)


def printing_as(position: int | None) -> contextlib.AbstractContextManager[None]:
    """The graphs that run in the block print as this client. Outside a call they print as such."""
    buffer = call_state.current().prints

    def hear(text: str, to_stdout: bool) -> None:
        assert buffer
        # `tf.print` ends a line with `os.linesep`, and Python's streams add their own "\r".
        buffer.add([Printed(position, text.replace("\r\n", "\n"), to_stdout)])

    return call_state.changed(on_print=hear if buffer else None)


def warn(messages: Iterable[str]) -> None:
    """Has the call warn at the user's line when it ends, from any thread and from a worker."""
    for message in messages:
        line = f"{notices.WARNING}{message}\n"
        if hear := call_state.current().on_print:
            hear(line, False)
        elif buffer := call_state.current().prints:
            buffer.add([Printed(current_client(), line)])
        else:  # An executor that is driven by hand.
            source.warn(message)


def tell_path(text: str) -> None:
    """Adds to `Step.paths`, from any thread and from a worker."""
    if buffer := call_state.current().prints:
        buffer.add([Printed(None, f"{notices.PATH}{text}\n")])


def current_client() -> int | None:
    """The client that the running operation is for, if it is for one."""
    site = current_site()
    return site.serves.start if site.placement == "clients" and site.serves else None
