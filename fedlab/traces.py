"""The ways to get a `Trace`: from a block, a file or a notebook's history."""

import contextlib
import os
from collections.abc import Iterator
from typing import Literal

from fedlab.records.budget import MAX_BYTES
from fedlab.records.log import RunLog
from fedlab.tracing import sessions
from fedlab.views.trace import Trace

__all__ = ["Trace", "history", "last_trace", "load_trace", "trace"]


@contextlib.contextmanager
def trace(
    *,
    path: str | os.PathLike[str] | None = None,
    max_bytes: int = MAX_BYTES,
    max_disk_bytes: int | None = None,
    stop_at_nonfinite: bool | Literal["nan"] = False,
) -> Iterator[Trace]:
    """Records every call made inside a `with` block, in any context, including failed calls.

    Args:
        path: A file that gets each call as soon as that ends. `fl.load_trace` opens it during the
            run, and after a crash. A trace that is there already is renamed, not overwritten.
        max_bytes: The trace's memory limit, 256 MiB by default. The values of old calls move to
            temporary files.
        max_disk_bytes: The limit for those files and `path` together. Above it, the oldest values
            are dropped, with a warning. The default is 16 GiB, or 0 if `max_bytes` is below its
            default and there is no `path`.
        stop_at_nonfinite: If True, raise a `NonFiniteError` after the first step that gives a NaN
            or an Inf. If `"nan"`, stop only at a NaN.

    Yields:
        The `Trace`. It grows during the block, and can be used after it.

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace() as trace:
        ...     _ = add({"ann": 1.0, "bo": 2.0})
        >>> trace.client_values("federated_sum")
        {'ann': np.float32(1.0), 'bo': np.float32(2.0)}
    """
    log = RunLog(max_bytes, stop_at_nonfinite, path=path, max_disk_bytes=max_disk_bytes)
    with contextlib.closing(log), sessions.recording(log):
        yield Trace(log)


def load_trace(path: str | os.PathLike[str], *, max_bytes: int = 2**31) -> Trace:
    """Opens a file that `Trace.save` or `fl.trace(path=...)` wrote, without TensorFlow.

    A large file stays open, and its values are read when you ask for them. A file that is not
    finished gives the calls that it has now, and a warning.

    Args:
        path: The `.fedtrace` file.
        max_bytes: Refuse a file that would need more memory than this, 2 GiB by default.

    Returns:
        The trace. It can do everything that the original could, except run code again.

    Raises:
        ValueError: If the file is not a trace, is damaged, has a newer format, or is too large.

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace() as trace:
        ...     _ = add({"ann": 1.0, "bo": 2.0})
        >>> trace.save("run.fedtrace")
        >>> fl.load_trace("run.fedtrace").steps
        ['federated_sum']
    """
    from fedlab.records.tracefile.files import read

    return Trace(read(path, max_bytes))


def last_trace() -> Trace:
    """Returns a trace of the latest recorded call.

    Calls are recorded after `%load_ext fedlab`, and inside `with fl.trace():`.

    Returns:
        A `Trace` of that one call.

    Raises:
        RuntimeError: If no call has been recorded.

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace():
        ...     _ = add({"ann": 1.0, "bo": 2.0})
        >>> len(fl.last_trace().runs)
        1
    """
    run = sessions.last_run()
    if run is None:
        raise RuntimeError(
            "No call has been recorded yet. Call a computation after `%load_ext fedlab`, or "
            "inside `with fl.trace():`."
        )
    return Trace(RunLog.of([run]))


def history() -> Trace:
    """Returns a trace of every call in this notebook since `%fedlab` last chose a context.

    Returns:
        A `Trace` that grows with each new call.

    Raises:
        RuntimeError: If `%load_ext fedlab` has not been run. In a script, use `fl.trace`.

    Example:
        >>> import fedlab as fl
        >>> fl.history().first_nonfinite()  # doctest: +SKIP
    """
    log = sessions.history()
    if log is None:
        raise RuntimeError(
            "A history is kept only after `%load_ext fedlab`. In a script, use "
            "`with fl.trace() as trace:`."
        )
    return Trace(log)
