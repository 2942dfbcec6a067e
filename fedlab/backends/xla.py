"""The context that compiles local code with XLA."""

from fedlab.backends._setters import setter
from fedlab.contexts import xla as create_local_execution_context

set_local_execution_context = setter(create_local_execution_context)

create_local_python_execution_context = create_local_execution_context
set_local_python_execution_context = set_local_execution_context

__all__ = [name for name in dir() if name.startswith(("create_", "set_"))]
