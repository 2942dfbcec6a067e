"""Each client's metrics in each round, as a table."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import TrainingRound

_OWN_COLUMNS = ("round", "client", "examples", "update_norm", "seconds")


def metrics_table(rounds: Sequence[TrainingRound]) -> pd.DataFrame:
    """A client that was only trained, or only tested, has NaN in the other columns."""
    rows: dict[tuple[int, Hashable], dict[str, float]] = {}
    names: dict[str, dict[str, None]] = {"": {}, "test_": {}}
    for round in rounds:
        for prefix, run in [("", round.run), *(("test_", test) for test in round.tests)]:
            columns = _columns(run, prefix) if run else {}
            names[prefix] |= dict.fromkeys(columns)
            if run and run.summary:
                for at in np.flatnonzero(run.summary.answered).tolist():
                    row = rows.setdefault((round.number, run.clients[at]), {})
                    row.update((name, column[at]) for name, column in columns.items())
    at_server = {round.number: _server_columns(round) for round in rounds}
    for (number, _), row in rows.items():
        row.update(at_server[number])
    shared = (name for columns in at_server.values() for name in columns)
    trained = sorted(names[""], key=lambda name: name in ("update_norm", "seconds"))
    order = list(dict.fromkeys([*trained, *names["test_"], *shared]))
    table = pd.DataFrame(list(rows.values()), columns=order, dtype=float)
    for name in {"examples", "test_examples"}.intersection(order):
        if (table[name].dropna() % 1 == 0).all():
            table[name] = table[name].astype("Int64" if table[name].isna().any() else "int64")
    table.insert(0, "round", pd.Series([number for number, _ in rows], dtype="int64"))
    table.insert(1, "client", pd.Index([client for _, client in rows], tupleize_cols=False))
    return table


def _server_columns(round: TrainingRound) -> dict[str, float]:
    """An evaluation at the server has no clients, so its scores are in every row of the round."""
    summaries = (test.summary for test in round.tests if test.summary and not test.clients)
    return {f"server_test_{name}": one.pooled[name] for one in summaries for name in one.pooled}


def _columns(run: Run, prefix: str) -> dict[str, list[float]]:
    summary = run.summary
    if summary is None or not run.clients:
        return {}
    metrics = {
        f"metric_{name}" if name in _OWN_COLUMNS else name: summary.metrics[name]
        for name in sorted(summary.metrics, key=lambda name: name != "loss")
    }
    extras = {"update_norm": summary.update_norms, "seconds": summary.seconds}
    columns = {"examples": summary.examples, **metrics, **extras}
    return {prefix + name: one.tolist() for name, one in columns.items() if one is not None}
