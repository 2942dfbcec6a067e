"""The `Trace` that users hold, and the ways to get one."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from fedlab.language import source
from fedlab.language.errors import count_of, short_tracebacks
from fedlab.records import finding, lookup, nonfinite, traffic
from fedlab.records.finding import Finding, describe_flaw
from fedlab.records.log import MAX_BYTES, RunLog
from fedlab.records.model import Event, ExecutorRecord, Op, Run, Step
from fedlab.records.nonfinite import Flaw
from fedlab.records.queries import client_values, diff, outliers
from fedlab.records.queries.diff import Difference
from fedlab.tracing import sessions
from fedlab.views import words
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.placements.view import placements
from fedlab.views.pictures.steps.calls import calls
from fedlab.views.pictures.tree.view import tree
from fedlab.views.reprs.summary import summary

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES_SAVED = 12  # Each takes a second run of one client's step.


class Trace:
    """What the runtime did during some calls. Get one from `trace`, `last_trace` or `history`.

    A picture or a question is about one call: the last that fits, unless `round` (the nth call of
    a computation, counting from 1 or from a resumed checkpoint) or `computation` (its name) picks
    another. A `step` is one of `.steps`, or the name of an argument. A `field` is a path such as
    `"model.layers[0]"`.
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

    @property
    def max_bytes(self) -> int:
        """The most memory that it holds. Set it to keep more from now on, or less."""
        return self._log.budget.total

    @max_bytes.setter
    def max_bytes(self, max_bytes: int) -> None:
        self._log.set_cap(max_bytes)

    @property
    def held_bytes(self) -> int:
        """An estimate of the memory that it holds now, with the datasets that it keeps alive."""
        return self._log.held_bytes

    @short_tracebacks()
    def client_values(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        clients: Iterable[Hashable] | None = None,
        round: int | None = None,
        computation: str | None = None,
    ) -> dict[Hashable, Any]:
        """`{label: value}`: what a step returned on each client, or with `inputs` what it took.

        For an aggregation it is what each client sent. Clients that failed have no output.
        """
        side = client_values.client_side(*self._steps(step, round, computation)[-1], inputs)
        return client_values.values_by_client(side.narrowed(field), clients)

    @short_tracebacks()
    def server_value(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        round: int | None = None,
        computation: str | None = None,
    ) -> Any:
        """What a step returned, or took, at the server or with no placement."""
        side = client_values.side_of(*self._steps(step, round, computation)[-1], inputs)
        return client_values.value_at(side.narrowed(field), None)

    @short_tracebacks()
    def client_table(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        computation: str | None = None,
    ) -> pd.DataFrame:
        """A row for each round and a column for each client, of a scalar or else of a norm.

        A norm never mixes unlike fields, such as an update and a count. Of those it takes the one
        named `update`, or else the largest of floats, and `.attrs["field"]` says which.

        Args:
            step: One of `.steps`, or the name of an argument.
            inputs: Whether to measure what the step took, and not what it returned.
            field: The part to measure, such as `"model.layers[0]"`.
            computation: Whose calls to list. By default the latest that has the step.

        Returns:
            The table. `<NA>` stands for a client that has no value in a round.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients((float, [2])))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": [3, 4], "bo": [0, 1]})
            >>> trace.client_table("federated_sum").loc[1].to_dict()
            {'ann': 5.0, 'bo': 1.0}
        """
        from fedlab.records.queries.table import client_table

        steps = self._steps(step, None, computation)
        return client_table(client_values.measure_rounds(steps, field, inputs))

    @short_tracebacks()
    def first_nonfinite(
        self, *, only_nan: bool = False, round: int | None = None, computation: str | None = None
    ) -> Finding | None:
        """The earliest NaN or Inf of all rounds, with its client, step and line, or None.

        `only_nan` is for programs that use Inf on purpose.
        """
        everything = round is None and computation is None
        runs = self.runs if everything else self._log.select(round, computation)
        flaw = nonfinite.first_flaw(runs, only_nan)
        if unseen := nonfinite.unexamined(runs):
            source.warn(f"Some values could not be checked: {unseen.text}")
        _warn_of_unrecorded(runs, "could not be checked")
        return _finding(flaw, runs) if flaw else None

    @short_tracebacks()
    def outliers(
        self,
        step: str | None = None,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        round: int | None = None,
        computation: str | None = None,
    ) -> pd.DataFrame:
        """The clients, with those first whose values lie farthest from the median of all.

        Args:
            step: By default it compares the updates of the latest round of training, even if an
                evaluation followed. In other programs, what was sent to the largest aggregation.
            inputs: As for `client_table`, and so is `field`.
            round: With `computation`, picks another call.

        Returns:
            A row for each client. A `score` of 10 is ten times as far out as the typical client.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0, "cy": 30.0})
            >>> trace.outliers().index[0]
            'cy'
        """
        from fedlab.records.queries.table import outlier_table

        if step is None:
            run = outliers.main_call(self._log.select(round, computation))
            side = outliers.default_side(run, field)
        else:
            side = client_values.client_side(*self._steps(step, round, computation)[-1], inputs)
        ranking = outliers.rank(side, field)
        if not ranking.by_values:
            source.warn(
                "These values were dropped or differ in shape, so their norms are compared."
            )
        return outlier_table(ranking)

    @short_tracebacks()
    def replay(
        self,
        step: str,
        client: Hashable | None = None,
        *,
        round: int | None = None,
        computation: str | None = None,
    ) -> Any:
        """Runs a step's Python function eagerly, on this thread, on one client's recorded input.

        `print`, `breakpoint()` and `%debug` see real tensors. A server's step takes no client.
        """
        run, found = self._steps(step, round, computation)[-1]
        return _replay(
            run, found, None if client is None else lookup.positions_of(run, [client])[0]
        )

    @short_tracebacks()
    def traffic(self, *, round: int | None = None, computation: str | None = None) -> pd.DataFrame:
        """The bytes that each client got and sent, with a row for each call and client."""
        import pandas as pd

        from fedlab.records.queries.table import traffic_table

        everything = round is None and computation is None
        runs = self.runs if everything else self._log.select(round, computation)
        table = traffic_table(runs, self._log.dropped.payloads if everything else {})
        _warn_of_unrecorded(runs, "could not be measured")
        if runs and all(map(traffic.is_unrecorded, runs)):
            table.attrs = dict.fromkeys(table.attrs, pd.NA)
        return table

    @short_tracebacks()
    def diff(self, other: Trace, *, rtol: float = 0.0, atol: float = 0.0) -> Difference | None:
        """The first step and client at which two traces part, or None if they agree.

        Floats must be equal, unless `rtol` or `atol` allow a gap, as in `numpy.isclose`.
        """
        if not isinstance(other, Trace):
            raise TypeError(f"diff takes another trace, not {other!r}.")
        difference, caveat = diff.compare(self._log, other._log, rtol, atol)
        if caveat:
            source.warn(caveat)
        _warn_of_unrecorded([*self.runs, *other.runs], "could not be compared")
        return difference

    def _steps(self, name: str, round: int | None, computation: Any) -> list[tuple[Run, Step]]:
        return lookup.select_steps(self._log.select(round, computation), name)

    def to_dataframe(self) -> pd.DataFrame:
        """The events as a table, with the names of their calls, steps and executors."""
        from fedlab.records.queries.table import event_table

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

    def timeline(self, *, round: int | None = None, computation: str | None = None) -> Picture:
        """Where the time went, with a lane for each thread of each process."""
        from fedlab.views.pictures.timeline.view import timeline

        return timeline(self._log.find(round, computation))

    @short_tracebacks()
    def heatmap(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        computation: str | None = None,
    ) -> Picture:
        """`client_table` as a picture."""
        from fedlab.views.pictures.heatmap.view import heatmap

        rounds = client_values.measure_rounds(self._steps(step, None, computation), field, inputs)
        return heatmap(rounds, getattr(step, "__name__", step), rounds[-1].field, inputs)

    def server_view(self, *, round: int | None = None, computation: str | None = None) -> Picture:
        """What the server saw of the clients' values, beside what never left them."""
        from fedlab.views.pictures.server_view import server_view

        return server_view(self._log.find(round, computation))

    def explore(self, *, round: int | None = None, computation: str | None = None) -> Any:
        """A widget in which one cursor steps through the pictures, the source and the values."""
        from fedlab.notebook.explorer import explore

        return explore(self._log, round, computation, _finding)

    def save(self, path: str | os.PathLike[str], *, values: bool = True) -> None:
        """Writes a `.fedtrace` file, an `.html` report, or Chrome's `.json`, as the suffix says.

        With `values=False` the clients' and the server's values, and what was printed, stay out.
        """
        from fedlab.views.export import save

        for flaw in nonfinite.distinct_flaws(self.runs)[:_MOST_LINES_SAVED]:
            _finding(flaw)  # Its line can be found only now, while the trace is live.
        save(self._log, path, values)

    def __repr__(self) -> str:
        return repr(summary(self.runs, self._log.dropped.runs))

    def _repr_html_(self) -> str:
        return summary(self.runs, self._log.dropped.runs)._repr_html_()


