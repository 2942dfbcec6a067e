"""The executors beyond the kernel's, one in each file.

Importing them plugs in tracing, and lets `create_value` take the wire's messages.
"""

from fedlab.kernel import call_state
from fedlab.tracing.observer import TRACING
from fedlab.wire import programs  # noqa: F401

call_state.set_default_observer(TRACING)
