"""fedlab runs federated programs, and shows in a notebook what the runtime did.

Names are loaded at first use, so importing fedlab starts nothing and does not import TensorFlow.
"""

import ast
import importlib
import os
import sys
from pathlib import Path

from fedlab.language import context_stack
from fedlab.language.programs import node_methods

__version__ = "0.1.0"

_MODULE_OF = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fedlab' has no attribute {name!r}")
    if _MODULE_OF[name] == "fedlab":
        return importlib.import_module(f"fedlab.{name}")
    globals()[name] = getattr(importlib.import_module(_MODULE_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: object) -> None:
    """Adds fedlab's magics to an IPython `shell`. `%load_ext fedlab` calls it."""
    importlib.import_module("fedlab.notebook.magics").load(shell)


def unload_ipython_extension(shell: object) -> None:
    """What `%unload_ext fedlab` calls."""
    importlib.import_module("fedlab.notebook.magics").unload(shell)


# TensorFlow reads this when it is imported, which the user's next line may well do. A 1 is no
# choice of the user's if JAX is loaded: importing that, as TensorFlow does, sets it.
if os.environ.get("TF_CPP_MIN_LOG_LEVEL") in (None, "1" if "jax" in sys.modules else None):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
context_stack.set_first_use_context(
    lambda: importlib.import_module("fedlab.runtime.presets").default()
)
node_methods.set_serializer(
    lambda node: importlib.import_module("fedlab.wire.programs").serialize_node(node)
)
