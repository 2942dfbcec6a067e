"""Runs a process round after round."""

import dataclasses
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import fedlab as fl
from fedlab.language import source
from fedlab.language.errors import short_tracebacks
from fedlab.learning import arguments, clients, curves, fingerprints, privacy, processes, seeds
from fedlab.learning.algorithms import Algorithm
from fedlab.learning.checkpoints import Checkpoint, Progress


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Training:
    """What `train` returns. For a Keras model, `model.set_weights(training.state.weights)`."""

    state: Any
    history: pd.DataFrame
    """The metrics, with a row for each round from 1. Those on the test data start with `test_`."""
    cohorts: list[tuple[Hashable, ...]]
    """Who was invited to each round."""
    client_states: dict[Hashable, Any]
    """Of the clients that have finished a round."""
    _aggregator: Any
    _sampled_from: int | None

    def epsilon(self, delta: float) -> float:
        """The run's (epsilon, delta)-privacy for replacing one client's data by any other."""
        if not isinstance(self._aggregator, privacy.PrivateMean):
            raise ValueError("Only a run with aggregator=PrivateMean(...) has an epsilon.")
        return privacy.epsilon(self._aggregator, delta, self.cohorts, self._sampled_from)

    def plot(self) -> Any:
        """The history as a Matplotlib figure."""
        return curves.figure(self.history, len(self.history))

    def __repr__(self) -> str:
        last = curves.summary(self.history.iloc[-1].to_dict())
        return f"<Training after round {len(self.history)}{': ' if last else ''}{last}>"


