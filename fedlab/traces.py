"""The `Trace` that users hold, and the three ways to get one."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fedlab.records.log import RunLog
from fedlab.records.model import Event, ExecutorRecord, Op, Run
from fedlab.tracing import sessions
from fedlab.views.calls import calls
from fedlab.views.picture import Picture
from fedlab.views.placements import placements
from fedlab.views.summary import summary
from fedlab.views.tree import tree

if TYPE_CHECKING:
    import pandas as pd


class Trace:
    """What the runtime did during some calls. Get one from `trace`, `last_trace` or `history`.

    A picture shows one call: the last, unless `round` (the nth call of a computation, counting
    from 1) or `computation` (its name) picks another.
    """

    def __init__(self, log: RunLog) -> None:
        self._log = log

    @property
    def runs(self) -> list[Run]:
        """One record for each top-level call, oldest first."""
        return self._log.runs

    @property
    def events(self) -> list[Event]:
        """Every executor operation, call by call, in the order of their start."""
        return [event for run in self.runs for event in run.events]

    @property
    def executors(self) -> dict[str, ExecutorRecord]:
        """The executors that ran, by id, with their counts added up over the calls."""
        merged: dict[str, ExecutorRecord] = {}
        for run in self.runs:
            for key, record in run.executors.items():
                known = merged.get(key)
                merged[key] = dataclasses.replace(
                    record,
                    counts=record.counts + known.counts if known else record.counts.copy(),
                    failed=record.failed or bool(known and known.failed),
                )
        return merged

    @property
    def steps(self) -> list[str]:
        """The names of the programs' steps, in the order in which they first ran."""
        names = (step.name for run in self.runs for step in run.steps if not step.is_boundary)
        return list(dict.fromkeys(names))

    @property
    def counts(self) -> collections.Counter[Op]:
        """How often each operation ran. It stays exact when events are dropped."""
        return self._log.counts

    @property
    def dropped_events(self) -> int:
        """How many events the caps on a trace's size have dropped."""
        return self._log.dropped_events

    def to_dataframe(self) -> pd.DataFrame:
        """The events as a table, with the names of their calls, steps and executors."""
        from fedlab.records.table import event_table

        return event_table(self.runs)

    def tree(self, *, round: int | None = None, computation: str | None = None) -> Picture:
        """The executors that ran, grouped by process."""
        return tree(self._log.find(round, computation))

    def placements(self, *, round: int | None = None, computation: str | None = None) -> Picture:
        """SERVER and CLIENTS, and what ran at each and moved between them."""
        return placements(self._log.find(round, computation))

    def calls(
        self, depth: int | None = 0, *, round: int | None = None, computation: str | None = None
    ) -> Picture:
        """The federated steps, and `depth` levels of executor operations below them (None: all)."""
        return calls(self._log.find(round, computation), depth)

    def explore(self, *, round: int | None = None, computation: str | None = None) -> Any:
        """A widget with the three pictures, and a slider that steps through the events."""
        from fedlab.notebook.explorer import explore

        return explore(self.runs, self._log.find(round, computation))

    def __repr__(self) -> str:
        return summary(self.runs, self._log.dropped_runs).text

    def _repr_html_(self) -> str:
        return summary(self.runs, self._log.dropped_runs)._repr_html_()


@contextlib.contextmanager
def trace() -> Iterator[Trace]:
    """Records every call that is made in the `with` block, in any context, failed ones too."""
    log = RunLog()
    with sessions.recording(log):
        yield Trace(log)


def last_trace() -> Trace:
    """The latest call that was recorded."""
    run = sessions.last_run()
    if run is None:
        raise RuntimeError(
            "No call has been recorded yet. Call a computation after `%load_ext fedlab`, or "
            "inside `with fl.trace():`."
        )
    log = RunLog()
    log.show(run)
    return Trace(log)


def history() -> Trace:
    """Every call since `%fedlab` last chose a context. It grows as more are made."""
    log = sessions.history()
    if log is None:
        raise RuntimeError(
            "A history is kept only after `%load_ext fedlab`. In a script, record with "
            "`with fl.trace() as trace:`."
        )
    return Trace(log)
