"""The `Trace` that users hold. Each method picks calls, and hands them to a query or a view."""

from __future__ import annotations

import collections
import dataclasses
import os
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

from fedlab.language import source
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import count_of, short_tracebacks
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.programs.steps import Op
from fedlab.records import lookup, nonfinite, replaying, traffic
from fedlab.records.log import RunLog
from fedlab.records.model import Event, ExecutorRecord, Run, Step
from fedlab.records.nonfinite import Flaw
from fedlab.records.queries import client_values, diff, outliers, training_rounds, what_if
from fedlab.records.queries.batches import ClientBatches
from fedlab.records.queries.diff import Difference
from fedlab.views import words
from fedlab.views.finding import Finding, describe_flaw
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.placements.view import draw_placements
from fedlab.views.pictures.steps.calls import draw_calls
from fedlab.views.pictures.tree.view import draw_tree
from fedlab.views.reprs.diagnosis import Diagnosis, diagnose
from fedlab.views.reprs.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

    from fedlab.views.explorer.widget import Explorer

_MOST_LINES_SAVED = 12  # Each takes a second run of one client's step.


class Trace:
    """A record of what the runtime did during some calls.

    Get one from `fl.trace`, `fl.last_trace`, `fl.history` or `fl.load_trace`.

    Most methods are about the latest call. To pick another, pass `round` (the nth call of a
    computation, counting from 1 or from a resumed checkpoint) or `computation` (a computation or
    its name).

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace() as trace:
        ...     _ = add({"ann": 1.0, "bo": 2.0})
        >>> trace.steps
        ['federated_sum']
        >>> trace.runs[0].round
        1
    """

    def __init__(self, log: RunLog) -> None:
        self._log = log

    @property
    def runs(self) -> list[Run]:
        """One `Run` for each top-level call, oldest first."""
        return self._log.runs

    @property
    def events(self) -> list[Event]:
        """One `Event` for each executor operation, call by call, in the order they started."""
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
        """The names of the steps, in the order they first ran."""
        names = (step.name for run in self.runs for step in run.steps if not step.is_boundary)
        return list(dict.fromkeys(names))

    @property
    def counts(self) -> collections.Counter[Op]:
        """How often each operation ran. The counts include dropped events."""
        return self._log.counts

    @property
    def dropped_events(self) -> int:
        """How many events were dropped to keep the trace within its limits."""
        return self._log.dropped_events

    @property
    def max_bytes(self) -> int:
        """The trace's memory limit, in bytes. You can set it; a new limit applies at once."""
        return self._log.budget.total

    @max_bytes.setter
    def max_bytes(self, max_bytes: int) -> None:
        self._log.set_cap(max_bytes)

    @property
    def max_disk_bytes(self) -> int:
        """The limit for the trace's files, in bytes. You can set it; 0 means no temporary files."""
        return self._log.budget.disk

    @max_disk_bytes.setter
    def max_disk_bytes(self, max_bytes: int) -> None:
        self._log.set_disk_cap(max_bytes)

    @property
    def disk_bytes(self) -> int:
        """The size of the trace's temporary files now, and of the file that it records to."""
        return self._log.disk_bytes

    @property
    def held_bytes(self) -> int:
        """An estimate of the trace's memory now, including the datasets that it keeps alive."""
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
        computation: str | BaseComputation | None = None,
    ) -> dict[Hashable, PythonValue]:
        """Returns the value of a step on each client.

        For an aggregation, this is what each client sent.

        Args:
            step: A name from `steps`, or the name of an argument.
            inputs: If True, return the step's input instead of its output.
            field: The part of the value to use, such as `"model.layers[0]"`, or a weight's Keras
                path. Default: all of it.
            clients: The labels of the clients to return. Default: all clients.
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A dict from client label to NumPy value. A client that failed has no output, and is
            left out.

        Raises:
            MissingValueError: If the trace does not hold the values. The message says why.

        Example:
            >>> import fedlab as fl
            >>> @fl.tf_computation(float)
            ... def invert(x):
            ...     return 1 / x
            >>> @fl.federated_computation(fl.type_at_clients(float))
            ... def invert_all(readings):
            ...     return fl.federated_map(invert, readings)
            >>> with fl.trace() as trace:
            ...     _ = invert_all({"ann": 2.0, "bo": 4.0})
            >>> trace.client_values("invert")
            {'ann': np.float32(0.5), 'bo': np.float32(0.25)}
            >>> trace.client_values("invert", inputs=True, clients=["bo"])
            {'bo': np.float32(4.0)}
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
        computation: str | BaseComputation | None = None,
    ) -> PythonValue:
        """Returns the value of a step at the server, or of a step with no placement.

        Args:
            step: A name from `steps`, or the name of an argument.
            inputs: If True, return the step's input instead of its output.
            field: The part of the value to use, such as `"model.layers[0]"`, or a weight's Keras
                path. Default: all of it.
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A NumPy value, or a container of NumPy values.

        Raises:
            MissingValueError: If the trace does not hold the value. The message says why.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.server_value("federated_sum")
            np.float32(3.0)
        """
        side = client_values.side_of(*self._steps(step, round, computation)[-1], inputs)
        return client_values.value_at(side.narrowed(field), None)

    @short_tracebacks()
    def client_table(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> pd.DataFrame:
        """Returns one number of a step for each round and client.

        The number is the value itself if it is a scalar, and otherwise its Euclidean norm. A norm
        never mixes different quantities, such as an update and a count. If the value has several,
        the table uses the field named `update`, or else the largest float field.

        Args:
            step: A name from `steps`, or the name of an argument.
            inputs: If True, measure the step's input instead of its output.
            field: The part of the value to measure, such as `"update[0]"` or `"dense/kernel"`.
            computation: The computation to use, or its name. Default: the latest that has the step.

        Returns:
            A table with a row for each round and a column for each client. `<NA>` means that the
            client has no value in that round. `.attrs["field"]` names the field that was measured.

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
    def metrics(self, *, computation: str | BaseComputation | None = None) -> pd.DataFrame:
        """Returns each client's own loss and metrics in each round of a training.

        Args:
            computation: The algorithm's `next`, or its name. Default: the latest that trained.

        Returns:
            A table with a row for each round and client that answered. Its columns are `round`,
            `client`, `examples`, `loss`, each metric, and `update_norm`. An evaluation after the
            round adds columns that start with `test_`, and rows for clients that were only tested.

        Example:
            >>> import fedlab as fl, keras, tensorflow as tf
            >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
            >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
            >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse")
            >>> with fl.trace() as trace:
            ...     _ = fl.learning.train(fed_avg, data, rounds=2, progress=False)
            >>> trace.metrics().round(2)
               round client  examples  loss  update_norm
            0      1    ann         1  4.00         0.06
            1      2    ann         1  3.69         0.05
        """
        from fedlab.records.queries.metrics import metrics_table

        return metrics_table(training_rounds.select(self.runs, computation))

    @short_tracebacks()
    def diagnose(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Diagnosis:
        """Reads a whole training, and lists what went wrong in it, causes first.

        It looks for NaN and Inf, a loss that rises or stalls, dead layers, clients unlike the
        others or with the same data, and clients that are empty, fail or are never drawn. Calls
        that are no training are checked for NaN, Inf and failing clients.

        Args:
            round: Use the training that has this round. Default: the latest training.
            computation: Use the latest training of this computation, or of this name.

        Returns:
            A list of findings, which displays itself and is empty for a healthy run. Each has
            `.kind`, `.round`, `.clients`, `.layers`, `.evidence`, and in `.next` the code to type
            next. The list's `.notes` say what could not be checked.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": float("nan")})
            >>> [(found.kind, found.round, found.clients) for found in trace.diagnose()]
            [('nonfinite', 1, ('bo',))]
        """
        return diagnose(self._log, round, computation)

    @short_tracebacks()
    def statistics(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> pd.DataFrame:
        """Returns the norm, minimum, maximum and count of NaN and Inf of each tensor of a step.

        The trace keeps these also when it has dropped the tensors.

        Args:
            step: A name from `steps`, or the name of an argument.
            inputs: If True, measure the step's input instead of its output.
            field: The part of the value to use, such as `"dense/kernel"`. Default: all of it.
            round: Use only this round, counting from 1. Default: all rounds.
            computation: The computation to use, or its name. Default: the latest that has the step.

        Returns:
            A table with the columns `round`, `client` (None at the server), `field`, `norm`, `min`,
            `max` and `nonfinite`. `min` and `max` are of the finite numbers.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients((float, [2])))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": [3, -4], "bo": [1, float("nan")]})
            >>> table = trace.statistics("federated_sum", inputs=True)
            >>> table[["client", "min", "max", "nonfinite"]].values.tolist()
            [['ann', -4.0, 3.0, 0], ['bo', 1.0, 1.0, 1]]
        """
        from fedlab.records.queries.statistics import statistics

        return statistics(self._steps(step, round, computation), field, inputs)

    @short_tracebacks()
    def first_nonfinite(
        self,
        *,
        only_nan: bool = False,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> Finding | None:
        """Finds the earliest NaN or Inf, with its round, client, step and source line.

        Args:
            only_nan: If True, ignore Inf. Use this if the program uses Inf on purpose.
            round: Use only this round, counting from 1. Default: all rounds.
            computation: Use only this computation, or this name. Default: all computations.

        Returns:
            A `Finding`, or None if all values are finite.

        Example:
            >>> import fedlab as fl
            >>> @fl.tf_computation(float)
            ... def invert(x):
            ...     return 1 / x
            >>> @fl.federated_computation(fl.type_at_clients(float))
            ... def invert_all(readings):
            ...     return fl.federated_map(invert, readings)
            >>> with fl.trace() as trace:
            ...     _ = invert_all({"ann": 2.0, "bo": 0.0})
            >>> found = trace.first_nonfinite()
            >>> found.kind, found.round, found.client, found.step
            ('Inf', 1, 'bo', 'invert')
            >>> trace.first_nonfinite(only_nan=True) is None
            True
        """
        everything = round is None and computation is None
        runs = self.runs if everything else self._log.select(round, computation)
        flaw = nonfinite.first_flaw(runs, only_nan)
        if unseen := nonfinite.unexamined(runs):
            source.warn(f"Some values could not be checked: {unseen.text}")
        _warn_of_unrecorded(runs, "could not be checked")
        return finding_of(flaw, runs) if flaw else None

    @short_tracebacks()
    def outliers(
        self,
        step: str | None = None,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> pd.DataFrame:
        """Ranks the clients by the distance of their values from the median of all clients.

        Args:
            step: A name from `steps`, or the name of an argument. Default: the updates of the
                latest training round, even if an evaluation followed. In a program that does not
                train, the input of the largest aggregation.
            inputs: If True, compare the input of `step` instead of its output.
            field: The part of the value to compare. The default is chosen as in `client_table`.
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A table with a row for each client, farthest first, and the columns `score`, `distance`
            and `norm`. A score of 10 means ten times the distance of a typical client.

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
                "These values were dropped or differ in shape, so only their norms are compared."
            )
        return outlier_table(ranking)

    @short_tracebacks()
    def replay(
        self,
        step: str,
        client: Hashable | None = None,
        *,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> PythonValue:
        """Runs a step's Python function again, on one client's recorded input.

        The function runs eagerly on this thread, so `print`, `breakpoint()` and `%debug` see real
        tensors. A trace that was loaded from a file cannot replay.

        Args:
            step: A name from `steps`.
            client: The client's label. Leave it out for a step that ran at the server.
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            The function's result, as NumPy values. If that is not what was recorded, it warns.
            For a compiled training, you then get the compiled step's result if that one matches.

        Example:
            >>> import fedlab as fl
            >>> @fl.tf_computation(float)
            ... def invert(x):
            ...     return 1 / x
            >>> @fl.federated_computation(fl.type_at_clients(float))
            ... def invert_all(readings):
            ...     return fl.federated_map(invert, readings)
            >>> with fl.trace() as trace:
            ...     _ = invert_all({"ann": 2.0, "bo": 4.0})
            >>> trace.replay("invert", client="bo")
            np.float32(0.25)
        """
        run, found = self._steps(step, round, computation)[-1]
        position = None if client is None else lookup.positions_of(run, [client])[0]
        return replaying.replay(run, found, position)

    @short_tracebacks()
    def batches(
        self,
        client: Hashable,
        *,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> pd.DataFrame:
        """Replays a client's training in one round, and returns a row for each of its batches.

        If a NaN, an Inf or an error arose, the table says above its rows in which batch and layer,
        and in which rows and columns of the data. That text is also `.attrs["explanation"]`.

        Args:
            client: The client's label.
            round: The round to use, counting from 1. Default: the latest.
            computation: The algorithm's `next`, or its name. Default: the latest that trained.

        Returns:
            A table with the columns `batch`, `epoch`, `examples`, `loss`, `gradient_norm` and
            `rows`. Batches, epochs and rows count from 0. After a NaN or an Inf it also has
            `layer`, `nonfinite_rows` and `nonfinite_columns`.

        Example:
            >>> import fedlab as fl, keras, tensorflow as tf
            >>> pairs = tf.data.Dataset.from_tensor_slices
            >>> data = {"ann": pairs(([[1.0]], [2.0])), "bo": pairs(([[1.0]], [-4.0]))}
            >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
            >>> sgd = keras.optimizers.SGD(0.25)
            >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
            >>> with fl.trace() as trace:
            ...     _ = fl.learning.train(fed_avg, data, rounds=1, progress=False)
            >>> trace.batches(client="bo", round=1).loss.tolist()
            [16.0]
        """
        from fedlab.records.queries.batch_table import batch_table

        run = what_if.live_round(self.runs, round, computation, "batches")
        return batch_table(ClientBatches(run, lookup.positions_of(run, [client])[0]))

    @short_tracebacks()
    def what_if(
        self,
        *,
        without: Iterable[Hashable] = (),
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> PythonValue:
        """Runs a round of training again without some clients, and leaves the run as it was.

        Args:
            without: The labels of the clients to leave out.
            round: The round to use, counting from 1. Default: the latest.
            computation: The algorithm's `next`, or its name. Default: the latest that trained.

        Returns:
            The server's state after that round.

        Example:
            >>> import fedlab as fl, keras, tensorflow as tf
            >>> pairs = tf.data.Dataset.from_tensor_slices
            >>> data = {"ann": pairs(([[1.0]], [2.0])), "bo": pairs(([[1.0]], [-4.0]))}
            >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
            >>> sgd = keras.optimizers.SGD(0.25)
            >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
            >>> with fl.trace() as trace:
            ...     _ = fl.learning.train(fed_avg, data, rounds=1, progress=False)
            >>> trace.what_if(round=1, without=["bo"]).weights[0].item()
            1.0
        """
        run = what_if.live_round(self.runs, round, computation, "what_if")
        return what_if.state_without(run, without)

    @short_tracebacks()
    def influence(
        self,
        *,
        test_data: object,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> pd.Series[float]:
        """Measures how much each client of a round changed the loss on test data.

        Args:
            test_data: The clients to evaluate on, as for `fl.learning.train`.
            round: The round to use, counting from 1. Default: the latest.
            computation: The algorithm's `next`, or its name. Default: the latest that trained.

        Returns:
            For each client, the test loss after the round minus the test loss had the client been
            left out. A positive number means harm, and the largest comes first. `.attrs` has the
            `"test_loss"`, and by client the `"test_loss_without"` it.

        Example:
            >>> import fedlab as fl, keras, tensorflow as tf
            >>> pairs = tf.data.Dataset.from_tensor_slices
            >>> data = {"ann": pairs(([[1.0]], [2.0])), "bo": pairs(([[1.0]], [-4.0]))}
            >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
            >>> sgd = keras.optimizers.SGD(0.25)
            >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
            >>> with fl.trace() as trace:
            ...     _ = fl.learning.train(fed_avg, data, rounds=1, progress=False)
            >>> trace.influence(round=1, test_data={"test": data["ann"]}).to_dict()
            {'bo': 9.0, 'ann': -27.0}
        """
        from fedlab.records.queries.table import influence_table

        run = what_if.live_round(self.runs, round, computation, "influence")
        return influence_table(run.clients, *what_if.test_losses(run, test_data))

    @short_tracebacks()
    def traffic(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> pd.DataFrame:
        """Returns the bytes that each client received and sent.

        Args:
            round: Use only this round, counting from 1. Default: all rounds.
            computation: Use only this computation, or this name. Default: all computations.

        Returns:
            A table with a row for each call and client. `bytes_down`, `bytes_up` and
            `bytes_returned` count the program's tensors. `wire_bytes_down` and `wire_bytes_up` are
            the client's share of the messages to and from its `worker`. `.attrs` has the totals.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.traffic().bytes_up.tolist()
            [4, 4]
        """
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
        """Finds the first step and client at which two traces differ.

        Args:
            other: The trace to compare with.
            rtol: The relative tolerance for floats, as in `numpy.isclose`. Default: none.
            atol: The absolute tolerance for floats. Default: none.

        Returns:
            A `Difference`, or None if the traces agree.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> with fl.trace() as other:
            ...     _ = add({"ann": 1.0, "bo": 2.5})
            >>> trace.diff(other).client
            'bo'
            >>> trace.diff(other, atol=1.0) is None
            True
        """
        if not isinstance(other, Trace):
            raise TypeError(f"`other` must be a Trace, got {other!r}.")
        difference, caveat = diff.compare(self._log, other._log, rtol, atol)
        if caveat:
            source.warn(caveat)
        _warn_of_unrecorded([*self.runs, *other.runs], "could not be compared")
        return difference

    def _steps(self, name: str, round: int | None, computation: object) -> list[tuple[Run, Step]]:
        runs = lookup.by_preference(self._log.select(round, computation), round)
        return lookup.select_steps(runs, name)

    def to_dataframe(self) -> pd.DataFrame:
        """Returns the executor operations as a table.

        Returns:
            A table with a row for each `Event`. It has the event's fields, the name of its
            `computation` and `step`, its `round`, and the `kind` and `process` of its executor.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> "compute" in set(trace.to_dataframe().op)
            True
        """
        from fedlab.records.queries.table import event_table

        return event_table(self.runs)

    def tree(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Picture:
        """Draws the executors that ran, grouped by process.

        Args:
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A `Picture` with a box for each stack of executors, and their operation counts.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> "EagerTF" in trace.tree().text
            True
        """
        return Picture(draw_tree(self._log.find(round, computation)))

    def placements(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Picture:
        """Draws what ran at the server and at the clients, and what moved between them.

        Args:
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A `Picture` in which time runs downwards.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> "federated_sum" in trace.placements().text
            True
        """
        return Picture(draw_placements(self._log.find(round, computation)))

    def calls(
        self,
        depth: int | None = 0,
        *,
        round: int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> Picture:
        """Draws the steps of a call, and the executor operations that each step needed.

        Args:
            depth: How many levels of operations to show: 0 for the steps only, None for all.
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A `Picture` with a box for each step and an arrow for each value.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> "create_call" in trace.calls().text, "create_call" in trace.calls(depth=1).text
            (False, True)
        """
        return Picture(draw_calls(self._log.find(round, computation), depth))

    def timeline(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Picture:
        """Draws where the time of a call went.

        Args:
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A `Picture` with a row for each step, and one for each thread of each process.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.timeline().save("timeline.svg")
        """
        from fedlab.views.pictures.timeline import timeline

        return timeline(self._log.find(round, computation))

    @short_tracebacks()
    def heatmap(
        self,
        step: str,
        *,
        inputs: bool = False,
        field: str | int | None = None,
        computation: str | BaseComputation | None = None,
    ) -> Picture:
        """Draws `client_table` as a heat map.

        Args:
            step: A name from `steps`, or the name of an argument.
            inputs: If True, measure the step's input instead of its output.
            field: The part of the value to measure, such as `"update[0]"` or `"dense/kernel"`.
            computation: The computation to use, or its name. Default: the latest that has the step.

        Returns:
            A `Picture` with a cell for each round and client. NaN, Inf and failures are marked.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.heatmap("federated_sum").save("heatmap.svg")
        """
        from fedlab.views.pictures.heatmap.view import heatmap

        rounds = client_values.measure_rounds(self._steps(step, None, computation), field, inputs)
        return heatmap(rounds, getattr(step, "__name__", step), rounds[-1].field, inputs)

    def server_view(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Picture:
        """Draws which of the clients' values the server saw, and which stayed on the clients.

        Args:
            round: The round to use, counting from 1. Default: the latest.
            computation: The computation to use, or its name. Default: the latest.

        Returns:
            A `Picture` with a box for each field, and its size in bytes.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> "Sent up: the server saw these" in trace.server_view().text
            True
        """
        from fedlab.views.pictures.server_view import server_view

        return server_view(self._log.find(round, computation))

    def explore(
        self, *, round: int | None = None, computation: str | BaseComputation | None = None
    ) -> Explorer:
        """Opens a notebook widget that shows a training on one screen, and steps through any call.

        Args:
            round: The round to open, counting from 1.
            computation: The computation to open, or its name.

        Returns:
            The widget. Without arguments it shows the latest call, and follows new calls.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> widget = trace.explore()
            >>> widget.round
            1
            >>> widget.close()
        """
        from fedlab.views.explorer.widget import Explorer

        follows = round is None and computation is None
        return Explorer(self._log, None if follows else self._log.find(round, computation))

    def save(self, path: str | os.PathLike[str], *, values: bool = True) -> None:
        """Writes the trace to a file. If writing fails, an existing file is left unchanged.

        Args:
            path: The file. `.html` gives a report for a browser, and `.json` a Chrome trace for
                Perfetto. Use `.fedtrace` for a file that `fl.load_trace` opens.
            values: If False, leave out all values, their norms, and what was printed.

        Example:
            >>> import fedlab as fl
            >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
            >>> with fl.trace() as trace:
            ...     _ = add({"ann": 1.0, "bo": 2.0})
            >>> trace.save("run.fedtrace")
        """
        from fedlab.views.export import save

        for flaw in nonfinite.distinct_flaws(self.runs)[:_MOST_LINES_SAVED]:
            replaying.trace_back(flaw)  # Its line can be found only now, while the trace is live.
        save(self._log, path, values)

    def __repr__(self) -> str:
        return repr(Summary(self.runs, self._log.dropped.runs))

    def _repr_html_(self) -> str:
        return Summary(self.runs, self._log.dropped.runs)._repr_html_()


def _warn_of_unrecorded(runs: Sequence[Run], outcome: str) -> None:
    if count := sum(map(traffic.is_unrecorded, runs)):
        calls = count_of(count, "call")
        source.warn(f"{calls} recorded no values, and {outcome}. {words.UNRECORDED}")


def finding_of(flaw: Flaw, among: Sequence[Run] = ()) -> Finding:
    """With its line, if the call is live. `among` are the calls among which it is the first."""
    replaying.trace_back(flaw)
    return describe_flaw(flaw, among, Trace(RunLog.of([flaw.run])))
