"""Runs a process round after round."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import fedlab as fl
from fedlab.executors.data_descriptors import DataDescriptor
from fedlab.language import source
from fedlab.language.aliases import Label, PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import arguments
from fedlab.learning import clients, fingerprints
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.training import accounting, curves, processes
from fedlab.learning.training.algorithm_rounds import AlgorithmRounds
from fedlab.learning.training.checkpoints import Checkpoint, Progress
from fedlab.learning.training.progress_bar import progress_bar
from fedlab.learning.training.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fedlab.learning.aliases import Data


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The result of `train`.

    To use the model, pass `state.weights` to Keras's `set_weights` or PyTorch's `load_state_dict`.

    Attributes:
        state: The server's state after the last round.
        history: The metrics, with a row for each round from 1. Columns for the test data start
            with `test_`.
        cohorts: The labels of the clients that were invited to each round.
        client_states: The state of each client that has finished a round, by label.
    """

    state: PythonValue
    history: pd.DataFrame
    cohorts: list[tuple[Hashable, ...]]
    client_states: dict[Hashable, PythonValue]
    _account: accounting.Account | None

    def epsilon(self, delta: float) -> float:
        """The epsilon of the run's differential privacy, for a run with a `PrivateMean`.

        Args:
            delta: The other half of the (epsilon, delta) guarantee, such as 1e-5.

        Returns:
            A bound for replacing one client's examples by any others. It counts all `rounds`, also
            when `stop_when` ended the run earlier.
        """
        if not self._account:
            raise ValueError("Only a run with aggregator=PrivateMean(...) has an epsilon.")
        return self._account.epsilon(delta)

    def plot(self) -> Figure:
        """Draws the history.

        Returns:
            A Matplotlib figure, with a panel for each metric.
        """
        return curves.figure(self.history, len(self.history))

    def __repr__(self) -> str:
        last = curves.summary(self.history.iloc[-1].to_dict())
        return f"<Training after round {len(self.history)}{': ' if last else ''}{last}>"


@short_tracebacks()
def train(
    process: fl.templates.IterativeProcess,
    data: Mapping[Label, object] | DataDescriptor,
    *,
    rounds: int | None = None,
    clients_per_round: int | None = None,
    cohorts: Sequence[Sequence[Hashable]] | None = None,
    seed: int = 0,
    client_state: object = None,
    test_data: Data | None = None,
    test_every: int = 1,
    evaluate: Callable[..., PythonValue] | None = None,
    stop_when: Callable[[dict[str, PythonValue]], bool] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    plot: bool = False,
) -> Training:
    """Runs an algorithm, or a process of your own, round after round in the current context.

    Args:
        process: An algorithm from `fed_avg` or a relative. Or your own process, whose `next` takes
            the state, the data, and any of `client_seeds`, `server_seed`, `client_states`, `round`
            and `population`. That returns the state, or a dict of `"state"` and any of `"metrics"`
            and `"client_states"`.
        data: Each client's data, by label. Or a descriptor, with a URI for each client.
        rounds: The number of rounds, including those of the checkpoint.
        clients_per_round: How many clients are drawn for each round. By default all take part.
        cohorts: The labels of each round's clients, in place of `clients_per_round` and `rounds`.
        seed: Decides the sampling, the seeds, and the first weights of a model that is a function.
        client_state: For a process of your own, a client's state before its first round.
        test_data: The clients on which the state is evaluated.
        test_every: The number of rounds from one evaluation to the next.
        evaluate: A computation or a function of the state and `test_data`, which returns metrics.
            By default it is `process.evaluate`.
        stop_when: Gets each round's metrics, and ends the run by returning true.
        checkpoint: A file that is written after each round, and resumed from if it exists.
        progress: Whether to show a progress bar.
        plot: Whether to draw the metrics as they come, in a notebook.

    Returns:
        A `Training`, with the last `state` and the `history` of the metrics.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> sgd = keras.optimizers.SGD(0.125)
        >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
        >>> training = fl.learning.train(fed_avg, data, rounds=2, test_data=data, progress=False)
        >>> training.history.test_loss.tolist()
        [1.0, 0.25]
        >>> model.set_weights(training.state.weights)
    """
    if not (stop_when is None or callable(stop_when)):
        raise TypeError(f"`stop_when` must be a function of a round's metrics, got {stop_when!r}.")
    runner = runner_of(process, data, seed, client_state, test_data, test_every, evaluate)
    has_tests = bool(runner.tests.data)
    schedule = Schedule(runner.labels, rounds, clients_per_round, cohorts, seed)
    rounds = schedule.rounds
    if has_tests and test_every > rounds:
        source.warn(f"No round is tested, because test_every={test_every} and rounds={rounds}.")
    live = curves.LivePlot(rounds) if plot else None

    file = None
    if checkpoint is not None:
        settings = {
            "algorithm": process.next.__name__,
            "seed": seed,
            "clients_per_round": "as listed" if cohorts else schedule.size,
            "client_state": fingerprints.of(client_state),
            **runner.settings,
        }
        file = Checkpoint(
            Path(checkpoint),
            runner.data,
            settings,
            runner.state_type,
            runner.client_type,
            runner.fingerprint,
        )
    resumed = _resume(file, schedule) if file and file.path.exists() else None
    done = runner.begin(resumed)
    if stop_when:
        done.rounds_allowed = max(done.rounds_allowed, rounds)

    def has_stopped() -> bool:
        if not (stop_when and done.history):
            return False
        return bool(stop_when(_Row(done.history[-1], runner.has_metrics, has_tests)))

    if live:  # An output in the middle of the bar would cut it in two.
        live.show(_table(done))
    latest: dict[str, Any] = {}
    with progress_bar(rounds, len(done.history), progress) as bar:
        while len(done.history) < rounds and not has_stopped():
            round = len(done.history) + 1
            cohort = schedule.cohort(round)
            row = runner.run(done, cohort) | runner.test(done, round)
            done.cohorts.append(cohort)
            done.history.append(row)
            if file:
                file.save(done)
            latest |= row
            bar.set_postfix_str(curves.summary(latest), refresh=False)
            bar.update()
            if live and live.is_due():
                live.show(_table(done))
    if live:
        live.show(_table(done))
    return result_of(runner, done, schedule)


