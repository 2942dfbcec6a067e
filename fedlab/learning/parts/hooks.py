"""A part's functions. Each gets the values that its parameters name, and nothing else moves."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Protocol

import numpy as np

import fedlab as fl
from fedlab.language import source
from fedlab.learning.parts import vectors
from fedlab.learning.parts.vectors import Layout
from fedlab.python_steps import running


class _WithUpdate(Protocol):
    @property
    def update(self) -> Callable[..., object]: ...


Part = Callable[..., object] | _WithUpdate
"""A client update or a server update."""

_HINTS = {
    "state": " A `state` needs a method that gives the first one: `init`, or for an aggregator's "
    "`encode`, `init_client`.",
    "server_state": " A `server_state` needs an `init` at the server.",
    "client": " Only a client's `init` gets its label. Keep what follows from it in the `state`.",
    "data": " A client's update reads its data through model.train(), gradient() and loss().",
}


class Hook:
    """Its first parameter may have any name, unless it takes only named values."""

    def __init__(
        self, function: Callable[..., Any], offered: Collection[str], has_first: bool = True
    ) -> None:
        self._function, self._has_warned = function, False
        owner = getattr(function, "__self__", function)
        self.title = getattr(function, "__name__", "__call__")
        if owner is not function or not inspect.isfunction(function):
            self.title = f"{type(owner).__name__}.{self.title}"
        parameters = list(inspect.signature(function).parameters.values())
        if has_first and not parameters:
            raise TypeError(f"{self.title} must take at least one argument.")
        if has_first and parameters[0].name in offered:
            raise TypeError(
                f"{self.title} has `{parameters[0].name}` first, but the first parameter gets the "
                f"model or the update, whatever its name. Put `{parameters[0].name}` after that."
            )
        named = [
            p for p in parameters[has_first:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        self.wanted = [p.name for p in named if p.name in offered]
        if unknown := [p.name for p in named if p.name not in offered and p.default is p.empty]:
            raise TypeError(
                f"{self.title} takes `{unknown[0]}`, but it can ask only for "
                f"{', '.join(offered)}.{_HINTS.get(unknown[0], '')}"
            )

    def __call__(self, *first: Any, **values: Any) -> Any:
        return self._function(*first, **{name: values[name] for name in self.wanted})

    def with_state(
        self,
        first: Any,
        values: Mapping[str, Any],
        state_type: Any,
        seeded: contextlib.AbstractContextManager[None] | None = None,
    ) -> tuple[Any, Any]:
        """The result, and the next state. That is None if the function takes no `state`."""
        before, generator = self._attributes(), _global_generator()
        with seeded or contextlib.nullcontext():
            returned = self(first, **values)
        if changed := [name for name, now in self._attributes().items() if before.get(name) != now]:
            init = "init_client" if self.title.endswith(".encode") else "init"
            self._warn_once(
                f"changes self.{changed[0]}. All clients and all runs share that, and no trace or "
                "checkpoint has it. To keep a value between rounds, give the first one in a method "
                f"`{init}`, take `state`, and return the next one."
            )
        if _global_generator() != generator:
            self._warn_once(
                "draws from np.random, which the run's seed does not decide, so a replay or a "
                "resumed run gets other numbers. Take a parameter `rng`, and draw from that."
                if seeded is None
                else "draws from np.random. With a Keras model that happens only once, so all "
                "clients get the same numbers in all rounds. Take a parameter `seed`, and pass it "
                "to a function such as tf.random.stateless_normal."
            )
        if "state" not in self.wanted:
            if isinstance(returned, tuple):
                raise TypeError(
                    f"{self.title} returns a tuple, but takes no `state`. Return the update alone. "
                    "A client sends more in a dict, as in {'update': update, 'loss': loss}."
                )
            return returned, None
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise TypeError(
                f"{self.title} takes `state`, so it must return a pair: its result and the next "
                f"state. It returned a {type(returned).__name__}."
            )
        return returned[0], vectors.as_type(returned[1], state_type, f"The state of {self.title}")

    def _warn_once(self, deed: str) -> None:
        if not (self._has_warned or running.is_unnoticed()):
            self._has_warned = True
            source.warn(f"{self.title} {deed}", source.definition_of(self._function))

    def _attributes(self) -> dict[str, Hashable]:
        owner = getattr(self._function, "__self__", self._function)
        return {name: _mark(value) for name, value in getattr(owner, "__dict__", {}).items()}

    def message(self, result: Any, reserved: Collection[str]) -> tuple[Any, dict[str, Any]]:
        """What a client sends: the update, and other values by name."""
        if not isinstance(result, Mapping):
            return result, {}
        if "update" not in result:
            raise TypeError(
                f"{self.title} must return a vector, or a dict of 'update' and other values; got "
                f"the keys {list(result)}."
            )
        if taken := [name for name in result if name in reserved]:
            raise ValueError(f"{self.title} sends {taken[0]!r}, but that name is taken.")
        return result["update"], {name: v for name, v in result.items() if name != "update"}


def _global_generator() -> list[Hashable]:
    return list(map(_mark, np.random.get_state()))


def _mark(value: Any) -> Hashable:
    """It changes with the value, also when that is changed in place."""
    if isinstance(value, list | dict | set):
        return tuple(map(id, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return hash(value.tobytes())
    return repr(value) if np.isscalar(value) else id(value)


RESERVED = (
    *("state", "server_state", "examples", "weights", "layers", "round", "population", "rng"),
    *("size", "updates"),
)
"""What hooks may ask for, so a client cannot send a value under these names."""


@dataclasses.dataclass(frozen=True)
class Start:
    """What a first state may depend on. The types of the states come from the first client's."""

    layout: Layout
    weights: Any
    client: Hashable


