"""Calls a process's `next` for one round, giving it those arguments that it names."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.language import types
from fedlab.language.type_system import containers
from fedlab.learning import clients, fingerprints, seeds
from fedlab.learning.training.checkpoints import Progress
from fedlab.tracing import training

_OFFERED = ("client_seeds", "server_seed", "client_states")


class Rounds:
    """`state_type` and `client_type` are those of what `next` returns, without placements."""

    def __init__(
        self, process: Any, data: Mapping[Hashable, Any], seed: int, client_state: Any
    ) -> None:
        if not isinstance(process, fl.templates.IterativeProcess):
            raise TypeError(
                "`process` must be an algorithm, as from fl.learning.fed_avg, or a "
                f"fl.templates.IterativeProcess; got {process!r}."
            )
        self.labels = list(data)
        self.settings: dict[str, Any] = {}  # What a checkpoint compares.
        self._process = process
        self._next, self._data, self._seed, self._first = process.next, data, seed, client_state
        taken: Any = process.next.type_signature.parameter
        returned: Any = process.next.type_signature.result
        names = _names(taken)
        self._wanted = names[2:]
        if len(names) < 2 or not set(self._wanted) <= set(_OFFERED):
            raise TypeError(
                f"`next` must take the state, the data, and then any of {', '.join(_OFFERED)}; "
                f"it takes {taken}."
            )
        self._is_bare = process.state_type.is_assignable_from(returned)
        self._given = [] if self._is_bare else _names(returned)
        if not self._is_bare and self._given[0] != "state":
            raise TypeError(
                "`next` must return the state alone, or a dict of 'state' and any of 'metrics' and "
                f"'client_states'; it returns {returned}."
            )
        self.has_metrics = not {"metrics", "measurements"}.isdisjoint(self._given)
        keeps = {"client_states" in self._wanted, "client_states" in self._given}
        if keeps != {client_state is not None}:
            raise TypeError(
                "A state on the clients needs three things: `next` takes client_states, `next` "
                "returns 'client_states', and train gets the first state as client_state=."
            )
        self.state_type = _unplaced(returned if self._is_bare else returned["state"])
        self.client_type = _unplaced(returned["client_states"] if all(keeps) else fl.StructType([]))

    def begin(self, resumed: Progress | None) -> Progress:
        return resumed or Progress(self._process.initialize())

    def fingerprint(self, dataset: Any) -> str | None:
        return fingerprints.of(dataset)

    def argument(self, data: Mapping[Hashable, Any], client_seeds: Mapping[Hashable, Any]) -> Any:
        """What a computation gets as the data of those clients."""
        return clients.argument(data, client_seeds)

    def test(self, state: Any, after_round: int) -> dict[str, Any]:
        """Only an `Algorithm` can evaluate."""
        return {}

    def run(self, progress: Progress, cohort: list[int]) -> dict[str, Any]:
        """Moves the states in `progress` one round on, and returns the metrics."""
        round = len(progress.history) + 1
        members = {self.labels[at]: at for at in cohort}
        offered: dict[str, Any] = {
            "server_seed": seeds.for_server(self._seed, round, progress.noise_salt, cohort),
            "client_seeds": dict(
                zip(members, seeds.for_clients(self._seed, round, cohort), strict=True)
            ),
            "client_states": {
                label: progress.client_states.get(at, self._first) for label, at in members.items()
            },
        }
        named = {name: offered[name] for name in self._wanted}
        try:
            with training.marked(self._next, training_round=round, population=self.labels):
                cohort_data = self.argument(self._data, offered["client_seeds"])
                result = call_on(self._next, progress.state, cohort_data, len(members), **named)
        except Exception as error:
            error.add_note(f"This was round {round} of the training.")
            raise
        if result is None:
            return {}
        parts = {"state": result} if self._is_bare else dict(containers.elements_of(result) or ())
        progress.state = parts["state"]
        for label, state in parts.get("client_states", {}).items():  # Not those that dropped out.
            progress.client_states[members[label]] = state
        return columns(parts.get("metrics", parts.get("measurements", ())))


def test_scores(
    evaluate: Any, weights: Any, data: Any, count: int, after_round: int
) -> dict[str, Any]:
    """The history's `test_` columns, for the weights that a round has left."""
    try:
        with training.marked(evaluate, after_round=after_round):
            scores = call_on(evaluate, weights, data, count)
    except Exception as error:
        error.add_note(f"This was the evaluation after round {after_round}.")
        raise
    return {f"test_{name}": value for name, value in columns(scores or {}).items()}


def call_on(computation: Any, first: Any, data: Any, count: int, **named: Any) -> Any:
    """None if `fl.faults` left none of the `count` clients: a lost round does not end the run."""
    try:
        return computation(first, data, **named)
    except fl.ClientError as error:
        never_began = error.step == computation.__name__
        if never_began and len(error.clients) == count:
            return None
        raise


def columns(metrics: Any, name: str = "") -> dict[str, Any]:
    """Nested metrics as plain Python values, under names such as `client.loss`."""
    parts = containers.elements_of(metrics)
    if parts is None:
        is_text = isinstance(metrics, bytes)
        value = metrics.decode(errors="replace") if is_text else np.asarray(metrics).tolist()
        return {name or "metrics": value}
    flat: dict[str, Any] = {}
    for index, (key, part) in enumerate(parts):
        flat |= columns(part, f"{name}.{key or index}".removeprefix("."))
    return flat


def _names(struct: Any) -> list[Any]:
    is_struct = isinstance(struct, fl.StructType)
    return [name for name, _ in fl.structure.iter_elements(struct)] if is_struct else []


def _unplaced(placed: Any) -> Any:
    return types.map_components(lambda component: getattr(component, "member", component), placed)
