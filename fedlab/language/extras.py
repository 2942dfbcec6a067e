"""Imports what only an extra installs."""

import importlib
from types import ModuleType

_PACKAGES = {"jax": "jax", "iree": "iree-base-compiler iree-base-runtime"}


def require(module: str, feature: str) -> ModuleType:
    """`module`, or an `ImportError` that says how to install it. `feature` is what needs it."""
    extra = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != extra:
            raise  # It is installed but broken, and its own message says how.
        raise ImportError(
            f"{feature} needs {module}, which is not installed. Run `pip install "
            f'{_PACKAGES[extra]}`, or `pip install ".[{extra}]"` in a clone of fedlab.',
            name=module,
        ) from None
