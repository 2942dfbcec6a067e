"""What runs in a worker, however it was started. TensorFlow is imported only when it is needed."""

import dataclasses
import gc
import importlib
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedlab.records.log import RunLog
    from fedlab.remote.service import ExecutorService

# TensorFlow imports these if they are installed, and runs graphs as well without.
_OPTIONAL_IMPORTS = ("jax", "keras.src.optimizers", "scipy", "h5py")


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that a worker is told, in a form that JSON can carry."""

    name: str
    max_value_bytes: int | None = None
    max_fanout: int | None = None
    clients_per_thread: int | None = None
    data_backend: str | None = None
    share_values: bool = True
    alias: str | None = None
    """What its errors call it, besides the name that a driver puts before them."""
    takes_code: bool = False
    step_modules: Sequence[str] = ()
    needs_tensorflow: bool = True
    """Whether to import it at the start. Otherwise the first graph does that."""


def import_tensorflow_alone() -> None:
    """In half the time and two thirds of the memory. A data backend can still import the rest."""
    if "tensorflow" in sys.modules:
        return
    hidden = [name for name in _OPTIONAL_IMPORTS if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(hidden))
    gc.disable()
    try:
        importlib.import_module("fedlab.graphs").load_tensorflow()
    finally:
        gc.freeze()  # Or each full collection would go through all of TensorFlow.
        gc.enable()
        for name in hidden:
            del modules[name]


def pass_over_breakpoints() -> None:
    """For a worker with no terminal, where a debugger could read no command."""

    def warn(*args: object, **kwargs: object) -> None:
        from fedlab.tracing import print_capture

        print_capture.warn(
            ["breakpoint() cannot stop in a worker. Use a local context, or the trace's replay()."]
        )

    sys.breakpointhook = warn


def check_backend_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(
            f"A data backend must be a name, 'module:object', for workers to import; got {name!r}."
        )
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        raise ValueError(f"A data backend must be named as module:object, got {name!r}.")
    if name.startswith("__main__:"):
        raise ValueError(
            f"A worker cannot import {name!r} from your script or notebook. Put the backend in an "
            f"importable file, such as sites.py, and name it 'sites:{name.partition(':')[2]}'."
        )


def make_service(settings: Settings, log: "RunLog | None" = None) -> "ExecutorService":
    """A service that runs clients in this process."""
    if settings.needs_tensorflow:
        import_tensorflow_alone()
    from fedlab.remote.service import ExecutorService
    from fedlab.remote.stubs import DEFAULT_MAX_VALUE_BYTES
    from fedlab.runtime.stacks.local_stacks import local_executor_factory
    from fedlab.workers.loading import leaf_with_backend

    factory = local_executor_factory(
        max_fanout=settings.max_fanout,
        clients_per_thread=settings.clients_per_thread,
        leaf_executor_fn=leaf_with_backend(settings.data_backend, settings.alias),
    )
    return ExecutorService(
        factory,
        share_values=settings.share_values,
        share_datasets=settings.data_backend is None,
        max_value_bytes=settings.max_value_bytes or DEFAULT_MAX_VALUE_BYTES,
        log=log,
        step_modules=settings.step_modules,
        takes_code=settings.takes_code,
    )
