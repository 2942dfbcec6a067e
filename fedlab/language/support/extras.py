"""Imports what only an extra installs."""

import importlib
from collections.abc import Sequence
from types import ModuleType

# By top-level module: the extra, and what it installs for that, as a shell would be given it.
_PROVIDERS = {
    "dp_accounting": ("lab", "dp-accounting"),
    "flwr": ("flower", "flwr"),
    "iree": ("iree", "iree-base-compiler iree-base-runtime"),
    "jax": ("jax", '"jax>=0.10,<0.11"'),
    "ray": ("ray", "ray"),
    "sklearn": ("lab", "scikit-learn"),
    "torch": ("torch", "torch"),
}


def require(module: str, feature: str) -> ModuleType:
    """`module`, or an `ImportError` that says how to install it. `feature` is what needs it."""
    require_all([module], feature)
    return importlib.import_module(module)


def require_all(modules: Sequence[str], feature: str) -> None:
    """Raises one `ImportError` for all of `modules` that are missing."""
    missing = [module for module in modules if not _is_installed(module)]
    if not missing:
        return
    tops = dict.fromkeys(map(_top, missing))
    if unknown := [top for top in tops if top not in _PROVIDERS]:
        raise ImportError(f"{feature} needs {unknown[0]}, which is not installed.", name=unknown[0])
    extras = ",".join(dict.fromkeys(_PROVIDERS[top][0] for top in tops))
    packages = " ".join(_PROVIDERS[top][1] for top in tops)
    listed = " and ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
    raise ImportError(
        f"{feature} needs {listed}, which {'is' if len(missing) == 1 else 'are'} "
        f'not installed. Run `pip install {packages}`, or `pip install ".[{extras}]"` in a clone '
        "of fedlab.",
        name=missing[0],
    )


def _is_installed(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if _top(error.name or module) != _top(module):
            raise  # It is installed but broken, and its own message says how.
        return False
    return True


def _top(module: str) -> str:
    return module.partition(".")[0]
