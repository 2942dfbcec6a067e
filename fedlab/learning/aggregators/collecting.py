"""Brings encoded updates to the server. Decoding is part of the aggregation, so only codes move."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs.data import arrays
from fedlab.graphs.data.batches import Batches
from fedlab.language import structure, types
from fedlab.learning.aggregators.means import NO_EXAMPLES
from fedlab.learning.parts.hooks import Hook
from fedlab.learning.parts.steps import member_type, python_step
from fedlab.learning.parts.vectors import Layout


@dataclasses.dataclass(frozen=True)
class Reader:
    """Makes the vector of one client's message. The `decoders` are in the order of their use."""

    layout: Layout
    decoders: Sequence[tuple[str, Hook]]
    is_flat: bool

    def __call__(self, message: Mapping[str, Any]) -> Any:
        if not self.is_flat:
            return self.layout.flatten(message["update"])
        vector = message["update"]
        for name, decode in self.decoders:
            vector = decode(vector, **{key: message[f"{name}.{key}"] for key in decode.wanted})
        if np.shape(vector) != (self.layout.size,):
            raise ValueError(
                f"An update must arrive as a vector of {self.layout.size:,} numbers, got the shape "
                f"{np.shape(vector)}. An `encode` that changes the length needs a `decode`."
            )
        return np.asarray(vector, self.layout.dtype)


def at_clients(read: Reader, message: Mapping[str, fl.Value]) -> fl.Value:
    """Whole updates, for an aggregator in the federated language."""
    sent, layout = fl.federated_zip(message), read.layout

    def decode(one: dict[str, Any]) -> Any:
        return layout.split(read(one), "An update")

    return fl.federated_map(
        python_step("decode", decode, member_type(sent), layout.update_type), sent
    )


def mean(read: Reader, message: Mapping[str, fl.Value], examples: fl.Value) -> fl.Value:
    sent, layout = fl.federated_zip({**message, "examples": examples}), read.layout
    zero = np.zeros(layout.size), np.float64(0)
    total_type = fl.types.type_from_tensors(zero)

    @fl.python_computation(total_type, member_type(sent), returns=total_type)
    def decode_and_add(total: Any, one: dict[str, Any]) -> Any:
        weight = np.float64(one["examples"])
        return (total[0] + weight * read(one), total[1] + weight) if weight else total

    @fl.python_computation(total_type, total_type, returns=total_type)
    def add(left: Any, right: Any) -> Any:
        return left[0] + right[0], left[1] + right[1]

    @fl.python_computation(total_type, returns=layout.update_type)
    def divide(total: Any) -> Any:
        if not total[1]:
            raise ValueError(NO_EXAMPLES)
        return layout.split(total[0] / total[1], "The mean")

    return fl.federated_aggregate(sent, zero, decode_and_add, add, divide)


def stacks(
    read: Reader,
    message: Mapping[str, fl.Value],
    examples: fl.Value,
    beside: Mapping[str, fl.Value],
) -> fl.Value:
    """`"updates"` and each of `beside`, with a row for each client that has examples."""
    sent = fl.federated_zip({**message, "examples": examples, **beside})
    rows: dict[str, Any] = {"updates": fl.TensorType(read.layout.dtype, [read.layout.size])}
    rows |= {name: member_type(value) for name, value in beside.items()}
    for name, row in rows.items():
        if not isinstance(row, fl.TensorType) or not types.has_fixed_shape(row):
            raise TypeError(f"For `combine`, {name!r} must be one array of one shape, got {row}.")
    # The total is a sequence, as adding a row to a matrix would copy all the earlier ones.
    row_type = fl.to_type(rows)
    total_type = fl.SequenceType(row_type)
    matrices = {name: fl.TensorType(row.dtype, [None, *row.shape]) for name, row in rows.items()}

    @fl.python_computation(total_type, member_type(sent), returns=total_type)
    def collect(total: Batches, one: dict[str, Any]) -> Any:
        if not one["examples"]:
            return total
        own = one | {"updates": read(one)}
        row = structure.Struct((name, np.asarray(own[name])) for name in rows)
        return arrays.Joined(total.sequence, arrays.Listed([row], row_type))

    @fl.python_computation(total_type, total_type, returns=total_type)
    def join(left: Batches, right: Batches) -> Any:
        return arrays.Joined(left.sequence, right.sequence)

    @fl.python_computation(total_type, returns=matrices)
    def stack(total: Batches) -> Any:
        if not total:
            raise ValueError(NO_EXAMPLES)
        return total.stacked()

    @fl.python_computation(returns=total_type)
    def no_updates_yet() -> list[Any]:
        return []

    return fl.federated_aggregate(sent, no_updates_yet(), collect, join, stack)
