"""Shows a run's metrics: as a line of text, and as a plot."""

import functools
import io
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from IPython import display, get_ipython

_COLUMNS = 3
_COLOURS = {"training": "#0072b2", "test": "#d55e00"}


def summary(row: Mapping[Any, Any]) -> str:
    shown = {k: v for k, v in row.items() if isinstance(v, float) and not _is_count(k)}
    return ", ".join(f"{name}={value:.3g}" for name, value in shown.items())


def figure(history: pd.DataFrame, rounds: int) -> Any:
    """A panel for each metric, in which training and test share the axes."""
    numbers = history.select_dtypes("number")
    names = list(dict.fromkeys(str(n).removeprefix("test_") for n in numbers if not _is_count(n)))
    columns = max(1, min(len(names), _COLUMNS))
    rows = max(1, math.ceil(len(names) / columns))
    drawn = _figure_class()(figsize=(4 * columns, 2.8 * rows), layout="constrained")
    if not names:
        notice = "No metrics so far." if len(history) else "Waiting for the first round."
        drawn.text(0.5, 0.5, notice, ha="center")
    for index, name in enumerate(names):
        axes = drawn.add_subplot(rows, columns, index + 1, title=name, xlabel="round")
        for kind, column in (("training", name), ("test", f"test_{name}")):
            if column in numbers:
                points = numbers[column].dropna()
                marker = "." if len(points) <= 40 else ""
                axes.plot(points.index, points, marker=marker, color=_COLOURS[kind], label=kind)
        if broken := _not_finite(numbers, name) + _not_finite(numbers, f"test_{name}"):
            first = min(broken)
            axes.axvline(
                first, color="#444444", linestyle="--", label=f"NaN or inf in round {first}"
            )
        axes.set_xlim(0, rounds + max(0.5, rounds / 50))
        axes.locator_params(axis="x", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    return drawn


class LivePlot:
    """One output of a notebook cell, drawn again and again. Outside IPython it does nothing."""

    def __init__(self, rounds: int) -> None:
        self._rounds, self._due = rounds, 0.0
        self._output: Any = None

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def show(self, history: pd.DataFrame) -> None:
        if get_ipython() is None:
            return
        start = time.monotonic()
        image = display.Image(figure(history, self._rounds)._repr_png_(), alt="Metrics by round")
        if self._output is None:
            self._output = display.display(image, display_id=True)
        else:
            self._output.update(image)
        now = time.monotonic()
        self._due = now + max(1.0, 5 * (now - start))  # Drawing must not crowd out training.


def _not_finite(numbers: pd.DataFrame, column: str) -> list[int]:
    """Those rounds would be mere gaps, like one that was lost or not tested, where all is NaN."""
    if column not in numbers:
        return []
    alike = [n for n in numbers if str(n).startswith("test_") == column.startswith("test_")]
    was_measured = numbers[alike].notna().any(axis=1)
    return list(numbers.index[was_measured & ~np.isfinite(numbers[column])])


def _is_count(name: Any) -> bool:
    return name in ("examples", "test_examples")


@functools.cache
def _figure_class() -> Any:
    from matplotlib.figure import Figure  # Slow to import, and training needs no plot.

    class Curves(Figure):
        """Shows itself in a notebook, which a figure does only once pyplot has been used."""

        def _repr_png_(self) -> bytes:
            self.savefig(png := io.BytesIO(), format="png", dpi=100)
            return png.getvalue()

    return Curves