finding.hooks["trace"] = lambda run: Trace(RunLog.of([run]))


def _warn_of_unrecorded(runs: Sequence[Run], outcome: str) -> None:
    if count := sum(map(traffic.is_unrecorded, runs)):
        calls = count_of(count, "call")
        source.warn(f"{calls} recorded no values, and {outcome}. {words.UNRECORDED}")


def _finding(flaw: Flaw, among: Sequence[Run] = ()) -> Finding:
    if flaw.run._values[flaw.step.id].function is not None:  # Only a live trace needs TensorFlow.
        from fedlab.runtime.origins import trace_back

        trace_back(flaw)
    return describe_flaw(flaw, _replay, among)


def _replay(run: Run, step: Step, position: int | None) -> Any:
    from fedlab.runtime.replay import replay

    return replay(run, step, position)


@contextlib.contextmanager
def trace(
    *, max_bytes: int = MAX_BYTES, stop_at_nonfinite: bool | Literal["nan"] = False
) -> Iterator[Trace]:
    """Records every call that is made in the `with` block, in any context, failed ones too.

    Args:
        max_bytes: The most memory that the trace holds. Past it, the oldest values go first.
        stop_at_nonfinite: Raises a `NonFiniteError` after the first step that gives a NaN or Inf.
            With `"nan"`, an Inf passes.
    """
    log = RunLog(max_bytes, stop_at_nonfinite)
    with sessions.recording(log):
        yield Trace(log)


def load_trace(path: str | os.PathLike[str], *, max_bytes: int = 2**31) -> Trace:
    """Opens a `.fedtrace` file, unless it would take more memory than `max_bytes`."""
    from fedlab.records.tracefile.files import read

    return Trace(read(path, max_bytes))


def last_trace() -> Trace:
    """The latest call that was recorded."""
    run = sessions.last_run()
    if run is None:
        raise RuntimeError(
            "No call has been recorded yet. Call a computation after `%load_ext fedlab`, or "
            "inside `with fl.trace():`."
        )
    return Trace(RunLog.of([run]))


def history() -> Trace:
    """Every call since `%fedlab` last chose a context. It grows as more are made."""
    log = sessions.history()
    if log is None:
        raise RuntimeError(
            "A history is kept only after `%load_ext fedlab`. In a script, record with "
            "`with fl.trace() as trace:`."
        )
    return Trace(log)
