"""How much memory the records of a call take. The figures per record err on the high side."""

from collections.abc import Iterable, Mapping

from fedlab.records.captured.series import Owner
from fedlab.records.captured.values import StepValues, all_series
from fedlab.records.model import Run
from fedlab.records.on_demand import OnDemand

EVENT_BYTES = 320
_RUN_BYTES = 1500
_STEP_BYTES = 900
_EXECUTOR_BYTES = 650
_SERIES_BYTES = 900
_LABEL_BYTES = 70
_TEXT_BYTES = 200
_LIGHT_ROW_BYTES = 200
_SUMMARY_ROW_BYTES = 41  # A size, a norm, a flaw and a range.


def of_events(run: Run) -> int:
    if isinstance(run.events, OnDemand):
        return 0
    # Events list their clients, in tuples that they share: a few for each client.
    return len(run.events) * EVENT_BYTES + len(run.clients) * _LABEL_BYTES if run.events else 0


def of_summaries(run: Run) -> int:
    """What is left of a call when its events and its values have been dropped."""
    total = _RUN_BYTES + len(run.executors) * _EXECUTOR_BYTES + len(run.error or "")
    total += 0 if isinstance(run.clients, range) else len(run.clients) * _LABEL_BYTES
    total += len(run.dropped_out) * _LABEL_BYTES
    total += run.summary.nbytes if run.summary else 0
    if isinstance(run.step_values, OnDemand):
        return total
    total += _STEP_BYTES * len(run.steps)
    for step in run.steps:
        if step.error or step.failures or step.printed:
            total += len(step.error or "")
            total += sum(_TEXT_BYTES + len(failure.message) for failure in step.failures)
            total += sum(_TEXT_BYTES + len(line.text) for line in step.printed)
    for series in all_series(run.step_values):
        total += _SERIES_BYTES + series.count * _SUMMARY_ROW_BYTES
        if series.is_numbers:
            total += series.stack.nbytes  # type: ignore[union-attr]
        elif series.rows:
            total += _LIGHT_ROW_BYTES * series.light_rows
    return total


def of_values(values: Mapping[int, StepValues]) -> tuple[dict[int, int], list[Owner]]:
    """Bytes by the id of what holds them, because calls share their datasets and functions.

    The arrays of the owners do not count, as long as those live.
    """
    held: dict[int, int] = {}
    owners: list[Owner] = []
    if isinstance(values, OnDemand):
        return held, owners
    for series in all_series(values):
        if series.stack_bytes:
            held[id(series)] = series.stack_bytes
        elif series.rows:
            held |= series.extra_holdings()
            owners += [series.owner] if series.owner and series.owner() else []
    for step in values.values():
        held.update(step.function_keeps)
    return held, owners


def of_tensors(run: Run) -> int:
    """Of those in memory."""
    every = all_series(run.step_values)
    by_row = (series.holdings() for series in every if series.rows and not series.has_datasets)
    return sum(series.stack_bytes for series in every) + sum(merged(by_row).values())


def merged(holdings: Iterable[Mapping[int, int]]) -> dict[int, int]:
    total: dict[int, int] = {}
    for part in holdings:
        total.update(part)
    return total
