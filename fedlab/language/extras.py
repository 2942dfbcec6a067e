"""Imports what only an extra installs."""

import importlib
from types import ModuleType

# By top-level module: the extra, and what it installs for that.
_PROVIDERS = {
    "jax": ("jax", "jax"),
    "iree": ("iree", "iree-base-compiler iree-base-runtime"),
    "dp_accounting": ("lab", "dp-accounting"),
}


def require(module: str, feature: str) -> ModuleType:
    """`module`, or an `ImportError` that says how to install it. `feature` is what needs it."""
    top = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top:
            raise  # It is installed but broken, and its own message says how.
        extra, packages = _PROVIDERS[top]
        raise ImportError(
            f"{feature} needs {module}, which is not installed. Run `pip install "
            f'{packages}`, or `pip install ".[{extra}]"` in a clone of fedlab.',
            name=module,
        ) from None
