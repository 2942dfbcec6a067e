"""Where the user's own Python runs, and what becomes of its errors."""

import asyncio
import bdb
import contextlib
import random
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.protos import graph_defs
from fedlab.kernel import call_state, caller_thread, interrupts
from fedlab.language import source
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine
from fedlab.python_steps import output

T = TypeVar("T")

_one_at_a_time = threading.RLock()


class _Thread(threading.local):
    runs_python = False
    is_unnoticed = False


_thread = _Thread()


def for_the_user(work: Callable[[], T]) -> T:
    """Does it on the thread that waits for the call, where a debugger and Ctrl-C can stop it.

    If none waits, it is done here, but never beside another: steps may share a model.
    """
    if _thread.runs_python:
        return work()

    def outcome() -> tuple[T] | BaseException:
        _thread.runs_python = True
        try:
            return (work(),)
        except (ComputationError, asyncio.CancelledError) as error:
            return error  # Any other ends the whole call, as quitting the debugger does.
        finally:
            _thread.runs_python = False

    if call_state.current().caller:
        made = caller_thread.run(outcome)
    else:
        with _one_at_a_time:
            interrupts.check()
            made = outcome()
    if isinstance(made, BaseException):
        raise made
    return made[0]


def as_failure(
    error: BaseException, line_at: Callable[[str, int], SourceLine] = source.line_at
) -> BaseException:
    """An error of the user's code as that of a step, with the innermost line of their own."""
    if isinstance(error, bdb.BdbQuit):
        return error
    waiting = call_state.current().caller
    if waiting and waiting.failed_frames is None:
        waiting.failed_frames = error.__traceback__
    line = users_line(error, line_at)
    if isinstance(error, ComputationError):
        return ComputationError(error.reason, source=error.source or line)
    is_tensorflows = has_tensorflow() and isinstance(error, tf.errors.OpError)
    reason = graph_defs.reason(error) if is_tensorflows else f"{type(error).__name__}: {error}"
    return ComputationError(reason.removesuffix(": "), source=line)


def users_line(
    error: BaseException, line_at: Callable[[str, int], SourceLine] = source.line_at
) -> SourceLine | None:
    frames = [(f.f_code.co_filename, at) for f, at in traceback.walk_tb(error.__traceback__)]
    own = [frame for frame in frames if is_users(frame[0])]
    return line_at(*own[-1]) if own else None


def is_users(path: str) -> bool:
    return not (source.is_library(path) or source.is_installed(path))


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """For a run that the user did not ask for: it shows nothing, and moves no global seed on."""
    hook, states = sys.breakpointhook, (random.getstate(), np.random.get_state())
    sys.breakpointhook = lambda *args, **kwargs: None
    outer, _thread.is_unnoticed = _thread.is_unnoticed, True
    try:
        with warnings.catch_warnings(action="ignore"), output.heard_by(lambda text, stream: None):
            yield
    finally:
        sys.breakpointhook, _thread.is_unnoticed = hook, outer
        random.setstate(states[0])
        np.random.set_state(states[1])


def is_unnoticed() -> bool:
    """Whether a warning would be lost now, so that one which is given only once should wait."""
    return _thread.is_unnoticed