def runner_of(
    process: Any,
    data: Any,
    seed: int,
    client_state: Any,
    test_data: Any,
    test_every: int,
    evaluate: Any,
) -> processes.Rounds:
    """The arguments are those of `train`."""
    data = clients.by_label("data", data)
    test_data = {} if test_data is None else clients.by_label("test_data", test_data)
    arguments.check_whole("seed", seed, least=0)
    arguments.check_whole("test_every", test_every)
    if evaluate is not None and not test_data:
        raise TypeError("`evaluate` has no effect without `test_data`.")
    kind = AlgorithmRounds if isinstance(process, Algorithm) else processes.Rounds
    return kind(process, data, seed, client_state, processes.Tests(test_data, test_every, evaluate))


def result_of(runner: processes.Rounds, done: Progress, schedule: Schedule) -> Training:
    labels = runner.labels
    return Training(
        done.state,
        _table(done),
        [tuple(labels[at] for at in cohort) for cohort in done.cohorts],
        {labels[at]: state for at, state in sorted(done.client_states.items())},
        runner.finish(done, schedule),
    )


class _Row(dict[str, Any]):
    """As in the history, a test metric is NaN in a round without a test, and all in a lost one."""

    def __init__(self, row: dict[str, Any], has_metrics: bool, has_tests: bool) -> None:
        super().__init__(row)
        self._has_metrics, self._has_tests = has_metrics, has_tests

    def __missing__(self, name: str) -> float:
        tested = [key for key in self if self._has_tests and key.startswith("test_")]
        is_of_test = name.startswith("test_")
        if is_of_test and self._has_tests:
            comes_later = not tested
        else:
            comes_later = self._has_metrics and len(tested) == len(self)
        if comes_later:
            return float("nan")
        known = f", only {', '.join(self)}" if self else " in this round"
        advice = " It needs test_data=." if is_of_test and not self._has_tests else ""
        raise KeyError(f"There is no metric {name!r}{known}.{advice}")


def _table(done: Progress) -> pd.DataFrame:
    return pd.DataFrame(done.history, index=pd.RangeIndex(1, len(done.history) + 1, name="round"))


def _resume(file: Checkpoint, schedule: Schedule) -> Progress:
    done = file.resume()
    if (reached := len(done.history)) > schedule.rounds:
        raise ValueError(file.refusal(f"it is at round {reached}, past rounds={schedule.rounds}"))
    for round, cohort in enumerate(done.cohorts, 1):
        if schedule.listed and cohort != schedule.cohort(round):
            raise ValueError(file.refusal(f"it had other clients in round {round}"))
    return done
