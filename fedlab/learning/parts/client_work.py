"""The body of the step `train_client`, and the settings that the server sends to it."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import fedlab as fl
from fedlab.language.support import arguments
from fedlab.learning.learner import Pass, Passes
from fedlab.learning.parts import hooks, vectors
from fedlab.learning.parts.hooks import RESERVED, Hook, Start, State
from fedlab.learning.parts.local_model import LocalModel
from fedlab.learning.parts.steps import python_step
from fedlab.learning.parts.vectors import Layout

RATE = "learning_rate"


class ClientSettings:
    """Numbers that depend on the round. The server works them out, in plain Python."""

    def __init__(self, function: Callable[[int], Mapping[str, float]], layout: Layout) -> None:
        if not callable(function):
            raise TypeError(
                "`client_settings` must be a function of the round, such as "
                f"lambda round: {{'learning_rate': 0.1 / round}}; got {function!r}."
            )
        self._function = function
        self.first = self._for_round(1)
        self.types = dict.fromkeys(self.first, fl.TensorType(layout.dtype))
        if taken := [name for name in self.first if name in (*RESERVED, "seed")]:
            raise ValueError(f"`client_settings` gives {taken[0]!r}, but that name is taken.")

    def _for_round(self, round: int) -> dict[str, float]:
        settings = self._function(int(round))
        if not (isinstance(settings, Mapping) and settings):
            raise TypeError(
                "`client_settings` must return a dict such as {'learning_rate': 0.1}, got "
                f"{settings!r}."
            )
        numbers = {name: float(value) for name, value in settings.items()}
        for name, number in numbers.items():
            if name == RATE:
                arguments.check_positive(name, number, or_zero=True)
            elif not math.isfinite(number):
                raise ValueError(f"`{name}` must be a finite number, got {number}.")
        return numbers

    def for_clients(self, round: fl.Value) -> fl.Value:
        step = python_step("client_settings", self._for_round, fl.to_type(int), self.types)
        return fl.federated_broadcast(fl.federated_map(step, round))


class ClientWork(abc.ABC):
    """It runs in the step, so it holds nothing that cannot go to a worker."""

    wanted: Sequence[str] = ()
    """Of `state`, `server_state`, `round` and the settings, those that it takes."""
    state: State | None = None
    never_trains = False
    """Known once it is a graph. Python may train in some rounds and not in others."""

    def __init__(self, passes: Passes, epochs: int) -> None:
        self._passes, self._epochs = passes, epochs

    @abc.abstractmethod
    def __call__(self, weights: Any, dataset: Any, seed: Any, given: Any) -> dict[str, Any]: ...

    def _result(self, done: Pass) -> dict[str, Any]:
        examples = done.totals["examples"] // self._epochs
        result = {"update": done.update, "examples": examples, "totals": done.totals}
        return result | ({"buffers": list(done.buffers)} if done.buffers else {})


class LocalSteps(ClientWork):
    """Of FedAvg, and with a `mu` of FedProx."""

    wanted = (RATE,)

    def __init__(self, passes: Passes, epochs: int, mu: float) -> None:
        super().__init__(passes, epochs)
        self._mu = mu

    def __call__(self, weights: Any, dataset: Any, seed: Any, given: Any) -> dict[str, Any]:
        def pull(gradients: list[Any], now: list[Any]) -> list[Any]:
            layers = zip(gradients, now, self._passes.layers_of(weights), strict=False)
            return [gradient + self._mu * (value - first) for gradient, value, first in layers]

        adjust = pull if self._mu else None
        return self._result(self._passes.fit(weights, dataset, seed, adjust, given.get(RATE)))


class Descent(ClientWork):
    """Of FedSGD."""

    def __call__(self, weights: Any, dataset: Any, seed: Any, given: Any) -> dict[str, Any]:
        return self._result(self._passes.descend(weights, dataset, seed))


class OwnUpdate(ClientWork):
    """A user's `client_update`. `offered` names what the server can send it."""

    def __init__(
        self, passes: Passes, epochs: int, part: Any, start: Start, offered: Sequence[str]
    ) -> None:
        super().__init__(passes, epochs)
        function, self._layout = hooks.update_of("client_update", part), start.layout
        self.state = State.of(part, "init", start, is_on_clients=True)
        own = ["seed", "layers", *["state"] * bool(self.state)]
        self._hook = Hook(function, [*own, *offered])
        if self.state:
            self.state.check_is_used(self._hook)
        self.wanted = [*self._hook.wanted, RATE]

    def __call__(self, weights: Any, dataset: Any, seed: Any, given: Any) -> dict[str, Any]:
        hook, layout = self._hook, self._layout
        model = LocalModel(self._passes, layout, weights, dataset, seed, given.get(RATE))
        values = {**given, "layers": layout.layers, "seed": seed + 1}  # `seed` itself shuffles.
        if vectors.is_tensor(given.get("round")):  # TensorFlow does not divide by an integer.
            values["round"] = vectors.cast(given["round"], layout.dtype)
        elif "round" in given:
            values["round"] = max(int(given["round"]), 1)  # It is 0 in the trial on zeros.
        seeded = self._passes.seeded(values["seed"])
        try:
            result, state = hook.with_state(model, values, self.state and self.state.type, seeded)
        except (TypeError, NotImplementedError, AttributeError) as error:
            if "symbolic" in str(error).lower():
                error.add_note(
                    "With a Keras model, a client's update runs once, on TensorFlow's symbolic "
                    "tensors. Use arithmetic and tf functions there, and no `if` or NumPy on a "
                    "tensor. To decide by the round, use `client_settings`. To change the update "
                    "in NumPy, use an Aggregator's `encode`."
                )
            raise
        update, others = hook.message(result, RESERVED)
        done, has_trained = model._reported()
        self.never_trains = not has_trained and vectors.is_tensor(model.weights)
        if not has_trained and (self._epochs > 1 or (RATE in given and RATE not in hook.wanted)):
            unused = "epochs" if self._epochs > 1 else RATE
            raise ValueError(
                f"`{unused}` has no effect, as {hook.title} never calls model.train()."
            )
        sent = self._result(
            done._replace(update=layout.split(update, f"The result of {hook.title}"))
        )
        sent |= {"sent": layout.narrowed(others)} if others else {}
        return sent if state is None else sent | {"state": state}
