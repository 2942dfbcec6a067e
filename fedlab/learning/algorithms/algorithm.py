"""An algorithm as a process: its first states, its round and its evaluation."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

import fedlab as fl
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.learning import clients, frameworks, metrics
from fedlab.learning.aggregators import base
from fedlab.learning.algorithms.round import CLIENT, Given, Parts
from fedlab.learning.learner import Learner, Options
from fedlab.learning.parts import hooks
from fedlab.learning.seeds import SEED
from fedlab.tracing import training

if TYPE_CHECKING:
    from fedlab.learning.aliases import Data


class Algorithm(fl.templates.IterativeProcess):
    """A federated learning algorithm, as `fed_avg` and its relatives return it.

    Run it with `fl.learning.train`, or by hand. `initialize()` gives the first `ServerState`.
    `next(state, data, client_seeds, server_seed)` is one round, and gives a dict of the next
    `"state"` and the `"metrics"` of training. If a part needs them, `next` also takes
    `client_states`, `round` and `population`, and returns the next `"client_states"`.
    """

    def __init__(self, model: Any, data: Any, options: Options, given: Given) -> None:
        if given.aggregator is not None:
            base.stages_of(given.aggregator)  # Before the model takes its time.
        self._learner: Learner = frameworks.of(model).Learner(model, data, options)
        client = next(iter(clients.by_label("data", data)))
        self._parts = parts = Parts(self._learner, options, given, client)
        self._personalize: Any = getattr(given.client_update, "personalize", None)
        first = parts.first_state(parts.plain_state)
        taken = {
            "state": fl.type_at_server(fl.types.type_from_tensors(first)),
            "data": fl.type_at_clients(self._learner.data_type),
            "client_seeds": fl.type_at_clients(SEED),
            "server_seed": fl.type_at_server(SEED),
        } | parts.more_arguments()

        def initialize() -> fl.Value:
            return fl.federated_value(first, fl.SERVER)

        def one_round(*values: fl.Value) -> dict[str, Any]:
            return parts.one_round(**dict(zip(taken, values, strict=True)))

        one_round.__name__ = options.name
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        one_round.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in taken])  # type: ignore[attr-defined]
        super().__init__(
            fl.federated_computation(initialize),
            self._learner.as_next(fl.federated_computation(one_round, *taken.values())),
        )
        training.describe(self.next, self._learner.info())
        has_own_parts = given.client_update is not None or given.server_update is not None
        # These give no vote to a client without examples. `train` keeps it from any other.
        self._takes_empty_clients = type(parts.aggregator) in base.BUILT_IN and not has_own_parts
        self._privacy = parts.privacy
        self._settings = self._learner.settings | {
            "epochs": int(options.epochs),
            "mu": given.mu,
            "client_settings": parts.settings and parts.settings.first,
            "client_update": hooks.describe(given.client_update),
            "aggregator": hooks.describe(parts.aggregator),
            "server_update": hooks.describe(given.server_update),
            "privacy": self._privacy and hooks.describe(self._privacy.like),
        }

    @property
    def initialize(self) -> fl.Computation:
        """`initialize()` gives the server's state before the first round."""
        self._learner.warn_of_changes(is_resumed=False)
        return super().initialize

    @property
    def evaluate(self) -> fl.Computation:
        """`evaluate(state.weights, data)` scores the weights, as with `fed_eval`."""
        return self._learner.evaluate

    def initialize_client(self, client: Hashable) -> dict[str, PythonValue]:
        """Makes a client's state before its first round, for a call of `next` by hand.

        Args:
            client: Its label.

        Returns:
            The state of each part that keeps one on the clients, by the part's name.
        """
        parts = self._parts
        return parts.first_client_state(parts.vector_of(parts.plain_state.weights), client)

    @short_tracebacks()
    def evaluate_clients(
        self,
        weights: object,
        data: Data,
        client_states: Mapping[Hashable, Mapping[str, object]] | None = None,
    ) -> pd.DataFrame:
        """Scores the model on each client's data by itself.

        Args:
            weights: The server's, such as `training.state.weights`.
            data: Each client's test data, by label.
            client_states: Pass `training.client_states` to score each client's own model, which
                the method `personalize` of the `client_update` makes. A client that is not in it
                gets the server's model.

        Returns:
            A row for each client, with the loss, each metric and `examples`. They are NaN for a
            client with no examples.

        Example:
            >>> import fedlab as fl, keras, tensorflow as tf
            >>> rows = tf.data.Dataset.from_tensor_slices
            >>> data = {"ann": rows(([[1.0]], [2.0])), "bo": rows(([[1.0]], [5.0]))}
            >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
            >>> fed_avg = fl.learning.fed_avg(model, data, loss="mae")
            >>> fed_avg.evaluate_clients(model.get_weights(), data).loss.to_dict()
            {'ann': 1.0, 'bo': 4.0}
        """
        learner, tests = self._learner, clients.by_label("data", data)
        if hasattr(getattr(weights, "state", weights), "weights"):
            raise TypeError(
                "`weights` must be the weights alone, as in training.state.weights; "
                f"got a {type(weights).__name__}."
            )
        if client_states is not None and not (
            self._personalize and CLIENT in self._parts.on_clients
        ):
            raise TypeError(
                "`client_states` needs a `client_update` with a state, and with a method "
                "personalize(weights, state) that gives a client's own weights."
            )
        evaluate = learner.evaluation_for("data", tests)
        empty = clients.EmptyClients(tests, learner.is_empty)
        empty.ask_workers()
        rows: list[dict[str, Any]] = []
        with fl.faults():  # Nobody drops out.
            for label in tests:
                own = weights
                if client_states and label in client_states:
                    own = self._own_weights(weights, client_states[label][CLIENT])
                is_scored = label not in empty
                scores = evaluate(own, learner.argument(tests, {label: None})) if is_scored else {}
                rows.append(metrics.columns(scores))
        return pd.DataFrame(rows, pd.Index(list(tests), name="client", tupleize_cols=False))

    def _own_weights(self, weights: Any, state: Any) -> Any:
        hook, layout = hooks.Hook(self._personalize, ["state", "layers"]), self._parts.layout
        vector = hook(self._parts.vector_of(weights), state=state, layers=layout.layers)
        layers = layout.split(vector, f"The result of {hook.title}")
        return self._learner.passes.with_layers(weights, layers)
