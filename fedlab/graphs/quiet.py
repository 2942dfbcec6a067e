"""Keeps TensorFlow's log out of the user's output. `TF_CPP_MIN_LOG_LEVEL=0` brings it back."""

import contextlib
import ctypes
import gc
import importlib
import importlib.machinery
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedlab.language.support.stderr import silenced_stderr


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        with contextlib.ExitStack() as during:
            # Some messages come before TensorFlow reads the level.
            if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
                during.enter_context(silenced_stderr())
            if gc.isenabled():  # Collections would take a fifth of the import's time.
                gc.disable()
                during.callback(gc.enable)
            super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


def whoever_imports_tensorflow() -> None:
    """Makes a later import of TensorFlow quiet, also one in the user's own code."""
    if "tensorflow" not in sys.modules and _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def import_tensorflow() -> Any:
    whoever_imports_tensorflow()
    tf = importlib.import_module("tensorflow")
    level = os.environ.get("TF_CPP_MIN_LOG_LEVEL", "")
    if level.isdigit():  # It may have been imported before the variable was set.
        _set_native_log_level(Path(str(tf.__file__)).parent, int(level))
    return tf


def _set_native_log_level(package: Path, level: int) -> None:
    """TensorFlow reads the variable only at import, and has no Python call that changes the level.

    Abseil's `SetMinLogLevel` does, and its symbol holds a version that a shipped header gives.
    Where either is missing, the log merely stays as loud as it was.
    """
    with contextlib.suppress(OSError, AttributeError, IndexError):
        header = (package / "include/absl/base/options.h").read_text("utf-8")
        version = re.findall(r"#define ABSL_OPTION_INLINE_NAMESPACE_NAME (\w+)", header)[0]
        library = ctypes.CDLL(str(sorted(package.glob("libtensorflow_framework.*"))[0]))
        symbol = f"_ZN4absl{len(version)}{version}14SetMinLogLevelENS0_18LogSeverityAtLeastE"
        getattr(library, symbol)(level)


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """Drops TensorFlow's Python warnings on this thread, such as AutoGraph's about source code."""
    thread = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        return record.levelno > logging.WARNING or record.thread != thread

    logger = logging.getLogger("tensorflow")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
