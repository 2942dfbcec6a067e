"""What a trace knows, as pandas tables."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from fedlab.records import lookup, traffic
from fedlab.records.model import Run
from fedlab.records.queries.client_values import Measured
from fedlab.records.queries.outliers import Ranking
from fedlab.records.rounds import axis

_COLUMNS = (
    *("computation", "round", "id", "parent", "op", "label", "step", "executor", "kind"),
    *("process", "thread", "placement", "clients", "type", "bytes", "start", "end", "duration"),
    *("source", "error"),
)
_TRAFFIC_COLUMNS = (
    *("computation", "round", "client", "bytes_down", "bytes_up", "bytes_returned"),
    *("wire_bytes_down", "wire_bytes_up", "worker"),
)


def event_table(runs: Sequence[Run]) -> pd.DataFrame:
    rows = []
    for run in runs:
        step_names = {step.id: step.name for step in run.steps}
        for event in run.events:
            executor = run.executors[event.executor]
            resolved = {
                "computation": run.name,
                "round": run.round,
                "step": None if event.step is None else step_names.get(event.step),
                "kind": executor.kind,
                "process": executor.process,
                "source": event.source and str(event.source),
            }
            rows.append([resolved[c] if c in resolved else getattr(event, c) for c in _COLUMNS])
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"parent": "Int64", "bytes": "Int64"})
    _add_after_round(table, [run.after_round for run in runs for _ in run.events])
    return table


def _add_after_round(table: pd.DataFrame, column: list[int | None]) -> None:
    """Beside `round`, which counts the evaluations, if `train` made any."""
    if any(number is not None for number in column):
        table.insert(2, "after_round", pd.Series(column, dtype="Int64"))


def _labels(labels: Iterable[Hashable]) -> pd.Index:
    return pd.Index(list(labels), name="client", tupleize_cols=False)


def client_table(rounds: Sequence[Measured]) -> pd.DataFrame:
    """`<NA>` is a client without a value in that round, and NaN a value that is NaN."""
    labels = lookup.in_order([row.run for row in rounds])
    columns = {label: column for column, label in enumerate(labels)}
    numbers = np.full((len(rounds), len(labels)), np.nan)
    absent = np.ones(numbers.shape, bool)
    for index, row in enumerate(rounds):
        where = [columns[label] for label in row.run.clients]
        numbers[index, where], absent[index, where] = row.numbers, ~row.known
    heading, names = axis([row.run for row in rounds])
    by_round = pd.Index(names, name=heading)
    if not absent.any():
        table = pd.DataFrame(numbers, by_round, _labels(labels))
    else:
        masked = map(pd.arrays.FloatingArray, numbers.T.copy(), absent.T.copy())
        table = pd.DataFrame(dict(enumerate(masked)), by_round).set_axis(_labels(labels), axis=1)
    table.attrs["field"] = rounds[-1].field
    return table


def outlier_table(ranking: Ranking) -> pd.DataFrame:
    measured = ranking.measured
    columns = {
        "score": ranking.scores,
        "distance": ranking.distances,
        "norm": abs(measured.numbers),
    }
    table = pd.DataFrame(columns, _labels(measured.run.clients))[measured.known]
    table.columns.name = ranking.subject  # A notebook shows it in the corner.
    return table.sort_values("distance", ascending=False, kind="stable")


def influence_table(
    clients: Sequence[Hashable], whole: float, without: Sequence[float]
) -> "pd.Series[float]":
    """A NaN counts as the largest loss, so that a client who alone caused it comes first."""
    losses = np.nan_to_num([whole, *without], nan=np.inf, posinf=np.inf)
    with np.errstate(invalid="ignore"):
        effects = pd.Series(losses[0] - losses[1:], _labels(clients), name="effect on test_loss")
    effects.attrs = {
        "test_loss": whole,
        "test_loss_without": dict(zip(clients, without, strict=True)),
    }
    return effects.sort_values(ascending=False, kind="stable")


def traffic_table(runs: Sequence[Run], dropped: dict[str, int]) -> pd.DataFrame:
    """`dropped` has the payloads of calls that are no longer listed, for the totals."""
    columns: dict[str, list[object]] = {name: [] for name in _TRAFFIC_COLUMNS}
    for run in runs:
        count, (workers, *wire) = len(run.clients), traffic.wire_shares(run)
        sizes = [column.tolist() for column in (*traffic.payloads(run).values(), *wire)]
        parts: list[Sequence[object]] = [
            [run.name] * count,
            [run.round] * count,
            run.clients,
            *sizes,
            workers,
        ]
        for column, part in zip(columns.values(), parts, strict=True):
            column.extend(part)
    table = pd.DataFrame(columns)
    for name in _TRAFFIC_COLUMNS[3:-1]:
        table[name] = table[name].astype("Int64" if table[name].isna().any() else "int64")
    _add_after_round(table, [run.after_round for run in runs for _ in run.clients])
    for direction in traffic.DIRECTIONS:
        name = f"bytes_{direction}"
        table.attrs[name] = int(table[name].sum()) + dropped.get(direction, 0)
    return table
