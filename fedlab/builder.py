"""Makes a trace of a training loop that does not run on fedlab."""

import os
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Self

from numpy.typing import ArrayLike

from fedlab.language import source
from fedlab.language.support import arguments
from fedlab.records.log import RunLog
from fedlab.records.model import INTERRUPTED
from fedlab.records.reported import arrays
from fedlab.records.reported.arrays import Arrays
from fedlab.records.reported.reports import ClientReport, Report, error_text
from fedlab.records.reported.runs import run_of
from fedlab.views.trace import Trace

__all__ = ["TraceBuilder"]

Weights = Mapping[str, ArrayLike] | Sequence[ArrayLike]
Metrics = Mapping[str, ArrayLike]


class TraceBuilder:
    """Makes a trace from what your own training loop reports, in any framework.

    For each round call `begin_round`, then `add_client` or `add_failure` for each client, and then
    `end`. Weights are a dict of arrays by name, such as a PyTorch `state_dict()`, or a list of
    arrays. They are copied, so your loop may change them afterwards. This does not import
    TensorFlow.

    Args:
        path: A `.fedtrace` file, to which each round is written when it ends. Default: no file.
        name: What tables and pictures call the training.
        framework: What they say that it ran on.
        max_disk_bytes: The limit of the file, as for `fl.trace`. 16 GiB by default.

    Example:
        >>> import fedlab as fl
        >>> with fl.TraceBuilder("run.fedtrace") as builder:
        ...     builder.begin_round({"w": [0.0, 0.0]})
        ...     builder.add_client("ann", weights={"w": [3.0, 4.0]}, metrics={"loss": 0.5})
        ...     builder.add_failure("bo", "The battery is empty.")
        ...     builder.end({"w": [3.0, 4.0]})
        >>> fl.load_trace("run.fedtrace").client_values("train_client", field="update")
        {'ann': {'w': array([3., 4.])}}
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        name: str = "train",
        framework: str = "your own loop",
        max_disk_bytes: int | None = None,
    ) -> None:
        for argument, text in (("name", name), ("framework", framework)):
            if not (isinstance(text, str) and text):
                raise TypeError(f"`{argument}` must be a text, got {text!r}.")
        self._name, self._framework = name, framework
        self._log = RunLog(path=path, max_disk_bytes=max_disk_bytes)
        self._report: Report | None = None
        self._round = 0
        self._earlier_rounds = 0  # If a loop counts from 1 again, the trace counts on.
        self._is_closed = self._has_warned = False

    @property
    def trace(self) -> Trace:
        """The trace of all that has ended. It grows with each round."""
        return Trace(self._log)

    def begin_round(
        self, weights: Weights, *, round: int | None = None, population: Iterable[Hashable] = ()
    ) -> None:
        """Begins a round of training.

        Args:
            weights: The server's model, which the clients receive.
            round: Its number, counting from 1. Default: one more than the round before.
            population: The labels of all the clients that could have been drawn, so that
                `diagnose` can find those that never are.
        """
        round = self._round + 1 if round is None else round
        arguments.check_whole("round", round)
        self._begin(int(round), True, weights, tuple(dict.fromkeys(population)))
        self._round = int(round)

    def begin_evaluation(self, weights: Weights, *, after_round: int | None = None) -> None:
        """Begins an evaluation. If no client is added, it is one that ran at the server.

        Args:
            weights: The model that is evaluated.
            after_round: The round that it follows, or 0 before the first. Default: the latest.
        """
        after_round = self._round if after_round is None else after_round
        arguments.check_whole("after_round", after_round, least=0)
        self._begin(int(after_round), False, weights, ())

    def add_client(
        self,
        client: Hashable,
        *,
        weights: Weights | None = None,
        update: Weights | None = None,
        examples: float | None = None,
        metrics: Metrics | None = None,
        seconds: float | None = None,
        received: Weights | None = None,
    ) -> None:
        """Adds what a client sent back. Leave out what you do not know.

        Args:
            client: Its label, such as a name or a number.
            weights: Its model after training. Its update is this minus what it received.
            update: The change of its model, if it sent that in place of `weights`.
            examples: The number of its examples.
            metrics: Its `loss` and other metrics by name, as means over its examples.
            seconds: How long it took.
            received: The model that it received, if that was not the server's.
        """
        report, added = self._new_client(client, seconds, received)
        if weights is not None and update is not None:
            raise TypeError("Pass `weights` or `update`, whichever the client sent, but not both.")
        if update is not None and not report.is_training:
            raise TypeError("An evaluation has no `update`. For training, call begin_round.")
        added.examples, added.metrics = _amount("examples", examples), _metrics(metrics)
        if update is not None:
            added.update = arrays.copy_of("update", update)
        if weights is not None:
            added.weights = arrays.copy_of("weights", weights)
        if report.is_training and added.weights:
            added.update = arrays.update_between(added.received, added.weights)
        report.clients[client], report.replied = added, time.time()
        if report.is_training:
            self._warn_of_misfit(client, added)

    def add_failure(
        self,
        client: Hashable,
        error: BaseException | str,
        *,
        seconds: float | None = None,
        received: Weights | None = None,
    ) -> None:
        """Adds a client that was drawn, and gave no result.

        Args:
            client: Its label.
            error: What went wrong.
            seconds, received: As for `add_client`.
        """
        report, added = self._new_client(client, seconds, received)
        added.error = error_text(error)
        report.clients[client], report.replied = added, time.time()

    def end(
        self,
        weights: Weights | None = None,
        *,
        metrics: Metrics | None = None,
        error: BaseException | str | None = None,
    ) -> None:
        """Ends the round or the evaluation, and writes it to the file.

        An evaluation with no client, no metrics and no error is not recorded.

        Args:
            weights: The server's new model. A round needs it, unless it has an `error`.
            metrics: The server's own metrics, or those of all clients together. The default `loss`
                is the clients' mean, weighted by their examples.
            error: Why the server could not finish.
        """
        report, now = self._begun(), time.time()
        if weights is None and report.is_training and error is None:
            raise TypeError("A round ends with the server's new model: call end(weights).")
        if weights is not None and not report.is_training:
            raise TypeError("An evaluation changes no weights: call end() or end(metrics=...).")
        report.metrics = _metrics(metrics)
        report.new_weights = {} if weights is None else arrays.copy_of("weights", weights)
        if error is not None:
            report.error = (
                INTERRUPTED if isinstance(error, KeyboardInterrupt) else error_text(error)
            )
        report.end, self._report = now, None
        if report.is_training or report.clients or report.metrics or report.error:
            run = run_of(report, self._name, self._framework)
            run.round = report.round + self._earlier_rounds
            self._earlier_rounds = self._log.add(run).round - report.round

    def close(self) -> None:
        """Finishes the file, as the end of a `with` block does. `trace` can still be used."""
        if self._report:
            self.end(error="The builder was closed before end() was called.")
        self._is_closed = True
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._report and error is not None:
            self.end(error=error)
        self.close()

    def _begin(
        self, round: int, is_training: bool, weights: Weights, population: Sequence[Hashable]
    ) -> None:
        if self._is_closed:
            raise RuntimeError("This builder is closed. Make a new TraceBuilder.")
        if self._report:
            what = "Round" if self._report.is_training else "The evaluation after round"
            raise RuntimeError(f"{what} {self._report.round} has not ended. Call end() first.")
        model, now = arrays.copy_of("weights", weights), time.time()
        self._report = Report(round, is_training, model, source.caller(), now, now, now, population)

    def _begun(self) -> Report:
        if self._report is None:
            raise RuntimeError("Nothing has begun. Call begin_round or begin_evaluation first.")
        return self._report

    def _new_client(
        self, client: Hashable, seconds: float | None, received: Weights | None
    ) -> tuple[Report, ClientReport]:
        report = self._begun()
        if not isinstance(client, Hashable):
            raise TypeError(f"`client` must be a label such as a name or a number, got {client!r}.")
        if client in report.clients:
            raise ValueError(f"Client {client!r} was added twice. Call end() after each round.")
        got = report.weights if received is None else arrays.copy_of("received", received)
        return report, ClientReport(got, _amount("seconds", seconds))

    def _warn_of_misfit(self, client: Hashable, added: ClientReport) -> None:
        lacking = [key for key in arrays.without_counters(added.weights) if key not in added.update]
        if lacking and not self._has_warned:
            self._has_warned = True
            source.warn(
                f"Client {client!r} has no update for weights[{lacking[0]!r}], which is no array "
                "of numbers like one that the client received. The trace keeps such weights as "
                "they were sent, and leaves them out of the updates' norms."
            )


def _metrics(metrics: Metrics | None) -> Arrays:
    if not isinstance(metrics, Mapping | None):
        raise TypeError(f"`metrics` must be a dict such as {{'loss': 0.5}}, got {metrics!r}.")
    return arrays.copy_of("metrics", metrics or {})


def _amount(name: str, number: float | None) -> float | None:
    if number is None:
        return None
    arguments.check_positive(name, number, or_zero=True)
    return int(number) if arguments.is_whole(number) else float(number)
