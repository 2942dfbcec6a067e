"""The context that compiles local code with IREE."""

from fedlab.backends._setters import setter
from fedlab.contexts import iree as create_local_execution_context
from fedlab.executors.iree import BackendInfo

set_local_execution_context = setter(create_local_execution_context)

__all__ = ["BackendInfo", "create_local_execution_context", "set_local_execution_context"]
