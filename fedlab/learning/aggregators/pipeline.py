"""The steps of an aggregator: each stage encodes, the server collects, and the stages finish."""

import collections
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import fedlab as fl
from fedlab.language import source, structure, types
from fedlab.learning.aggregators import collecting, privacy
from fedlab.learning.parts import steps
from fedlab.learning.parts.hooks import RESERVED, Hook, Start, State
from fedlab.learning.parts.steps import AT_SERVER, RoundValues, ServerStep
from fedlab.learning.seeds import SEED


class Passed(NamedTuple):
    """The update between two stages. The size of a code may vary, so its `type` leaves it open."""

    type: Any
    in_trial: Any
    """The type that it had when the earlier stages were tried on zeros."""


class Stage:
    """One aggregator of a chain."""

    def __init__(
        self, part: Any, name: str, start: Start, taken: Passed, sent: Sequence[str]
    ) -> None:
        self.name, self._layout = name, start.layout
        self.on_clients = State.of(part, "init_client", start, is_on_clients=True)
        self.at_server = State.of(part, "init", start, is_on_clients=False)
        methods = [method for method in ("encode", "combine", "update") if hasattr(part, method)]
        names = {method: name if len(methods) == 1 else f"{name}_{method}" for method in methods}
        self.encode: Hook | None = None
        self.gives, self.fields = taken, []
        if "encode" in methods:
            offered = ["examples", "layers", "round", "rng"]
            offered += ["state"] * bool(self.on_clients) + ["server_state"] * bool(self.at_server)
            self.encode = Hook(part.encode, offered)
            decode = getattr(part, "decode", None)
            self._step, tried = self._encoder(names["encode"], taken, decode)
            result: Any = self._step.type_signature.result
            self.gives = Passed(result["update"], tried["update"])
            self.fields = [key for key in structure.name_list(result) if key not in RESERVED][1:]

        def server_step(method: str, *more: str) -> ServerStep | None:
            if method not in methods:
                return None
            offered = [*AT_SERVER, *["state"] * bool(self.at_server), *self.fields, *more]
            hook = Hook(getattr(part, method), offered)
            return ServerStep(names[method], hook, name, self.at_server)

        self.decode = Hook(part.decode, ["size", *self.fields]) if hasattr(part, "decode") else None
        self.combine, self.update = server_step("combine", "examples", *sent), server_step("update")
        self._check(type(part).__name__)

    @property
    def hooks(self) -> list[Hook]:
        at_server = [step.hook for step in (self.combine, self.update) if step]
        return [hook for hook in (self.encode, self.decode, *at_server) if hook]

    def _check(self, title: str) -> None:
        if self.decode and not self.encode:
            raise TypeError(f"{title} has a `decode`, but no `encode`.")
        if self.on_clients:
            self.on_clients.check_is_used(self.encode)
        if self.at_server:
            self.at_server.check_is_used(*(s.hook for s in (self.combine, self.update) if s))
        wanted = {name for hook in self.hooks for name in hook.wanted}
        if unused := [field for field in self.fields if field not in wanted]:
            raise TypeError(
                f"{title}.encode sends {unused[0]!r}, but its decode, combine and update have no "
                "parameter of that name."
            )

    def _encoder(self, name: str, taken: Passed, decode: Any) -> tuple[fl.Computation, Any]:
        """The step, and the type of its result in a trial."""
        assert self.encode
        hook, layout, is_whole = self.encode, self._layout, taken.type is self._layout.update_type
        state_type = self.on_clients and self.on_clients.type
        if not is_whole and (dtype := taken.type.dtype).kind != "f":
            raise TypeError(f"{hook.title} would get codes of {dtype}. Move it to the left.")
        needs_whole = "layers" in hook.wanted or (self.on_clients and self.on_clients.is_of_weights)
        offered = {"examples": np.int64, "round": np.int32, "rng": SEED, "state": state_type}
        offered["server_state"] = self.at_server and self.at_server.type

        def encode(given: dict[str, Any]) -> dict[str, Any]:
            vector = layout.flatten(given["update"]) if is_whole else given["update"]
            size = np.int32(len(vector))
            if needs_whole and size != layout.size:
                raise ValueError(
                    f"{hook.title} needs all {layout.size:,} numbers of an update, but an earlier "
                    "aggregator of the chain makes it shorter or longer. Move it to the left."
                )
            values = steps.arguments(hook, name, layout, given)
            result, state = hook.with_state(vector, values, state_type)
            update, others = hook.message(result, RESERVED)
            if np.ndim(update) != 1:
                raise ValueError(
                    f"The update of {hook.title} must be a flat vector, got {update!r}."
                )
            sent = layout.narrowed({"update": np.asarray(update), **others, "size": size})
            return sent if state is None else sent | {"state": state}

        wanted = {key: offered[key] for key in hook.wanted if key != "layers"}
        ones = {key: np.int64(1) for key in ("round", "examples") if key in wanted}  # Divisors.
        zeros = fl.to_type({"update": taken.in_trial} | wanted)
        trial = steps.python_step(name, lambda given: encode(given | ones), zeros)
        tried: Any = trial.type_signature.result
        # The size of a code may depend on the update, as with a threshold.
        varies = {"update", *inspect.signature(decode).parameters} if decode else set()
        varies |= set() if types.has_fixed_shape(taken.type) else {"update"}
        fields = structure.to_elements(tried)
        returns = {key: _of_any_size(kind) if key in varies else kind for key, kind in fields}
        parameter = fl.to_type({"update": taken.type} | wanted)
        return steps.python_step(name, encode, parameter, returns), tried

    def run_encode(self, now: RoundValues, update: fl.Value) -> fl.Value:
        assert self.encode
        placed = {"examples": now.sent["examples"], "rng": now.client_seeds}
        placed |= {"state": now.client_states[self.name]} if self.on_clients else {}
        from_server: dict[str, Any] = {"round": now.at_server.get("round")}
        from_server["server_state"] = now.server_states.get(self.name)
        wanted = {
            key: placed[key] if key in placed else fl.federated_broadcast(from_server[key])
            for key in self.encode.wanted
            if key != "layers"
        }
        encoded = fl.federated_map(self._step, fl.federated_zip({"update": update} | wanted))
        if self.on_clients:
            now.client_states[self.name] = encoded["state"]
        return encoded


