"""fedlab runs federated programs, and shows in a notebook what the runtime did.

Names are loaded at first use, so importing fedlab starts nothing and does not import TensorFlow.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fedlab.language import context_stack
from fedlab.language.errors import CardinalityError, ClientError, ComputationError, WorkerError
from fedlab.language.placements import CLIENTS, SERVER
from fedlab.language.types import (
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    StructWithPythonType,
    TensorType,
    Type,
    to_type,
    type_at_clients,
    type_at_server,
)

if TYPE_CHECKING:
    from fedlab import contexts, framework, structure, types
    from fedlab.frontend.computation import Computation
    from fedlab.frontend.decorators import federated_computation, tf_computation
    from fedlab.frontend.federated import (
        federated_aggregate,
        federated_broadcast,
        federated_eval,
        federated_map,
        federated_mean,
        federated_sum,
        federated_value,
        federated_zip,
    )
    from fedlab.frontend.symbols import Value
    from fedlab.traces import Trace, history, last_trace, trace

__version__ = "0.1.0"

_SUBMODULES = ("contexts", "framework", "structure", "types")
_LAZY = {
    "frontend.computation": ("Computation",),
    "frontend.decorators": ("federated_computation", "tf_computation"),
    "frontend.federated": tuple(
        f"federated_{name}"
        for name in ("aggregate", "broadcast", "eval", "map", "mean", "sum", "value", "zip")
    ),
    "frontend.symbols": ("Value",),
    "traces": ("Trace", "history", "last_trace", "trace"),
}

__all__ = [
    "CLIENTS",
    "SERVER",
    "CardinalityError",
    "ClientError",
    "Computation",
    "ComputationError",
    "FederatedType",
    "FunctionType",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Trace",
    "Type",
    "Value",
    "WorkerError",
    "contexts",
    "federated_aggregate",
    "federated_broadcast",
    "federated_computation",
    "federated_eval",
    "federated_map",
    "federated_mean",
    "federated_sum",
    "federated_value",
    "federated_zip",
    "framework",
    "history",
    "last_trace",
    "structure",
    "tf_computation",
    "to_type",
    "trace",
    "type_at_clients",
    "type_at_server",
    "types",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"fedlab.{name}")
    for module, names in _LAZY.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"fedlab.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'fedlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext fedlab` calls."""
    importlib.import_module("fedlab.notebook.magics").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext fedlab` calls."""
    importlib.import_module("fedlab.notebook.magics").unload(shell)


# TensorFlow reads this when it is imported, which the user's next line may well do.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
context_stack.set_first_use_context(lambda: __getattr__("contexts").local())
