"""`record`: a stand-in for a strategy, which hands the server's calls to a recorder."""

import copy
import importlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

from fedlab.flower.recorder import Recorder
from fedlab.language.support import extras
from fedlab.records.budget import MAX_DISK_BYTES

Strategy = TypeVar("Strategy")


def record(
    strategy: Strategy, path: str | os.PathLike[str], *, max_disk_bytes: int = MAX_DISK_BYTES
) -> Strategy:
    """Wraps a Flower strategy, so that it writes a trace file as it runs.

    The file has each client's update, metrics, failure, bytes and time, and the server's model,
    for every round and evaluation. Open it with `fl.load_trace` or `fedlab view`, even during the
    run. If something cannot be recorded, you get a warning and the training goes on.

    Args:
        strategy: A strategy of `flwr.serverapp.strategy`, or of the older `flwr.server.strategy`.
        path: The `.fedtrace` file. An earlier trace of that name is renamed when the run begins.
        max_disk_bytes: The limit of the file, as for `fl.trace`. 16 GiB by default.

    Returns:
        The strategy to use in place of `strategy`. It has the same attributes, and gives the same
        results. A copy or a pickle of it does not record.

    Example:
        >>> import fedlab.flower
        >>> from flwr.serverapp.strategy import FedAvg
        >>> strategy = fedlab.flower.record(FedAvg(fraction_train=0.5), "run.fedtrace")
        >>> isinstance(strategy, FedAvg), strategy.fraction_train
        (True, 0.5)
    """
    extras.require("flwr", "fedlab.flower.record")
    for interface, module in (("serverapp", "messages"), ("server", "proxies")):
        if isinstance(strategy, importlib.import_module(f"flwr.{interface}.strategy").Strategy):
            hooks = importlib.import_module(f"fedlab.flower.{module}").Hooks
            return _stand_in(strategy, hooks(strategy, Recorder(strategy, path, max_disk_bytes)))
    raise TypeError(
        f"`strategy` must be a Flower strategy, such as FedAvg(), got {strategy!r}."
        + " That is its class: call it first." * isinstance(strategy, type)
    )


def _stand_in(strategy: Any, hooks: Any) -> Any:
    """An object of a subclass, with the strategy's own attributes.

    A plain wrapper would not do. A user's own `start` must run on an object whose methods record,
    and Flower's privacy strategies check the class of the strategy that they wrap.
    """
    kind = type(strategy)
    members: dict[str, Any] = {name: _constant(getattr(hooks, name)) for name in hooks.METHODS}
    members["__getattr__"] = lambda _, name: getattr(strategy, name)  # Such as its slots.
    members["__module__"] = kind.__module__
    # A copy or a checkpoint is the plain strategy, since a file has one writer.
    members["__reduce_ex__"] = lambda _, protocol: (copy.copy, (strategy,))
    if hasattr(hooks, "start"):
        members["start"] = lambda self, *a, **k: hooks.start(super(recorded, self).start, *a, **k)
    recorded: Any = type(kind.__name__, (kind,), members)
    stand_in = object.__new__(recorded)
    stand_in.__dict__ = vars(strategy)
    return stand_in


def _constant(method: Callable[..., Any]) -> property:
    """As a property, it comes before an attribute of that name that the strategy was given."""
    return property(lambda _: method)
