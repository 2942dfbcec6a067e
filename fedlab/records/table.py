"""Events as a pandas table."""

from collections.abc import Iterable

import pandas as pd

from fedlab.records.model import Run

_COLUMNS = (
    *("computation", "round", "id", "parent", "op", "label", "step", "executor", "kind"),
    *("process", "thread", "placement", "clients", "type", "bytes", "start", "end", "duration"),
    *("source", "error"),
)


def event_table(runs: Iterable[Run]) -> pd.DataFrame:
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
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"parent": "Int64", "bytes": "Int64"})
