"""Who is listening: the open `fl.trace()` blocks, and the history that a notebook keeps."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from fedlab.language.ambient import AmbientStack
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.tracing.recorder import Recorder, now


class Block:
    """One `with fl.trace()` block."""

    def __init__(self, log: RunLog) -> None:
        self.log = log

    @functools.cached_property
    def by_hand(self) -> Recorder:
        """Records executors that the user drives directly, outside any call of a computation."""
        recorder = Recorder(Run("executor operations", start=now(), end=now()))
        self.log.show(recorder.run)
        return recorder


_blocks: AmbientStack[Block] = AmbientStack("fedlab traces")
_history: RunLog | None = None
_last: Run | None = None


@contextlib.contextmanager
def recording(log: RunLog) -> Iterator[None]:
    with _blocks.push(Block(log)) as block:
        try:
            yield
        finally:
            if "by_hand" in vars(block):
                log.show(None)
                run = block.by_hand.finish()
                publish(run, [log, *(outer.log for outer in _blocks.items() if outer is not block)])


def innermost_block() -> Block | None:
    blocks = _blocks.items()
    return blocks[-1] if blocks else None


def listeners() -> list[RunLog]:
    """The logs that a call made here and now belongs in. With none, it is not recorded."""
    logs = [block.log for block in _blocks.items()]
    return logs if _history is None else [_history, *logs]


def publish(run: Run, logs: Sequence[RunLog]) -> None:
    global _last
    _last, *_ = [log.add(run) for log in logs]


def last_run() -> Run | None:
    """The latest recorded call, with its round in the outermost log that heard it."""
    return _last


def history() -> RunLog | None:
    return _history


def set_history(log: RunLog | None) -> None:
    """From now on every call, on any thread, is recorded in `log`."""
    global _history
    _history = log
