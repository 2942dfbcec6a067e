"""What each call of a log takes in memory, and what all take together."""

import dataclasses
import weakref
from collections.abc import Mapping

from fedlab.records import footprint, on_demand
from fedlab.records.captured.series import Owner, Series
from fedlab.records.captured.values import StepValues
from fedlab.records.model import Run
from fedlab.records.store.moved_series import MovedSeries
from fedlab.records.tracefile.archive import Archive


@dataclasses.dataclass(eq=False, slots=True, weakref_slot=True)
class Entry:
    run: Run
    """What is in memory. It lacks the series that have `moved`."""
    whole: Run
    moved: MovedSeries | None = None
    values: dict[int, int] = dataclasses.field(default_factory=dict)
    events: int = 0
    summaries: int = 0
    value_files: set[Archive] = dataclasses.field(default_factory=set)
    event_files: set[Archive] = dataclasses.field(default_factory=set)
    recorded: list[Series] = dataclasses.field(default_factory=list)
    """Its series as they are in the user's file, while they are in memory too."""


class Accounts:
    """What several calls share, such as a dataset, counts once."""

    def __init__(self) -> None:
        self.values = self.events = self.summaries = 0
        self._holders: dict[int, int] = {}
        self._last_read = on_demand.Cache(0)
        self._borrowers: dict[int, tuple[Owner, weakref.WeakSet[Entry]]] = {}

    def put(self, entry: Entry, run: Run | None) -> None:
        """Changes what is held of a call. With None, nothing is."""
        if run is None or run.step_values is not entry.run.step_values or not entry.summaries:
            self._put_values(entry, run.step_values if run else {})
            summaries = footprint.of_summaries(run) if run else 0
            if entry.moved:
                self._last_read.clear()  # It would keep open the files of what was dropped.
            self.summaries += summaries - entry.summaries
            entry.summaries = summaries
        events = footprint.of_events(run) if run else 0
        self.events += events - entry.events
        entry.run, entry.events = run or Run(""), events
        entry.whole = entry.moved.whole(run, self._last_read) if run and entry.moved else entry.run

    def count_abandoned_data(self) -> None:
        """Data that the user's program has let go of counts from now on."""
        for key in [key for key, (owner, _) in self._borrowers.items() if owner() is None]:
            for entry in self._borrowers.pop(key)[1]:
                self._put_values(entry, entry.run.step_values)

    def _put_values(self, entry: Entry, step_values: Mapping[int, StepValues]) -> None:
        holders, (values, owners) = self._holders, footprint.of_values(step_values)
        for owner in owners:
            if id(owner) not in self._borrowers:
                self._borrowers[id(owner)] = owner, weakref.WeakSet()
            self._borrowers[id(owner)][1].add(entry)
        for key, size in entry.values.items():
            holders[key] -= 1
            if not holders[key]:
                del holders[key]
                self.values -= size
        for key, size in values.items():
            count = holders.get(key, 0)
            self.values += 0 if count else size
            holders[key] = count + 1
        entry.values = values
