"""Clipping and noise, and how an aggregator declares the privacy that they give."""

import dataclasses
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import fedlab as fl
from fedlab.frontend import builder, symbols
from fedlab.graphs import tf
from fedlab.language import ir, source
from fedlab.language.support import arguments
from fedlab.learning.aggregators.means import NO_EXAMPLES, counts
from fedlab.learning.parts.steps import member_type
from fedlab.learning.seeds import SEED

# The graph of each `add_noise` step, and the aggregator that made it.
_NOISE_STEPS: "weakref.WeakKeyDictionary[ir.TensorFlowGraph, PrivateMean]" = (
    weakref.WeakKeyDictionary()
)
_OWN_SUMS = 2  # A `PrivateMean` adds up the updates, and counts the clients.


@dataclasses.dataclass(frozen=True)
class PrivateMean:
    """Clips each update, and adds Gaussian noise to their sum, for differential privacy.

    Each client that has examples counts once, and sends no metrics and no count of its examples.
    After a run, `training.epsilon(delta)` gives the guarantee. That also holds for a function of
    yours that calls a `PrivateMean`.

    Args:
        clip_norm: A longer update is shortened to this length.
        noise_multiplier: The noise has a standard deviation of `noise_multiplier * clip_norm`.
    """

    clip_norm: float
    noise_multiplier: float

    def __post_init__(self) -> None:
        arguments.check_positive("clip_norm", self.clip_norm)
        arguments.check_positive("noise_multiplier", self.noise_multiplier, or_zero=True)

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        update_type, clip_norm = member_type(updates), float(self.clip_norm)
        deviation = float(self.noise_multiplier) * clip_norm

        @fl.tf_computation
        def has_examples(count: Any) -> Any:
            return tf.cast(count > 0, tf.int32)

        @fl.tf_computation(update_type, tf.int32)
        def clip(update: list[Any], votes: Any) -> list[Any]:
            clipped, norm = tf.clip_by_global_norm(update, clip_norm)
            # A NaN would show through any noise.
            is_counted = tf.math.is_finite(norm) & (votes > 0)
            return [tf.where(is_counted, part, tf.zeros_like(part)) for part in clipped]

        @fl.tf_computation(update_type, tf.int32, SEED)
        def add_noise(total: list[Any], clients: Any, seed: Any) -> list[Any]:
            tf.Assert(clients > 0, [NO_EXAMPLES])
            means = []
            for part, key in zip(total, tf.unstack(tf.random.split(seed, len(total))), strict=True):
                noise = tf.random.stateless_normal(part.shape, key, 0, deviation, part.dtype)
                means.append((part + noise) / tf.cast(clients, part.dtype))
            return means

        _NOISE_STEPS[add_noise.to_building_block().graph] = self
        votes = fl.federated_map(has_examples, counts(examples))
        total = fl.federated_sum(fl.federated_map(clip, (updates, votes)))
        return fl.federated_map(add_noise, (total, fl.federated_sum(votes), server_seed))


@dataclasses.dataclass(frozen=True)
class Declared:
    """The privacy of an aggregator. `flaw` says why no epsilon holds for it, if none does."""

    like: PrivateMean
    flaw: str | None = None


def aggregate(aggregator: Any, *values: fl.Value) -> tuple[fl.Value, Declared | None]:
    """Calls an aggregator, in the body of a round, and returns its result and its privacy."""
    steps = builder.require("An aggregator").locals
    start = len(steps)
    result = aggregator(*values)
    if isinstance(like := getattr(aggregator, "privacy", None), PrivateMean):
        return result, Declared(like)
    if like is not None:
        source.warn(f"An aggregator's `privacy` must be a PrivateMean. {like!r} is ignored.")
    declared = _of_steps([step for _, step in steps[start:]], symbols.to_node(values[-1]))
    if declared and declared.flaw:
        source.warn(f"This aggregator has no epsilon, because {declared.flaw}.")
    return result, declared


def with_sums(declared: Declared | None, names: Sequence[str]) -> Declared | None:
    """The privacy that is left when the server also gets exact sums of these values."""
    if not (declared and names) or declared.flaw:
        return declared
    flaw = f"the clients also send {names[0]!r}, outside the PrivateMean"
    source.warn(f"This algorithm has no epsilon, because {flaw}.")
    return Declared(declared.like, flaw)


def _of_steps(steps: Sequence[ir.Node], server_seed: ir.Node) -> Declared | None:
    """A function is as private as the `PrivateMean` in it, if nothing else reaches the server."""
    nodes = [node for step in steps for node in _every_use(step)]
    graphs = [node.graph for node in nodes if isinstance(node, ir.CompiledComputation)]
    means = [_NOISE_STEPS[graph] for graph in graphs if graph in _NOISE_STEPS]
    if not means:
        return None
    operators = [node.operator for node in nodes if isinstance(node, ir.Intrinsic)]
    if len(means) > 1:
        return Declared(means[0], "it calls a PrivateMean more than once")
    if sum(op.kind == "aggregate" or "select" in op.uri for op in operators) > _OWN_SUMS:
        return Declared(means[0], "it also sends values to the server outside its PrivateMean")
    if not any(node is server_seed for node in nodes):
        return Declared(means[0], "its noise does not come from `server_seed`")
    return Declared(means[0])


def _every_use(node: ir.Node) -> Iterator[ir.Node]:
    """Unlike `ir.walk`, it counts a computation that is called twice two times."""
    yield node
    for child in node.children():
        yield from _every_use(child)
