"""Tells when a worker's copy of one of the user's modules is no longer like the driver's."""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

from fedlab.python_steps import running

Settings = Mapping[tuple[str, str], str]
"""Numbers and texts at the top of modules, each as its `repr`, by module and name."""


def _users_file(module: object) -> str | None:
    # Neither `isinstance` nor `getattr`, which would make a library's lazy objects load.
    path = vars(module).get("__file__") if type(module) is ModuleType else None
    return path if path and path.endswith(".py") and running.is_users(path) else None


def settings_in(modules: Iterable[ModuleType], names: Collection[str]) -> Settings:
    """Those with one of these names, in the user's own modules."""
    return {
        (module.__name__, name): repr(value)
        for module in filter(_users_file, modules)
        for name, value in list(vars(module).items())
        if name in names and isinstance(value, int | float | str)
    }


def differences(drivers: Settings) -> Iterator[str]:
    for (module, name), wanted in drivers.items():
        # One that cannot be imported came by value.
        if module in sys.modules and (own := repr(vars(sys.modules[module]).get(name))) != wanted:
            yield (
                f"A worker uses {module}.{name} = {own}, and not {wanted}, because it imports "
                "its own copy of a module. Pass that value as an argument."
            )


class _Imported:
    """The files of the user's modules, as they were when this process imported them."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[int, bytes]] = {}
        self._count = 0

    def note(self) -> None:
        """Call it after anything that may have imported a module."""
        if self._count != len(sys.modules):
            self._count = len(sys.modules)
            for path in filter(None, map(_users_file, list(sys.modules.values()))):
                with contextlib.suppress(OSError):
                    if path not in self._files:
                        self._files[path] = os.stat(path).st_mtime_ns, Path(path).read_bytes()

    def edits(self) -> Iterator[str]:
        for path, (written, text) in list(self._files.items()):
            with contextlib.suppress(OSError):
                if os.stat(path).st_mtime_ns != written and Path(path).read_bytes() != text:
                    yield (
                        f"A worker still runs {Path(path).name} as it was before you edited it. "
                        "Start the context again."
                    )


imported = _Imported()
