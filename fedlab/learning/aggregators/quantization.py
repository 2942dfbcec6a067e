"""Sends each number of an update in a few bits."""

import dataclasses
import math
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs import not_converted, tf
from fedlab.learning.aggregators.means import NO_EXAMPLES
from fedlab.learning.parts.steps import member_type
from fedlab.learning.seeds import SEED


@dataclasses.dataclass(frozen=True)
class QuantizedMean:
    """The weighted mean of updates that are sent in a few bits for each number.

    The levels are evenly spaced over each tensor's range. A number is rounded up or down at random,
    so that it is right on average.

    Args:
        bits: 1, 2, 4, 8 or 16.
    """

    bits: int = 8

    def __post_init__(self) -> None:
        if self.bits not in (1, 2, 4, 8, 16):
            raise ValueError(f"`bits` must be 1, 2, 4, 8 or 16, got {self.bits!r}.")

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        update_type, bits = member_type(updates), int(self.bits)
        zero = [np.zeros(part.shape) for part in update_type], np.float64(0)
        total_type = fl.types.type_from_tensors(zero)

        @fl.tf_computation(update_type, tf.int64, SEED)
        def quantize(update: list[Any], examples: Any, seed: Any) -> dict[str, Any]:
            coded = [_encode(u, bits, tf.random.fold_in(seed, at)) for at, u in enumerate(update)]
            return {"update": coded, "examples": examples}

        # Decoding is part of the aggregation, so that what crosses the network is the codes.
        @fl.tf_computation(total_type, quantize.type_signature.result)
        def decode_and_add(total: Any, sent: dict[str, Any]) -> Any:
            weight = tf.cast(sent["examples"], tf.float64)
            pairs = zip(total[0], sent["update"], strict=True)
            return [s + weight * _decode(c, bits, s.shape) for s, c in pairs], total[1] + weight

        @fl.tf_computation(total_type, total_type)
        def add(left: Any, right: Any) -> Any:
            return tf.nest.map_structure(tf.add, left, right)

        @fl.tf_computation(total_type)
        def divide(sums: list[Any], weight: Any) -> list[Any]:
            tf.Assert(weight > 0, [NO_EXAMPLES])
            return [tf.cast(s / weight, update_type[at].dtype) for at, s in enumerate(sums)]

        sent = fl.federated_map(quantize, (updates, examples, client_seeds))
        return fl.federated_aggregate(sent, zero, decode_and_add, add, divide)


@not_converted
def _encode(tensor: Any, bits: int, seed: Any) -> dict[str, Any]:
    numbers, top = tf.reshape(tf.cast(tensor, tf.float32), [-1]), 2**bits - 1
    low = tf.reduce_min(numbers)
    step = (tf.reduce_max(numbers) - low) / top
    exact = tf.math.divide_no_nan(numbers - low, step)
    rounded = tf.floor(exact + tf.random.stateless_uniform(exact.shape, seed))
    levels = tf.cast(tf.minimum(rounded, top), tf.int32)
    places = _places(bits)
    padding = -levels.shape[0] % len(places)
    rows = tf.reshape(tf.pad(levels, [[0, padding]]), [-1, len(places)])
    codes = tf.cast(tf.reduce_sum(rows * places, 1), tf.uint16 if bits == 16 else tf.uint8)
    return {"codes": codes, "low": low, "step": step}


@not_converted
def _decode(coded: dict[str, Any], bits: int, shape: Any) -> Any:
    rows = tf.cast(coded["codes"], tf.int32)[:, None] // _places(bits) % 2**bits
    levels = tf.reshape(tf.reshape(rows, [-1])[: math.prod(shape)], shape)
    return tf.cast(coded["low"] + coded["step"] * tf.cast(levels, tf.float32), tf.float64)


def _places(bits: int) -> list[int]:
    """What each of the levels that share a byte is multiplied by."""
    return [2**shift for shift in range(0, 8, bits)]
