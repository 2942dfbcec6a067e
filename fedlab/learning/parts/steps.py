"""The steps that run a part's NumPy code. They are made while a round is being staged."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.learning.parts.hooks import Hook, State
from fedlab.learning.parts.vectors import Layout

AT_SERVER = ("weights", "layers", "round", "population", "rng")
"""What every hook at the server may ask for."""


@dataclasses.dataclass
class RoundValues:
    """The placed values of a round. Each step leaves its part's next state here."""

    layout: Layout
    client_seeds: fl.Value
    at_server: dict[str, Any]
    """`server_seed`, and `round`, `population` and `weights` if a hook asks for them."""
    client_states: dict[str, fl.Value] = dataclasses.field(default_factory=dict)
    server_states: dict[str, fl.Value] = dataclasses.field(default_factory=dict)
    sent: dict[str, fl.Value] = dataclasses.field(default_factory=dict)
    """`examples`, and what the client's update gave beside the update."""


def member_type(placed: fl.Value) -> Any:
    return placed.type_signature.member  # type: ignore[attr-defined]


def python_step(
    name: str, function: Callable[[Any], Any], taken: fl.Type, returns: Any = None
) -> fl.Computation:
    def step(given: Any) -> Any:
        return function(given)

    step.__name__ = name
    try:
        return fl.python_computation(step, taken, returns=returns)
    except TypeError as error:
        if returns is not None or error.__cause__ is None:
            raise
        error.__cause__.add_note(f"The step {name} was tried on zeros, to learn what it sends.")
        raise error.__cause__ from None


def arguments(hook: Hook, name: str, layout: Layout, given: Mapping[str, Any]) -> dict[str, Any]:
    """What a hook gets, of what the step `name` got."""
    values = {**given, "layers": layout.layers}
    if "rng" in hook.wanted:  # No two steps draw the same numbers.
        entropy = given["rng"].astype(np.uint64).tolist()
        values["rng"] = np.random.default_rng([*entropy, zlib.crc32(name.encode())])
    if "weights" in hook.wanted:
        values["weights"] = layout.flatten(given["weights"])
    # A NumPy integer would turn a vector of float32 into float64.
    return {key: v.item() if isinstance(v, np.integer) else v for key, v in values.items()}


@dataclasses.dataclass(frozen=True)
class ServerStep:
    """A hook that makes an update at the server. `owner` names its part's state."""

    name: str
    hook: Hook
    owner: str
    state: State | None

    def __call__(
        self, now: RoundValues, first: fl.Value, sent: Mapping[str, Any], is_matrix: bool = False
    ) -> fl.Value:
        """`first` is an update, or a matrix of them. `sent` has what came from the clients."""
        name, hook, layout = self.name, self.hook, now.layout
        state_type = self.state and self.state.type
        offered = {**now.at_server, **sent, "rng": now.at_server["server_seed"]}
        offered["state"] = now.server_states.get(self.owner)
        wanted = {key: offered[key] for key in hook.wanted if key != "layers"}
        key = "updates" if is_matrix else "update"

        def run(given: dict[str, Any]) -> Any:
            vector = given[key] if is_matrix else layout.flatten(given[key])
            values = arguments(hook, name, layout, given)
            result, state = hook.with_state(vector, values, state_type)
            update = layout.split(result, f"The result of {hook.title}")
            return update if state is None else {"update": update, "state": state}

        taken, returns = fl.federated_zip({key: first} | wanted), layout.update_type
        if "state" in wanted:
            returns = {"update": returns, "state": state_type}
        result = fl.federated_map(python_step(name, run, member_type(taken), returns), taken)
        if "state" not in wanted:
            return result
        now.server_states[self.owner] = result["state"]
        return result["update"]
