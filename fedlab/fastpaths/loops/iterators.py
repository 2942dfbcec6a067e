"""Writes the nodes that start an iterator quickly, without changing what it yields."""

from collections.abc import Sequence
from typing import Any

# Private, but `tf.data.Options` has no public way to serialise itself.
from fedlab.graphs import on_demand
from fedlab.graphs.protos import function_defs
from fedlab.graphs.protos.function_defs import BOOL, RESOURCE, STRING, VARIANT, Value, Writer

_options_pb2 = on_demand("tensorflow.core.framework.dataset_options_pb2")

_HOST = "/device:CPU:0"

# Autotuning takes milliseconds to start and to stop. Options that are not set here are the user's.
_UNTUNED = {"autotune_options": {"enabled": False}}
# So do tf.data's rewrites, but they can matter: `shuffle().repeat(n)` uses up fewer seeds once it
# is fused. They are skipped only for a pipeline that is known to be plain.
_PLAIN = _UNTUNED | {"optimization_options": {"apply_default_optimizations": False}}

# An argument's pipeline is opaque, except that its description names its last op.
_PLAIN_SOURCE = r".* value: (TensorSlice|Tensor|Range)DatasetOp(\(.*\))?::Dataset>"
# Ops on one dataset, their first input, that leave a plain pipeline plain.
PLAIN_STEPS = frozenset(
    {"Identity", "BatchDatasetV2", "PaddedBatchDatasetV2", "ShuffleDatasetV3"}
    | {"SkipDataset", "TakeDataset", "UnbatchDataset"}
)


def start(writer: Writer, dataset: Value, origin: Value, element: Sequence[int]) -> Value:
    """A new iterator, freed with its last use. Only `PLAIN_STEPS` lie between the two datasets."""

    def with_options(options: dict[str, Any]) -> Value:
        text = {"s": _options_pb2.Options(**options).SerializeToString(deterministic=True)}
        node = writer.node(
            "OptionsDataset", [dataset], _HOST, serialized_options=text, **_spec(element)
        )
        return Value(f"{node}:handle:0", VARIANT)

    choice = [_is_plain(writer, origin), with_options(_PLAIN), with_options(_UNTUNED)]
    chosen = writer.node("SelectV2", choice, _HOST, T={"type": VARIANT})
    node = writer.effect("AnonymousIteratorV3", [], _HOST, **_spec(element))
    iterator = Value(f"{node}:handle:0", RESOURCE)
    writer.effect("MakeIterator", [Value(f"{chosen}:output:0", VARIANT), iterator], _HOST)
    return iterator


def _is_plain(writer: Writer, dataset: Value) -> Value:
    described = writer.node("AsString", [dataset], _HOST, T={"type": VARIANT})
    description, pattern = Value(f"{described}:output:0", STRING), {"s": _PLAIN_SOURCE.encode()}
    node = writer.node("StaticRegexFullMatch", [description], _HOST, pattern=pattern)
    return Value(f"{node}:output:0", BOOL)


def next_element(writer: Writer, iterator: Value, element: Sequence[int]) -> Value:
    """An optional, which is empty at the end."""
    node = writer.effect("IteratorGetNextAsOptional", [iterator], _HOST, **_spec(element))
    return Value(f"{node}:optional:0", VARIANT)


def no_element(writer: Writer) -> Value:
    return Value(f"{writer.node('OptionalNone', [], _HOST)}:optional:0", VARIANT)


def has_element(writer: Writer, optional: Value) -> Value:
    return Value(f"{writer.node('OptionalHasValue', [optional], _HOST)}:has_value:0", BOOL)


def tensors_of(writer: Writer, optional: Value, element: Sequence[int]) -> list[Value]:
    node = writer.node("OptionalGetValue", [optional], _HOST, **_spec(element))
    return function_defs.outputs(node, element, "components")


def _spec(element: Sequence[int]) -> dict[str, Any]:
    return {
        "output_types": function_defs.type_list(element),
        "output_shapes": function_defs.unknown_shapes(len(element)),
    }
