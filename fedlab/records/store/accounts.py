"""What each call of a log takes in memory, and what all take together."""

import collections
import dataclasses

from fedlab.records import footprint, on_demand
from fedlab.records.captured.series import Series
from fedlab.records.model import Run
from fedlab.records.store.moved_series import MovedSeries
from fedlab.records.tracefile.archive import Archive


@dataclasses.dataclass(eq=False, slots=True)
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
        self._holders: collections.Counter[int] = collections.Counter()
        self._last_read = on_demand.Cache(0)

    def put(self, entry: Entry, run: Run | None) -> None:
        """Changes what is held of a call. With None, nothing is."""
        if run is None or run.step_values is not entry.run.step_values or not entry.summaries:
            self._put_values(entry, footprint.of_values(run.step_values) if run else {})
            summaries = footprint.of_summaries(run) if run else 0
            if entry.moved:
                self._last_read.clear()  # It would keep open the files of what was dropped.
            self.summaries += summaries - entry.summaries
            entry.summaries = summaries
        events = footprint.of_events(run) if run else 0
        self.events += events - entry.events
        entry.run, entry.events = run or Run(""), events
        entry.whole = entry.moved.whole(run, self._last_read) if run and entry.moved else entry.run

    def _put_values(self, entry: Entry, values: dict[int, int]) -> None:
        holders = self._holders
        for key, size in entry.values.items():
            holders[key] -= 1
            if not holders[key]:
                del holders[key]
                self.values -= size
        for key, size in values.items():
            self.values += 0 if key in holders else size
            holders[key] += 1
        entry.values = values