def _of_any_size(kind: Any) -> Any:
    return types.map_components(lambda t: fl.TensorType(t.dtype, [None] * len(t.shape)), kind)


class Pipeline:
    """`last` is a function of four arguments that comes after the `parts`, or None.

    `sent` names what the client's update gives beside the update.
    """

    def __init__(self, parts: Sequence[Any], last: Any, start: Start, sent: Sequence[str]) -> None:
        self._last, self.stages = last, []
        whole, counts = start.layout.update_type, collections.Counter[str]()
        taken = Passed(whole, whole)
        for part in parts:
            name = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", type(part).__name__).lower().strip("_")
            counts[name] += 1
            name += f"_{counts[name]}" if counts[name] > 1 else ""
            self.stages.append(Stage(part, name, start, taken, sent))
            taken = self.stages[-1].gives
        self.wanted = {name for s in self.stages for hook in s.hooks for name in hook.wanted}
        if last is not None and any(stage.decode for stage in self.stages):
            source.warn(
                f"{last!r} works on whole updates, so the clients decode theirs before they send "
                "them, and no bytes are saved. WeightedMean, Median and an Aggregator decode at "
                "the server."
            )

    def __call__(
        self, now: RoundValues, updates: fl.Value
    ) -> tuple[fl.Value, privacy.Declared | None]:
        encoded: dict[str, fl.Value] = {}
        for stage in self.stages:
            if stage.encode:
                encoded[stage.name] = stage.run_encode(now, updates)
                updates = encoded[stage.name]["update"]
        update, declared = self._collect(now, updates, encoded)
        for stage in reversed(self.stages):
            if stage.update:
                wanted = [name for name in stage.fields if name in stage.update.hook.wanted]
                sums = {name: fl.federated_sum(encoded[stage.name][name]) for name in wanted}
                update = stage.update(now, update, sums)
                declared = privacy.with_sums(declared, wanted)
        return update, declared

    def _collect(
        self, now: RoundValues, updates: fl.Value, encoded: Mapping[str, fl.Value]
    ) -> tuple[fl.Value, privacy.Declared | None]:
        examples = now.sent["examples"]
        decoders = [(stage.name, stage.decode) for stage in reversed(self.stages) if stage.decode]
        read = collecting.Reader(now.layout, decoders, is_flat=bool(encoded))
        message = {"update": updates} | {
            f"{name}.{field}": encoded[name][field]
            for name, hook in decoders
            for field in hook.wanted
        }
        if self._last is not None:
            whole = collecting.at_clients(read, message) if encoded else updates
            seeds = now.client_seeds, now.at_server["server_seed"]
            return privacy.aggregate(self._last, whole, examples, *seeds)
        last = self.stages[-1]
        if not last.combine:
            return collecting.mean(read, message, examples), None
        beside = {
            name: encoded[last.name][name] if name in last.fields else now.sent[name]
            for name in last.combine.hook.wanted
            if name in last.fields or name in now.sent
        }
        stacks = collecting.stacks(read, message, examples, beside)
        others = {name: stacks[name] for name in beside}
        return last.combine(now, stacks["updates"], others, is_matrix=True), None
