"""Makes `breakpoint()` stop in a notebook."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def breakpoints_heeded() -> Iterator[None]:
    """Jupyter's kernel loads debugpy, which ignores `breakpoint()` while nothing is attached."""
    hook, debugpy = sys.breakpointhook, sys.modules.get("debugpy")
    is_debugpys = getattr(hook, "__name__", "") == "debugpy_breakpointhook"
    if debugpy and is_debugpys and not debugpy.is_client_connected():
        sys.breakpointhook = sys.__breakpointhook__
    try:
        yield
    finally:
        sys.breakpointhook = hook
