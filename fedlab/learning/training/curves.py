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
_LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_AXES = {
    "round": "round",
    "bytes": "bytes up and down, so far",
    "bytes_up": "bytes up, so far",
    "bytes_down": "bytes down, so far",
}


def summary(row: Mapping[Any, Any]) -> str:
    shown = {k: v for k, v in row.items() if isinstance(v, float) and not is_count(k)}
    return ", ".join(f"{name}={value:.3g}" for name, value in shown.items())


def figure(history: pd.DataFrame, rounds: int) -> Any:
    """A panel for each metric, in which training and test share the axes."""
    numbers = history.select_dtypes("number")
    names = list(dict.fromkeys(str(n).removeprefix("test_") for n in numbers if not is_count(n)))
    drawn, panels = _panels(names, "round")
    if not names:
        notice = "No metrics so far." if len(history) else "Waiting for the first round."
        drawn.text(0.5, 0.5, notice, ha="center")
    for name, axes in panels.items():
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
        axes.legend(frameon=False)
    return drawn


def comparison(history: pd.DataFrame, names: list[str], x: str) -> Any:
    """A line for each algorithm's mean over the seeds, in a band from the lowest to the highest."""
    from matplotlib.ticker import EngFormatter, LogLocator

    scores = [name for name in history if name not in ("algorithm", "seed", *_AXES)]
    drawn, panels = _panels(names, _AXES[x], width=4.8, height=3.4)
    for name, axes in panels.items():
        for at, (algorithm, runs) in enumerate(history.groupby("algorithm", sort=False)):
            measured = runs[_was_measured(runs[scores], name)]
            by_round = measured.replace([np.inf, -np.inf], np.nan).groupby("round")
            is_whole = by_round[name].count() == by_round.size()  # Else a NaN would be hidden.
            place = by_round[x].mean().astype(float)
            spread = by_round[name].agg(["min", "mean", "max"]).where(is_whole, axis=0)
            colour, dashes = _LINES[at % len(_LINES)], ("-", "--", ":")[at // len(_LINES) % 3]
            label = str(algorithm).replace("$", r"\$")
            if not is_whole.all() and by_round[name].count().any():
                label += f" (NaN or inf in round {is_whole.idxmin()})"
            marker = "." if len(place) <= 12 else ""
            axes.plot(place, spread["mean"], dashes, color=colour, marker=marker, label=label)
            axes.fill_between(place, spread["min"], spread["max"], color=colour, alpha=0.2, lw=0)
        if x == "round":
            axes.locator_params(axis="x", integer=True)
        else:  # A compressed run may take a hundredth of the bytes.
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            marks = (1, 2, 5) if high < 30 * low else (1, 3) if high < 1000 * low else (1,)
            axes.xaxis.set_major_locator(LogLocator(subs=marks))
            axes.xaxis.set_major_formatter(EngFormatter("B"))
            axes.tick_params(axis="x", which="minor", labelbottom=False)
    for axes in list(panels.values())[-1:]:
        labels = [line.get_label() for line in axes.lines]
        drawn.legend(
            axes.lines, labels, loc="outside lower center", ncols=2 * len(panels), frameon=False
        )
    return drawn


def _panels(
    names: list[str], xlabel: str, width: float = 4, height: float = 2.8
) -> tuple[Any, dict[str, Any]]:
    columns = max(1, min(len(names), _COLUMNS))
    rows = max(1, math.ceil(len(names) / columns))
    drawn = _figure_class()(figsize=(width * columns, height * rows), layout="constrained")
    panels = {}
    for index, name in enumerate(names, 1):
        panels[name] = axes = drawn.add_subplot(rows, columns, index, title=name, xlabel=xlabel)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return drawn, panels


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
    return list(numbers.index[_was_measured(numbers, column) & ~np.isfinite(numbers[column])])


def _was_measured(numbers: pd.DataFrame, column: str) -> "pd.Series[bool]":
    alike = [n for n in numbers if str(n).startswith("test_") == column.startswith("test_")]
    return numbers[alike].notna().any(axis=1)


def is_count(name: Any) -> bool:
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
