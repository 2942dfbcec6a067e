"""The round that all algorithms share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import fedlab as fl
from fedlab.learning import frameworks
from fedlab.learning.aggregators import means, privacy
from fedlab.learning.aggregators.means import Aggregator, Median, SimulatedSecureMean, WeightedMean
from fedlab.learning.aggregators.privacy import PrivateMean
from fedlab.learning.aggregators.quantization import QuantizedMean
from fedlab.learning.learner import Learner, Options, Pass, Passes
from fedlab.learning.seeds import SEED
from fedlab.tracing import training

# These give no vote to a client without examples. `train` keeps such clients from any other.
_BUILT_IN = (WeightedMean, Median, QuantizedMean, PrivateMean, SimulatedSecureMean)

ClientWork = Callable[[Passes, Any, Any, Any], Pass]
"""From the weights, a client's dataset and its seed to the change that it proposes."""


class Algorithm(fl.templates.IterativeProcess):
    """A federated learning algorithm, as `fed_avg`, `fed_prox` and `fed_sgd` return it.

    Run it with `fl.learning.train`, or by hand. `initialize()` gives the first `ServerState`.
    `next(state, data, client_seeds, server_seed)` is one round, and gives a dict of the next
    `"state"` and the `"metrics"` of training.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        options: Options,
        work: ClientWork,
        aggregator: Aggregator | None,
        settings: dict[str, Any],
    ) -> None:
        aggregate = WeightedMean() if aggregator is None else aggregator
        means.check(aggregate)
        self._learner: Learner = frameworks.of(model).Learner(model, data, options)
        learner, passes, epochs = self._learner, self._learner.passes, int(options.epochs)
        first = learner.initial_state(seed=0)
        state_type: Any = fl.types.type_from_tensors(first)

        def train_client(weights: Any, dataset: Any, seed: Any) -> dict[str, Any]:
            update, totals, buffers = work(passes, weights, dataset, seed)
            sent = {"update": update, "examples": totals["examples"] // epochs, "totals": totals}
            return sent | ({"buffers": list(buffers)} if buffers else {})

        step = learner.computation(train_client, state_type["weights"], learner.data_type, SEED)

        def one_round(state: Any, data: Any, client_seeds: Any, server_seed: Any) -> dict[str, Any]:
            weights = fl.federated_broadcast(state.weights)
            sent = fl.federated_map(step, (weights, data, client_seeds))
            updates, examples = sent["update"], sent["examples"]
            update, self._privacy = privacy.aggregate(
                aggregate, updates, examples, client_seeds, server_seed
            )
            # Exact buffers or metrics would void the epsilon.
            has_buffers = "buffers" in dir(sent) and not self._privacy
            buffers = fl.federated_mean(sent["buffers"], examples) if has_buffers else None
            result = {"state": learner.update_server(state, update, buffers)}
            if not self._privacy:
                result["metrics"] = learner.pool(sent["totals"], epochs)
            return result

        def initialize() -> fl.Value:
            return fl.federated_value(first, fl.SERVER)

        one_round.__name__ = options.name
        taken = (
            fl.type_at_server(state_type),
            fl.type_at_clients(learner.data_type),
            fl.type_at_clients(SEED),
            fl.type_at_server(SEED),
        )
        super().__init__(
            fl.federated_computation(initialize), fl.federated_computation(one_round, *taken)
        )
        training.describe(self.next, learner.info())
        self._takes_empty_clients = type(aggregate) in _BUILT_IN
        self._settings = settings | learner.settings
        self._settings |= {
            "epochs": epochs,
            "aggregator": means.describe(aggregate),
            "privacy": self._privacy and means.describe(self._privacy.like),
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
