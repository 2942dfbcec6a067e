"""The parts of one algorithm, checked against each other and put together as a round."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

import fedlab as fl
from fedlab.language import source, structure
from fedlab.language.aliases import PythonValue
from fedlab.learning.aggregators import base, privacy
from fedlab.learning.aggregators.means import WeightedMean
from fedlab.learning.learner import Learner, Options, ServerState
from fedlab.learning.parts import client_work, hooks
from fedlab.learning.parts.client_work import ClientSettings, ClientWork
from fedlab.learning.parts.hooks import Hook, Start, State
from fedlab.learning.parts.steps import AT_SERVER, RoundValues, ServerStep
from fedlab.learning.parts.vectors import Layout
from fedlab.learning.seeds import SEED
from fedlab.python_steps.function import calls_python

CLIENT, SERVER = "client_update", "server_update"


class ServerStateWithParts(NamedTuple):
    """A `ServerState`, and the state of each part that keeps one at the server, by its name."""

    weights: list[np.ndarray] | dict[str, np.ndarray]
    optimizer: list[np.ndarray]
    parts: dict[str, PythonValue]


@dataclasses.dataclass(frozen=True)
class Given:
    """The parts, as the user passed them."""

    aggregator: Any = None
    server_update: Any = None
    client_update: Any = None
    client_settings: Any = None
    mu: float = 0.0


class Parts:
    """Without a state or a part of the user's, a round has no step and no argument for them."""

    def __init__(self, learner: Learner, options: Options, given: Given, client: Hashable) -> None:
        self._learner, self._epochs = learner, int(options.epochs)
        self.plain_state = learner.initial_state(seed=0)
        layers = learner.passes.layers_of(self.plain_state.weights)
        names = [layer.name for layer in learner.layers]
        self.layout = Layout(fl.types.type_from_tensors(layers), names)
        start = Start(self.layout, self.layout.flatten(layers), client)

        self.settings = None
        if given.client_settings is not None:
            self.settings = ClientSettings(given.client_settings, self.layout)
        shared = State.of(given.server_update, "init", start, is_on_clients=False)
        offered: dict[str, Any] = {"round": np.int32} | (
            self.settings.types if self.settings else {}
        )
        offered |= {"server_state": shared.type} if shared else {}
        work = self._work(options, given, start, list(offered))
        offered |= {"state": work.state.type} if work.state else {}
        self._for_client = {name: kind for name, kind in offered.items() if name in work.wanted}
        self._train_client = self._stage(work)
        if work.never_trains and options.client_optimizer != "sgd":
            source.warn(
                "`client_optimizer` has no effect, as `client_update` never calls model.train()."
            )

        result: Any = self._train_client.type_signature.result
        sent = structure.name_list(result["sent"]) if "sent" in structure.name_list(result) else []
        self.aggregator = WeightedMean() if given.aggregator is None else given.aggregator
        has_python = calls_python(self._train_client.to_building_block())
        self._pipeline = base.pipeline_of(self.aggregator, start, sent, has_python)
        self._server_step = None
        if given.server_update is not None:
            function = hooks.update_of(SERVER, given.server_update)
            hook = Hook(function, [*AT_SERVER, *["state"] * bool(shared), *sent])
            self._server_step = ServerStep(SERVER, hook, SERVER, shared)
            if shared:
                shared.check_is_used(hook)

        on_clients = {CLIENT: work.state} | {s.name: s.on_clients for s in self._pipeline.stages}
        at_server = {SERVER: shared} | {s.name: s.at_server for s in self._pipeline.stages}
        self.on_clients = {name: state for name, state in on_clients.items() if state}
        self._at_server = {name: state for name, state in at_server.items() if state}
        self._wanted = self._pipeline.wanted | set(
            self._server_step.hook.wanted if self._server_step else ()
        )
        self._check_all_is_taken(sent)
        self.privacy: privacy.Declared | None = None

    def _work(self, options: Options, given: Given, start: Start, offered: list[str]) -> ClientWork:
        both = self._learner.passes, self._epochs
        if given.client_update is not None:
            return client_work.OwnUpdate(*both, given.client_update, start, offered)
        if options.client_optimizer is None:
            return client_work.Descent(*both)
        return client_work.LocalSteps(*both, given.mu)

    def _stage(self, work: ClientWork) -> fl.Computation:
        weights_type = fl.types.type_from_tensors(self.plain_state.weights)
        types = [weights_type, self._learner.data_type, SEED]

        def train_client(weights: Any, dataset: Any, seed: Any) -> dict[str, Any]:
            return work(weights, dataset, seed, {})

        def with_more(weights: Any, dataset: Any, seed: Any, given: Any) -> dict[str, Any]:
            return work(weights, dataset, seed, given)

        if not self._for_client:
            return self._learner.computation(train_client, *types)
        with_more.__name__ = train_client.__name__
        return self._learner.computation(with_more, *types, fl.to_type(self._for_client))

    def _check_all_is_taken(self, sent: list[str]) -> None:
        for name in self.settings.types if self.settings else ():
            if name not in self._for_client:
                raise TypeError(
                    f"`client_settings` gives {name!r}, but nothing takes it. The optimizer takes "
                    "'learning_rate', and a `client_update` takes those that its parameters name."
                )
        for name in sent:
            if name not in self._wanted:
                raise TypeError(
                    f"`client_update` sends {name!r}, but neither `server_update` nor an "
                    "aggregator's `combine` has a parameter of that name."
                )

    def more_arguments(self) -> dict[str, fl.Type]:
        """Those of `next` after the first four."""
        more: dict[str, fl.Type] = {}
        if self.on_clients:
            states = {name: state.type for name, state in self.on_clients.items()}
            more["client_states"] = fl.type_at_clients(states)
        if self.settings or "round" in {*self._wanted, *self._for_client}:
            more["round"] = fl.type_at_server(np.int32)
        if "population" in self._wanted:
            more["population"] = fl.type_at_server(np.int32)
        return more

    def first_state(self, plain: ServerState) -> ServerState | ServerStateWithParts:
        if not self._at_server:
            return plain
        vector = self.vector_of(plain.weights)
        states = {name: state.first(vector) for name, state in self._at_server.items()}
        return ServerStateWithParts(*plain, states)

    def first_client_state(self, vector: Any, client: Hashable) -> dict[str, Any]:
        return {name: state.first(vector, client) for name, state in self.on_clients.items()}

    def vector_of(self, weights: Any) -> Any:
        return self.layout.flatten(self._learner.passes.layers_of(weights))

    def one_round(
        self, state: Any, data: Any, client_seeds: Any, server_seed: Any, **more: Any
    ) -> dict[str, Any]:
        """The round, in the federated language."""
        learner, own = self._learner, more.pop("client_states", None)
        now = RoundValues(self.layout, client_seeds, {"server_seed": server_seed, **more})
        now.client_states = {name: own[name] for name in self.on_clients}
        now.server_states = {name: state.parts[name] for name in self._at_server}
        if "weights" in self._wanted:
            now.at_server["weights"] = fl.federated_zip(learner.passes.layers_of(state.weights))

        taken = fl.federated_broadcast(state.weights), data, client_seeds, *self._to_clients(now)
        sent = fl.federated_map(self._train_client, taken)
        updates, examples = sent["update"], sent["examples"]
        others = {name: sent["sent"][name] for name in _fields(sent, "sent")}
        now.sent = {"examples": examples} | others
        if CLIENT in self.on_clients:
            now.client_states[CLIENT] = sent["state"]

        update, self.privacy = self._pipeline(now, updates)
        if self._server_step:
            wanted = [name for name in others if name in self._server_step.hook.wanted]
            update = self._server_step(
                now, update, {n: fl.federated_sum(others[n]) for n in wanted}
            )
            self.privacy = privacy.with_sums(self.privacy, wanted)

        # Exact buffers or metrics would void the epsilon.
        has_buffers = "buffers" in dir(sent) and not self.privacy
        buffers = fl.federated_mean(sent["buffers"], examples) if has_buffers else None
        if self._at_server:
            plain = fl.federated_zip(ServerState(state.weights, state.optimizer))
            new: Any = learner.update_server(plain, update, buffers)
            new = fl.federated_zip(
                ServerStateWithParts(new.weights, new.optimizer, now.server_states)
            )
        else:
            new = learner.update_server(state, update, buffers)
        result = {"state": new}
        if not self.privacy:
            result["metrics"] = learner.pool(sent["totals"], self._epochs)
        if self.on_clients:
            result["client_states"] = fl.federated_zip(now.client_states)
        return result

    def _to_clients(self, now: RoundValues) -> list[fl.Value]:
        """The last argument of `train_client`, if it has one."""
        round: Any = now.at_server.get("round")
        settings: Any = self.settings.for_clients(round) if self.settings else None
        at_server: dict[str, Any] = {"round": round, "server_state": now.server_states.get(SERVER)}

        def placed(name: str) -> fl.Value:
            if name in at_server:
                return fl.federated_broadcast(at_server[name])
            return now.client_states[CLIENT] if name == "state" else settings[name]

        given = {name: placed(name) for name in self._for_client}
        return [fl.federated_zip(given)] if given else []


def _fields(placed: Any, name: str) -> list[str]:
    member = placed.type_signature.member
    return structure.name_list(member[name]) if name in structure.name_list(member) else []
