"""Runs several algorithms on the same cohorts, for several seeds."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

import fedlab as fl
from fedlab.executors.data_descriptors import DataDescriptor
from fedlab.language import faults
from fedlab.language.aliases import Label, PythonValue
from fedlab.language.errors import count_of, short_tracebacks
from fedlab.language.support import arguments
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.training import curves, loop
from fedlab.learning.training.loop import Training
from fedlab.learning.training.progress_bar import progress_bar
from fedlab.learning.training.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fedlab.learning.aliases import Data

_BYTES = ("bytes", "bytes_up", "bytes_down")
_KEYS = ("algorithm", "seed", "round")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. A notebook shows its table and its plot.

    Attributes:
        history: A row for each `algorithm`, `seed` and `round`, with the metrics. `bytes_up`,
            `bytes_down` and their sum `bytes` count all the clients, in all rounds so far.
        trainings: The `Training` of each run, as `trainings[name][seed]`.
    """

    history: pd.DataFrame
    trainings: dict[str, dict[int, Training]]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each algorithm, with the means over the seeds after the last round.

        Beside each metric is its standard deviation, as `loss_std`. A NaN in one run shows as NaN.
        """
        last = self.history[self.history["round"] == self.history["round"].max()]
        runs, columns = last.groupby("algorithm", sort=False), {}
        for name in self._metrics():
            columns[name] = runs[name].agg(lambda own: own.mean(skipna=False))
            columns[f"{name}_std"] = runs[name].agg(lambda own: own.std(skipna=False))
        for name in _BYTES[1:]:
            columns[name] = runs[name].mean().round().astype("Int64")
        return pd.DataFrame(columns)

    @short_tracebacks()
    def plot(self, metric: str | None = None, x: str = "round") -> Figure:
        """Draws each algorithm's mean over the seeds, in a band from the lowest to the highest.

        Args:
            metric: A column of `history`. By default, each test metric, or else each metric.
            x: `"round"`, `"bytes"`, `"bytes_up"` or `"bytes_down"`.

        Returns:
            A Matplotlib figure, with a panel for each metric.
        """
        known = self._metrics()
        if metric is not None and metric not in known:
            advice = f" To plot against it, pass x={metric!r}." if metric in _BYTES else ""
            raise ValueError(f"`metric` must be one of {', '.join(known)}; got {metric!r}.{advice}")
        if x not in ("round", *_BYTES):
            raise ValueError(f"`x` must be one of round, {', '.join(_BYTES)}; got {x!r}.")
        usual = [name for name in known if name.startswith("test_")] or known
        return curves.comparison(self.history, usual if metric is None else [metric], x)

    def _metrics(self) -> list[str]:
        names = map(str, self.history.select_dtypes("number"))
        return [
            name for name in names if name not in (*_KEYS, *_BYTES) and not curves.is_count(name)
        ]

    def _title(self) -> str:
        seeds = count_of(self.history.seed.nunique(), "seed")
        return f"After round {self.history['round'].max()}, with {seeds}:"

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.table.to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:.3g}".format, border=0)
        png = base64.b64encode(self.plot()._repr_png_()).decode()  # type: ignore[attr-defined]
        image = (
            f'<img alt="Metrics by round, for each algorithm" src="data:image/png;base64,{png}">'
        )
        return f"<p>{self._title()}</p>{table}{image}"


@short_tracebacks()
def compare(
    algorithms: Mapping[str, fl.templates.IterativeProcess],
    data: Mapping[Label, object] | DataDescriptor,
    *,
    rounds: int,
    seeds: int | Iterable[int] = 3,
    clients_per_round: int | None = None,
    test_data: Data | None = None,
    test_every: int = 1,
    client_state: object = None,
    evaluate: Callable[..., PythonValue] | Mapping[str, Callable[..., PythonValue]] | None = None,
    progress: bool = True,
) -> Comparison:
    """Trains each algorithm once for each seed, and counts the bytes that it moves.

    For one seed, all algorithms get the same cohorts, the same shuffles, and the same drop-outs of
    an `fl.faults` block.

    Args:
        algorithms: Each algorithm, or process of your own, by the name that it is shown under.
        data, rounds, clients_per_round, test_data, test_every, progress: As for `train`.
        seeds: The seeds, or their number: 3 means 0, 1 and 2. To let the first weights vary too,
            make the algorithms from a function that returns the model.
        client_state: As for `train`. It goes to each process of your own that takes
            `client_states`. If they need different ones, pass a dict by their names.
        evaluate: As for `train`. For only some of the algorithms, pass a dict by their names.

    Returns:
        A `Comparison`, with a `table` and a `plot()`.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> def at_rate(rate):
        ...     sgd = keras.optimizers.SGD(rate)
        ...     return fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
        >>> both = {"slow": at_rate(0.125), "fast": at_rate(0.25)}
        >>> fl.learning.compare(both, data, rounds=2, seeds=2, progress=False).table.loss.to_dict()
        {'slow': 1.0, 'fast': 0.0}
    """
    if not (isinstance(algorithms, Mapping) and algorithms):
        raise TypeError(
            "`algorithms` must be a dict such as {'FedAvg': fed_avg}, with at least one; got "
            f"{algorithms!r}."
        )
    chosen = _seeds(seeds)
    arguments.check_whole("rounds", rounds)
    # All are made first, so that a mistake in the last algorithm costs no training.
    keepers = [name for name, process in algorithms.items() if _needs_client_state(process)]
    states = _by_name(client_state, algorithms, keepers or algorithms)
    evaluations = _by_name(evaluate, algorithms, algorithms)
    runners = {}
    for name, seed in itertools.product(algorithms, chosen):
        tests = test_data, test_every, evaluations.get(name)
        with _in_run(name, seed):
            runner = loop.runner_of(algorithms[name], data, seed, states.get(name), *tests)
        runners[name, seed] = runner
    if test_data is not None and rounds % test_every:
        raise ValueError(
            f"The last round must be tested, so `rounds` must be a multiple of `test_every`, "
            f"{test_every}; got {rounds}."
        )
    plan = faults.current()
    calls = plan.calls if plan else 0
    trainings: dict[str, dict[int, Training]] = {name: {} for name in algorithms}
    tables = []
    with progress_bar(rounds * len(runners), 0, progress) as bar:
        for (name, seed), runner in runners.items():
            bar.set_postfix_str(f"{name}, seed {seed}", refresh=False)
            runner.heading = f"In the run of {name!r} with seed {seed}: "
            schedule = Schedule(runner.labels, rounds, clients_per_round, None, seed)
            if plan:  # A round makes at most two calls.
                plan.go_on_from(calls + 2 * rounds * chosen.index(seed), ())
            with _in_run(name, seed):
                trainings[name][seed], moved = _run(runner, schedule, bar)
            table = trainings[name][seed].history.assign(**moved).reset_index()
            tables.append(table.assign(algorithm=name, seed=seed))
    history = pd.concat(tables, ignore_index=True)
    metrics = [name for name in history if name not in (*_KEYS, *_BYTES)]
    return Comparison(history[[*_KEYS, *metrics, *_BYTES]], trainings)


@contextlib.contextmanager
def _in_run(name: str, seed: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"This was the run of {name!r} with seed {seed}.")
        raise


def _needs_client_state(process: Any) -> bool:
    if isinstance(process, Algorithm) or not isinstance(process, fl.templates.IterativeProcess):
        return False
    taken = process.next.type_signature.parameter
    return isinstance(taken, fl.StructType) and "client_states" in fl.structure.name_list(taken)


def _by_name(given: Any, names: Collection[str], takers: Iterable[str]) -> Mapping[str, Any]:
    """`given` itself if it is a dict by some of the `names`. Otherwise all `takers` share it."""
    if isinstance(given, Mapping) and given and all(key in names for key in given):
        return given
    return dict.fromkeys(takers, given)


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        arguments.check_whole("seeds", seeds)
        return list(range(seeds))
    chosen = list(seeds)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"`seeds` must be a number, or a list of different seeds; got {seeds!r}.")
    return chosen


def _run(runner: Any, schedule: Schedule, bar: Any) -> tuple[Training, dict[str, Any]]:
    done, moved = runner.begin(None), []
    for round in range(1, schedule.rounds + 1):
        done.cohorts.append(schedule.cohort(round))
        with fl.trace() as trace:  # One for each round, so that no values pile up.
            row = runner.run(done, done.cohorts[-1])
        traffic = trace.traffic()[list(_BYTES[1:])].to_numpy(float, na_value=float("nan"))
        moved.append(traffic.sum(axis=0))
        if taken := sorted(row.keys() & {*_KEYS, *_BYTES}):
            raise ValueError(f"A comparison has its own column {taken[0]!r}. Rename that metric.")
        done.history.append(row | runner.test(done, round))
        bar.update()
    up, down = pd.DataFrame(moved).cumsum(skipna=False).to_numpy().T
    totals = dict(zip(_BYTES, (up + down, up, down), strict=True))
    columns = {name: pd.array(total, dtype="Int64") for name, total in totals.items()}
    return loop.result_of(runner, done, schedule), columns
