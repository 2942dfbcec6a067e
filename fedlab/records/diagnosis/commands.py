"""The code that a finding tells the user to type. Each line works on the trace that it is for."""

from collections.abc import Hashable, Sequence

import numpy as np

from fedlab.records.model import Run

_MOST_LISTED = 8


def literal(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)


def metrics_of(clients: Sequence[Hashable]) -> str:
    if len(clients) > _MOST_LISTED:
        return "trace.metrics()"
    listed = ", ".join(map(literal, clients))
    return f"trace.metrics().loc[lambda rows: rows.client.isin([{listed}])]"


def by_round(column: str) -> str:
    return f"trace.metrics().groupby('round').{column}.median()"


def look_into(run: Run, client: Hashable) -> str:
    """Its batches, if the round can be run again."""
    if run.replayer is None:
        return metrics_of([client])
    return f"trace.batches(client={literal(client)}, round={run.round})"


def for_computation(code: str, name: str) -> str:
    """The same line for an algorithm that is not the trace's latest."""
    if code.startswith("trace.batches("):
        return f"{code[:-1]}, computation={name!r})"
    if code.startswith("trace.metrics()"):
        return code.replace("()", f"(computation={name!r})", 1)
    return code