class State:
    """The state that a part keeps on each client, or at the server. `init` gives the first."""

    def __init__(self, init: Callable[..., Any], start: Start, is_on_clients: bool) -> None:
        self._layout = start.layout
        self._init = Hook(init, ["weights", "layers", *["client"] * is_on_clients], has_first=False)
        self.title = self._init.title
        self.is_of_weights = not {"weights", "layers"}.isdisjoint(self._init.wanted)
        self.type = fl.types.type_from_tensors(self._made(start.weights, start.client))

    def first(self, weights: Any, client: Hashable = None) -> Any:
        subject = f"The result of {self.title} for {client!r}"
        return vectors.as_type(self._made(weights, client), self.type, subject)

    def _made(self, weights: Any, client: Hashable) -> Any:
        state = self._init(weights=weights.copy(), layers=self._layout.layers, client=client)
        if state is None:
            raise TypeError(f"{self.title} must return the first state, got None.")
        return self._layout.narrowed(state)

    @classmethod
    def of(cls, part: Any, method: str, start: Start, is_on_clients: bool) -> "State | None":
        init = getattr(part, method, None)
        return None if init is None else cls(init, start, is_on_clients)

    def check_is_used(self, *hooks: Hook | None) -> None:
        if not any(hook and "state" in hook.wanted for hook in hooks):
            raise TypeError(f"{self.title} gives a state, but no method of its part takes `state`.")


def update_of(argument: str, part: Any) -> Callable[..., Any]:
    """The function of a client update or a server update."""
    function = getattr(part, "update", part)
    if any(hasattr(part, method) for method in ("encode", "combine")) and not isinstance(part, str):
        raise TypeError(
            f"`{argument}` got the aggregator {part!r}, and would not call its `encode` or "
            "`combine`. Pass it as `aggregator`."
        )
    if isinstance(part, type | Mapping) or not callable(function):
        advice = " Add brackets, to make one." if isinstance(part, type) else ""
        raise TypeError(
            f"`{argument}` must be a function, or an object with a method `update`; got "
            f"{part!r}.{advice}"
        )
    return function


def describe(part: Any) -> dict[str, Any] | None:
    """What a checkpoint compares: the name, and a dataclass's fields or a part's numbers."""
    if part is None:
        return None
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    described = {"name": getattr(part, "__name__", type(part).__name__)}
    if any(hasattr(part, method) for method in ("encode", "combine", "update")):
        described |= {k: v for k, v in getattr(part, "__dict__", {}).items() if np.isscalar(v)}
    return described | {field.name: _described(getattr(part, field.name)) for field in fields}


def _described(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return describe(value) if dataclasses.is_dataclass(value) or callable(value) else value
