"""The progress bar of `train`. It is text, because a widget is gone when a notebook is reopened."""

import sys
from typing import Any

from IPython import display, get_ipython
from tqdm import tqdm


def progress_bar(total: int, done: int, is_shown: bool) -> Any:
    in_notebook = hasattr(get_ipython(), "kernel")
    return tqdm(
        desc=f"Resumed after round {done}" if done else None,
        total=total,
        initial=done,
        unit="round",
        file=_CellOutput() if in_notebook else sys.stdout,
        disable=not is_shown,
    )


class _CellOutput:
    """One output that each line replaces. nbconvert would keep all lines of a stream."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output: Any = None

    def write(self, text: str) -> None:
        if line := text.strip("\r\n").rstrip():
            if self._output is None:
                self._output = display.display({"text/plain": line}, raw=True, display_id=True)
            else:
                self._output.update({"text/plain": line}, raw=True)

    def flush(self) -> None:
        """Each line has been sent already."""
