"""Where calls are recorded: the open `fl.trace()` blocks, and the history that a notebook keeps."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from fedlab.language.support.ambient import AmbientStack
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.tracing.recorder import Recorder, now


class Block:
    """One `with fl.trace()` block."""

    def __init__(self, log: RunLog, alone: bool) -> None:
        self.log = log
        self.alone = alone

    @functools.cached_property
    def by_hand(self) -> Recorder:
        """Records executors that the user drives directly, outside any call of a computation."""
        recorder = Recorder(Run("work done by hand", start=now(), end=now()))
        self.log.show(recorder.run)
        return recorder


_blocks: AmbientStack[Block] = AmbientStack("fedlab traces")
_history: RunLog | None = None
_last: Run | None = None


@contextlib.contextmanager
def recording(log: RunLog, alone: bool = False) -> Iterator[None]:
    """With `alone`, the history and the blocks around this one record none of its calls."""
    global _last
    last = _last
    with _blocks.push(Block(log, alone)) as block:
        try:
            yield
        finally:
            if "by_hand" in vars(block):
                log.show(None)
                run = block.by_hand.finish()
                # No argument named the clients, so they are those that its executors hold.
                held = (record.positions.stop for record in run.executors.values())
                run.clients = tuple(range(max(held, default=0)))
                publish(
                    run, [*(outer.log for outer in _active_blocks() if outer is not block), log]
                )
            if alone:
                _last = last


def _active_blocks() -> Sequence[Block]:
    blocks = _blocks.items()
    return blocks[max((at for at, block in enumerate(blocks) if block.alone), default=0) :]


def innermost_block() -> Block | None:
    blocks = _blocks.items()
    return blocks[-1] if blocks else None


def listeners() -> list[RunLog]:
    """The logs that a call made here and now belongs in. With none, it is not recorded."""
    blocks = _active_blocks()
    logs = [block.log for block in blocks]
    return logs if _history is None or (blocks and blocks[0].alone) else [_history, *logs]


def publish(run: Run, logs: Sequence[RunLog]) -> None:
    global _last
    # The innermost first: if it has a file, the others need not write the call again.
    *_, _last = [log.add(run) for log in reversed(logs)]


def last_run() -> Run | None:
    """The latest recorded call, with its round in the outermost log that has it."""
    return _last


def history() -> RunLog | None:
    return _history


def set_history(log: RunLog | None) -> None:
    """From now on every call, on any thread, is recorded in `log`."""
    global _history
    _history = log
