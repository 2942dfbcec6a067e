"""The mean, the median and the secure mean."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fedlab as fl
from fedlab.graphs import tf
from fedlab.language.support import arguments
from fedlab.learning.parts.steps import member_type

NO_EXAMPLES = "None of these clients has an example."
_TIERS, _TIER_ROWS = 4, 8
_SECURE_LEVELS = 2**24
_SECURE_BITS = 48  # Leaves room in an int64 for the sum of 2**15 clients at the very limit.


def counts(examples: fl.Value | None) -> fl.Value:
    """An aggregator that does not weight by examples may be called without them."""
    return fl.federated_value(np.int64(1), fl.CLIENTS) if examples is None else examples


@dataclasses.dataclass(frozen=True)
class WeightedMean:
    """The mean of the updates, weighted by each client's number of examples. It is the default."""

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        return fl.federated_mean(updates, examples)


@dataclasses.dataclass(frozen=True)
class Median:
    """The median of each number of the update, which a few bad clients cannot move far.

    Each client that has examples counts once. A NaN counts as the largest number.
    """

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        update_type = member_type(updates)
        row_type: list[Any] = [*update_type, fl.TensorType(np.int32)]  # The last is the vote.
        stacks_type = [fl.TensorType(part.dtype, [None, *part.shape]) for part in row_type]
        total_type = fl.to_type([stacks_type] * _TIERS)
        sent = fl.federated_zip({"update": updates, "examples": counts(examples)})

        @fl.tf_computation(total_type, member_type(sent))
        def collect(tiers: list[Any], client: dict[str, Any]) -> list[Any]:
            vote = tf.cast(client["examples"] > 0, tf.int32)
            row = [part[None] for part in (*client["update"], vote)]
            return _carried([_joined(tiers[0], row), *tiers[1:]], _TIER_ROWS)

        @fl.tf_computation(total_type, total_type)
        def join(left: list[Any], right: list[Any]) -> list[Any]:
            return [_joined(*pair) for pair in zip(left, right, strict=True)]

        @fl.tf_computation(total_type)
        def median(tiers: list[Any]) -> list[Any]:
            *stacks, votes = _joined(*tiers)
            tf.Assert(tf.reduce_sum(votes) > 0, [NO_EXAMPLES])
            return [_middle(stack, votes) for stack in stacks]

        nobody = [np.zeros([0, *part.shape], part.dtype) for part in row_type]
        return fl.federated_aggregate(sent, [nobody] * _TIERS, collect, join, median)

    def combine(self, updates: NDArray[np.floating]) -> NDArray[np.floating]:
        """Returns the median of a matrix of `updates` in NumPy. A row is one client's update."""
        return np.median(np.where(np.isnan(updates), np.inf, updates), axis=0)


def _joined(*tiers: Any) -> list[Any]:
    return [tf.concat(stacks, 0) for stacks in zip(*tiers, strict=True)]


def _carried(tiers: list[Any], limit: int) -> list[Any]:
    """Empties a full tier into the next. With one stack, each client would copy all before it."""
    first, *higher = tiers
    if not higher:
        return tiers
    held = tf.shape(first[0])[0]
    count = held * tf.cast(held >= limit, tf.int32)
    moved = [stack[:count] for stack in first]

    def unchanged() -> list[Any]:
        """Padding by nothing copies nothing. XLA needs both branches to have the same shapes."""
        rows = [[0, tf.shape(moved[0])[0]]]
        return [tf.pad(one, rows + [[0, 0]] * (len(one.shape) - 1)) for one in higher[0]]

    second = tf.cond(count > 0, lambda: _joined(higher[0], moved), unchanged)
    return [[one[count:] for one in first], *_carried([second, *higher[1:]], limit * _TIER_ROWS)]


def _middle(stack: Any, votes: Any) -> Any:
    """A NaN has no place in an order, so it goes last, as does a row with no vote.

    Leaving that row out would make a size depend on a value, which IREE cannot compile.
    """
    has_no_vote = tf.reshape(votes < 1, [-1] + [1] * (len(stack.shape) - 1))
    is_last = tf.math.is_nan(stack) | has_no_vote
    ordered = tf.sort(tf.where(is_last, tf.cast(np.inf, stack.dtype), stack), axis=0)
    count = tf.reduce_sum(votes)
    return (tf.gather(ordered, (count - 1) // 2) + tf.gather(ordered, count // 2)) / 2


@dataclasses.dataclass(frozen=True)
class SimulatedSecureMean:
    """The weighted mean, computed by a secure sum of integers. SIMULATED: nothing is encrypted.

    Args:
        bound: Each number of an update must be between `-bound` and `bound`. It is rounded to a
            multiple of `bound / 2**23`.
    """

    bound: float = 8.0

    def __post_init__(self) -> None:
        arguments.check_positive("bound", self.bound)

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        update_type, bound = member_type(updates), float(self.bound)
        step = 2 * bound / _SECURE_LEVELS
        advice = f"The update is not within bound={bound:g} of 0. Raise the bound. It reaches"

        @fl.tf_computation(update_type, tf.int64)
        def to_integers(update: list[Any], examples: Any) -> dict[str, Any]:
            reach = tf.reduce_max([tf.cast(tf.reduce_max(abs(u)), tf.float64) for u in update])
            tf.Assert(reach <= bound, [advice, reach])
            levels = [tf.round((tf.cast(u, tf.float64) + bound) / step) for u in update]
            weighted = [tf.cast(level, tf.int64) * examples for level in levels]
            return {"update": weighted, "examples": examples}

        @fl.federated_computation(fl.type_at_clients(to_integers.type_signature.result))
        def simulated_secure_sum(integers: Any) -> Any:
            return fl.federated_secure_sum_bitwidth(integers, _SECURE_BITS)

        @fl.tf_computation(to_integers.type_signature.result)
        def from_integers(total: dict[str, Any]) -> list[Any]:
            tf.Assert(total["examples"] > 0, [NO_EXAMPLES])
            means = [part / total["examples"] * step - bound for part in total["update"]]
            return [tf.cast(mean, update_type[at].dtype) for at, mean in enumerate(means)]

        # Only the test context runs secure operators, and it does so by this same replacement.
        add_up = fl.backends.test.replace_secure_intrinsics_with_bodies(simulated_secure_sum)
        integers = fl.federated_map(to_integers, (updates, examples))
        return fl.federated_map(from_integers, add_up(integers))
