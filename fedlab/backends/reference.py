"""The reference interpreter, which defines what each program means."""

from fedlab.backends._setters import setter
from fedlab.contexts import reference as create_reference_context

set_reference_context = setter(create_reference_context)

__all__ = ["create_reference_context", "set_reference_context"]