@short_tracebacks()
def train(
    process: fl.templates.IterativeProcess,
    data: clients.Data,
    *,
    rounds: int | None = None,
    clients_per_round: int | None = None,
    cohorts: Sequence[Sequence[Hashable]] | None = None,
    seed: int = 0,
    client_state: Any = None,
    test_data: clients.Data | None = None,
    test_every: int = 1,
    stop_when: Callable[[dict[str, Any]], bool] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    plot: bool = False,
) -> Training:
    """Runs an algorithm, or a process of your own, in the current context.

    Args:
        process: Its `next` takes the state, the data, and any of `client_seeds`, `server_seed` and
            `client_states`. It returns the state, or a dict of `"state"` and any of `"metrics"` and
            `"client_states"`.
        data: Each client's data, by label. Or a descriptor, with a URI for each client.
        rounds: How many in all, with those of the checkpoint. By default, one for each cohort.
        clients_per_round: So many are drawn for each round. By default all take part.
        cohorts: Instead, the labels for each round.
        seed: Decides the sampling, the seeds, and the first weights of a model that is a function.
        client_state: For a process of your own, a client's state before its first round.
        test_data: Clients on which an `Algorithm` is evaluated, after every `test_every` rounds.
        stop_when: Gets each round's metrics, and ends the run by returning true.
        checkpoint: A file that is written after each round, and resumed from if it exists.
        progress: Whether to show a progress bar.
        plot: Whether to draw the metrics as they come, in a notebook.
    """
    data = clients.by_label("data", data)
    test_data = None if test_data is None else clients.by_label("test_data", test_data)
    arguments.check_whole("seed", seed, least=0)
    arguments.check_whole("test_every", test_every)
    algorithm = process if isinstance(process, Algorithm) else None
    if not (stop_when is None or callable(stop_when)):
        raise TypeError(f"stop_when is a function of a round's metrics, not {stop_when!r}.")
    if algorithm:
        algorithm._check(data, test_data, client_state)
    elif test_data is not None:
        raise TypeError("test_data is for an Algorithm: your own process has no evaluate.")
    runner = processes.Rounds(process, data, seed, client_state)
    labels = runner.labels
    rounds, cohort_of = _schedule(labels, rounds, clients_per_round, cohorts, seed)
    if test_data and test_every > rounds:
        source.warn(f"No round is tested, because test_every={test_every} and rounds={rounds}.")
    live = curves.LivePlot(rounds) if plot else None

    file = None
    if checkpoint is not None:
        settings = {
            "algorithm": process.next.__name__,
            "seed": seed,
            "clients_per_round": "as listed" if cohorts else clients_per_round or len(labels),
            "client_state": fingerprints.of(client_state),
            **(algorithm._settings if algorithm else {}),
        }
        file = Checkpoint(Path(checkpoint), data, settings, runner.state_type, runner.client_type)
    if file and file.path.exists():
        done = _resume(file, rounds, cohort_of if cohorts else None)
    else:
        done = Progress(algorithm._start(seed) if algorithm else process.initialize())

    def has_stopped() -> bool:
        if not (stop_when and done.history):
            return False
        return bool(stop_when(_Row(done.history[-1], runner.has_metrics, bool(test_data))))

    if live:  # An output in the middle of the bar would cut it in two.
        live.show(_table(done))
    # A text bar, because a widget is gone when a saved notebook is opened again.
    start, latest = len(done.history), dict[str, Any]()
    resumed = f"Resumed after round {start}" if start else None
    with tqdm(
        desc=resumed,
        total=rounds,
        initial=start,
        unit="round",
        file=sys.stdout,
        disable=not progress,
    ) as bar:
        while len(done.history) < rounds and not has_stopped():
            round = len(done.history) + 1
            cohort = cohort_of(round)
            row = runner.run(done, cohort)
            if algorithm and test_data and round % test_every == 0:
                weights = done.state.weights
                row |= processes.test_scores(algorithm.evaluate, weights, test_data, round)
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
    if algorithm:
        _warn_of_nonfinite(done)
    return Training(
        done.state,
        _table(done),
        [tuple(labels[at] for at in cohort) for cohort in done.cohorts],
        {labels[at]: state for at, state in sorted(done.client_states.items())},
        algorithm._aggregator if algorithm else None,
        None if cohorts else len(labels),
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


def _warn_of_nonfinite(done: Progress) -> None:
    found = [
        f"The {name} is {row[name]} in round {round}."
        for round, row in enumerate(done.history, 1)
        for name in ("loss", "test_loss")
        if not np.isfinite(row.get(name, 0))
    ]
    # A ReLU can turn a NaN into 0, so the loss may look well.
    if not all(np.isfinite(weight).all() for weight in done.state.weights):
        found.append("The trained weights have a NaN or an infinity.")
    if found:
        source.warn(
            f"{found[0]} A NaN in the data, unscaled features or a large learning rate can do "
            "that. In a trace, first_nonfinite() finds where it began."
        )


def _table(done: Progress) -> pd.DataFrame:
    return pd.DataFrame(done.history, index=pd.RangeIndex(1, len(done.history) + 1, name="round"))


def _schedule(
    labels: list[Hashable], rounds: Any, size: int | None, cohorts: Any, seed: int
) -> tuple[int, Callable[[int], list[int]]]:
    """The number of rounds, and the positions of a round's clients."""
    if cohorts is None:
        arguments.check_whole("rounds", rounds)
        count = len(labels) if size is None else size
        arguments.check_whole("clients_per_round", count)
        if count > len(labels):
            raise ValueError(f"clients_per_round is {count}, but the data has {len(labels)}.")
        return rounds, lambda round: seeds.sample(seed, round, len(labels), count)

    if size is not None:
        raise ValueError("Pass clients_per_round or cohorts, not both.")
    position = {label: at for at, label in enumerate(labels)}
    for cohort in cohorts:
        is_list = isinstance(cohort, list | tuple)
        if not (is_list and cohort and len(set(cohort)) == len(cohort)):
            raise ValueError(f"A cohort is a list of different labels, not {cohort!r}.")
        if unknown := [label for label in cohort if label not in position]:
            raise ValueError(f"A cohort has {unknown[0]!r}, which is no client of the data.")
    rounds = len(cohorts) if rounds is None else rounds
    arguments.check_whole("rounds", rounds)
    if rounds > len(cohorts):
        raise ValueError(f"rounds is {rounds}, but there are cohorts for {len(cohorts)}.")
    return rounds, lambda round: [position[label] for label in cohorts[round - 1]]


def _resume(file: Checkpoint, rounds: int, listed: Callable[[int], list[int]] | None) -> Progress:
    done = file.resume()
    if len(done.history) > rounds:
        raise ValueError(file.refusal(f"it is at round {len(done.history)}, past rounds={rounds}"))
    for round, cohort in enumerate(done.cohorts, 1):
        if listed and cohort != listed(round):
            raise ValueError(file.refusal(f"it had other clients in round {round}"))
    return done
