"""Calls a process's `next` for one round, giving it those arguments that it names."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import fedlab as fl
from fedlab.language import types
from fedlab.language.type_system import containers
from fedlab.learning import clients, fingerprints, seeds
from fedlab.learning.metrics import columns
from fedlab.learning.training import evaluations
from fedlab.learning.training.accounting import Account
from fedlab.learning.training.checkpoints import Progress
from fedlab.learning.training.schedule import Schedule
from fedlab.tracing import training

_OFFERED = ("client_seeds", "server_seed", "client_states", "round", "population")


class Tests(NamedTuple):
    """The arguments `test_data`, `test_every` and `evaluate` of `train`."""

    data: Mapping[Hashable, Any]
    every: int
    evaluate: Any


class Rounds:
    """`state_type` and `client_type` are those of what `next` returns, without placements."""

    def __init__(
        self, process: Any, data: Mapping[Hashable, Any], seed: int, client_state: Any, tests: Tests
    ) -> None:
        if not isinstance(process, fl.templates.IterativeProcess):
            raise TypeError(
                "`process` must be an algorithm, as from fl.learning.fed_avg, or a "
                f"fl.templates.IterativeProcess; got {process!r}."
            )
        self.labels = list(data)
        self.settings: dict[str, Any] = {}  # What a checkpoint compares.
        self.heading = ""  # Of the warnings at the end, if there are several runs.
        self._process = process
        self._next, self.data, self._seed, self._first = process.next, data, seed, client_state
        returned: Any = process.next.type_signature.result
        self._wanted = _wanted("next", process.next)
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
        if all(keeps) and getattr(returned["client_states"], "all_equal", True):
            raise TypeError(
                "'client_states' must have a value for each client, as federated_map gives; "
                f"`next` returns {returned['client_states']} there."
            )
        self.state_type = _unplaced(returned if self._is_bare else returned["state"])
        self.client_type = _unplaced(returned["client_states"] if all(keeps) else fl.StructType([]))

        self.tests = tests
        self._evaluate = evaluations.of(process, tests.evaluate) if tests.data else None
        self._tests_weights = evaluations.takes_only_weights(self._evaluate, self.state_type)
        is_staged = isinstance(self._evaluate, fl.Computation)
        self._wanted_in_test = _wanted("evaluate", self._evaluate) if is_staged else []

    def begin(self, resumed: Progress | None) -> Progress:
        return resumed or Progress(self._process.initialize())

    def fingerprint(self, dataset: Any) -> str | None:
        return fingerprints.of(dataset)

    def argument(self, data: Mapping[Hashable, Any], client_seeds: Mapping[Hashable, Any]) -> Any:
        """What a computation gets as the data of those clients."""
        return clients.argument(data, client_seeds)

    def first_client_state(self, label: Hashable) -> Any:
        return self._first

    def finish(self, done: Progress, schedule: Schedule) -> Account | None:
        """After the last round. Only a private `Algorithm` has an account."""
        return None

    def run(self, progress: Progress, cohort: list[int]) -> dict[str, Any]:
        """Moves the states in `progress` one round on, and returns the metrics."""
        round = len(progress.history) + 1
        members = {self.labels[at]: at for at in cohort}
        server_seed = seeds.for_server(self._seed, round, progress.noise_salt, cohort)
        client_seeds = dict(zip(members, seeds.for_clients(self._seed, round, cohort), strict=True))
        try:
            named = self._named(self._wanted, progress, client_seeds, server_seed)
            with training.marked(self._next, training_round=round, population=self.labels):
                cohort_data = self.argument(self.data, client_seeds)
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

    def is_tested(self, after_round: int) -> bool:
        return bool(self.tests.data) and not after_round % self.tests.every

    def test(self, progress: Progress, after_round: int) -> dict[str, Any]:
        """The history's `test_` columns, for the state that a round has left."""
        if not self.is_tested(after_round):
            return {}
        evaluate, data, named = self._evaluate, self.tests.data, {}
        if self._wanted_in_test:  # Other seeds than those of the round.
            positions = list(range(len(self.labels), len(self.labels) + len(data)))
            own = dict(
                zip(data, seeds.for_clients(self._seed, after_round, positions), strict=True)
            )
            server_seed = seeds.for_server(self._seed, after_round, 0, [])
            named = self._named(self._wanted_in_test, progress, own, server_seed)
        first = progress.state
        if self._tests_weights:
            first = dict(containers.elements_of(first) or ())["weights"]
        try:
            with training.marked(evaluate, after_round=after_round):
                test_data = self.argument(data, dict.fromkeys(data))
                scores = call_on(evaluate, first, test_data, len(data), **named)
        except Exception as error:
            error.add_note(f"This was the evaluation after round {after_round}.")
            raise
        return {f"test_{k}": v for k, v in columns({} if scores is None else scores).items()}

    def _named(
        self, wanted: list[str], progress: Progress, client_seeds: Any, server_seed: Any
    ) -> dict[str, Any]:
        offered = {"client_seeds": client_seeds, "server_seed": server_seed}
        offered |= {"round": len(progress.history) + 1, "population": len(self.labels)}
        if "client_states" in wanted:
            kept = {
                label: progress.client_states.get(self._at.get(label, -1)) for label in client_seeds
            }
            offered["client_states"] = {
                label: self.first_client_state(label) if state is None else state
                for label, state in kept.items()
            }
        return {name: offered[name] for name in wanted}

    @functools.cached_property
    def _at(self) -> dict[Hashable, int]:
        return {label: at for at, label in enumerate(self.labels)}


def call_on(computation: Any, first: Any, data: Any, count: int, **named: Any) -> Any:
    """None if `fl.faults` left none of the `count` clients: a lost round does not end the run."""
    try:
        return computation(first, data, **named)
    except fl.ClientError as error:
        never_began = error.step == getattr(computation, "__name__", None)
        if never_began and len(error.clients) == count:
            return None
        raise


def _wanted(role: str, computation: Any) -> list[str]:
    taken = computation.type_signature.parameter
    names = _names(taken)
    if len(names) < 2 or not set(names[2:]) <= set(_OFFERED):
        raise TypeError(
            f"`{role}` must take the state, the data, and then any of {', '.join(_OFFERED)}; "
            f"it takes {taken}."
        )
    return names[2:]


def _names(struct: Any) -> list[Any]:
    is_struct = isinstance(struct, fl.StructType)
    return [name for name, _ in fl.structure.iter_elements(struct)] if is_struct else []


def _unplaced(placed: Any) -> Any:
    return types.map_components(lambda component: getattr(component, "member", component), placed)
