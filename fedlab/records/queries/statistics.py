"""The numbers that a trace keeps of every tensor, as a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedlab.language.errors import MissingValueError
from fedlab.records.captured.series import LEFT_OUT
from fedlab.records.model import Run, Step
from fedlab.records.queries import client_values
from fedlab.records.queries.client_values import Side
from fedlab.records.summaries import layer_names

_NUMBERS = ["norm", "min", "max", "nonfinite"]


def statistics(
    steps: Sequence[tuple[Run, Step]], field: str | int | None, inputs: bool
) -> pd.DataFrame:
    """Of the latest computation that has the step. A round with no such value is left out."""
    computation = steps[-1][0].computation
    by_round = {run.round: (run, step) for run, step in steps if run.computation == computation}
    parts: list[Any] = []
    absence = None
    for number in sorted(by_round):
        try:
            parts += _parts(client_values.side_of(*by_round[number], inputs), field)
        except MissingValueError as error:
            absence = error
    if not parts:
        raise absence or ValueError(f"{steps[-1][1].name} has no numbers to measure.")
    rounds, clients, fields, numbers = zip(*parts, strict=True)
    counts = list(map(len, clients))
    table = pd.DataFrame(np.concatenate(numbers), columns=_NUMBERS)
    table.insert(0, "round", np.repeat(rounds, counts))
    table.insert(1, "client", pd.Series([one for some in clients for one in some], dtype=object))
    table.insert(2, "field", np.repeat(fields, counts))
    return table.astype({"nonfinite": "Int64"})


def _parts(side: Side, field: str | int | None) -> Iterator[tuple[int, list[Any], str, Any]]:
    """For each tensor: the round, the clients that have it, its path, and their numbers."""
    wanted = set(map(id, side.narrowed(field).value.series))
    for one in layer_names.fields(side.run, side.step, side.value):
        series, summary = one.series, one.series.summary
        if series.missing is LEFT_OUT:
            raise client_values.explain_absence(LEFT_OUT, series, side, None)
        if id(series) not in wanted or summary.norms is None:
            continue
        ranges = np.full((series.count, 3), np.nan) if summary.ranges is None else summary.ranges
        labels = side.run.clients if one.placement == "clients" else [None]
        numbers = np.broadcast_to(np.column_stack([summary.norms, ranges]), (len(labels), 4))
        known = np.flatnonzero(~(numbers[:, 0] < 0))
        yield side.run.round, [labels[at] for at in known.tolist()], one.path, numbers[known]
