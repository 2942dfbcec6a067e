"""fedlab runs federated programs, and shows in a notebook what the runtime did.

Names are loaded at first use, so importing fedlab starts nothing and does not import TensorFlow.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from fedlab.language import context_stack, node_methods
from fedlab.language.errors import (
    CardinalityError,
    ClientError,
    ComputationError,
    MissingValueError,
    NonFiniteError,
    WorkerError,
)
from fedlab.language.faults import faults
from fedlab.language.placements import CLIENTS, SERVER
from fedlab.language.type_tools import structure_from_tensor_type_tree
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
    from fedlab import (
        backends,
        conformance,
        contexts,
        course,
        datasets,
        framework,
        jax,
        learning,
        proto,
        structure,
        templates,
        tensorflow,
        test,
        types,
    )
    from fedlab.frontend.computation import Computation
    from fedlab.frontend.decorators import check_returns_type, federated_computation, tf_computation
    from fedlab.frontend.federated import (
        data,
        federated_aggregate,
        federated_broadcast,
        federated_eval,
        federated_map,
        federated_max,
        federated_mean,
        federated_min,
        federated_select,
        federated_sum,
        federated_value,
        federated_zip,
        to_value,
    )
    from fedlab.frontend.jax import jax_computation
    from fedlab.frontend.secure import (
        federated_secure_modular_sum,
        federated_secure_select,
        federated_secure_sum,
        federated_secure_sum_bitwidth,
    )
    from fedlab.frontend.sequences import sequence_map, sequence_reduce, sequence_sum
    from fedlab.frontend.symbols import Value
    from fedlab.traces import Trace, history, last_trace, load_trace, trace

__version__ = "0.1.0"

_SUBMODULES = (
    "backends",
    "conformance",
    "contexts",
    "course",
    "datasets",
    "framework",
    "jax",
    "learning",
    "proto",
    "structure",
    "templates",
    "tensorflow",
    "test",
    "types",
)
# Where each name that is imported above for type checkers really comes from, the lightest first.
_LAZY = (
    "views.trace",
    "traces",
    "frontend.computation",
    "frontend.decorators",
    "frontend.federated",
    "frontend.jax",
    "frontend.secure",
    "frontend.sequences",
    "frontend.symbols",
)

__all__ = [
    "CLIENTS",
    "SERVER",
    "CardinalityError",
    "ClientError",
    "Computation",
    "ComputationError",
    "FederatedType",
    "FunctionType",
    "MissingValueError",
    "NonFiniteError",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Trace",
    "Type",
    "Value",
    "WorkerError",
    "backends",
    "check_returns_type",
    "conformance",
    "contexts",
    "course",
    "data",
    "datasets",
    "faults",
    "federated_aggregate",
    "federated_broadcast",
    "federated_computation",
    "federated_eval",
    "federated_map",
    "federated_max",
    "federated_mean",
    "federated_min",
    "federated_secure_modular_sum",
    "federated_secure_select",
    "federated_secure_sum",
    "federated_secure_sum_bitwidth",
    "federated_select",
    "federated_sum",
    "federated_value",
    "federated_zip",
    "framework",
    "history",
    "jax",
    "jax_computation",
    "last_trace",
    "learning",
    "load_trace",
    "proto",
    "sequence_map",
    "sequence_reduce",
    "sequence_sum",
    "structure",
    "structure_from_tensor_type_tree",
    "templates",
    "tensorflow",
    "test",
    "tf_computation",
    "to_type",
    "to_value",
    "trace",
    "type_at_clients",
    "type_at_server",
    "types",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"fedlab.{name}")
    for module_name in _LAZY if name in __all__ else ():
        module = importlib.import_module(f"fedlab.{module_name}")
        if getattr(getattr(module, name, None), "__module__", None) == module.__name__:
            globals()[name] = getattr(module, name)
            return globals()[name]
    raise AttributeError(f"module 'fedlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: Any) -> None:
    """Adds fedlab's magics to an IPython `shell`. `%load_ext fedlab` calls it."""
    importlib.import_module("fedlab.notebook.magics").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext fedlab` calls."""
    importlib.import_module("fedlab.notebook.magics").unload(shell)


# TensorFlow reads this when it is imported, which the user's next line may well do. A 1 is no
# choice of the user's if JAX is loaded: importing that, as TensorFlow does, sets it.
if os.environ.get("TF_CPP_MIN_LOG_LEVEL") in (None, "1" if "jax" in sys.modules else None):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
context_stack.set_first_use_context(lambda: __getattr__("contexts").local())
node_methods.set_serializer(
    lambda node: importlib.import_module("fedlab.wire.programs").serialize_node(node)
)
