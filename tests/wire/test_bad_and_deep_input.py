import contextlib
import random

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

import fedlab as fl
from fedlab import framework
from fedlab.proto import computation_pb2 as pb
from fedlab.proto import executor_pb2
from tests.support.programs import FLOATS, mean_root, one_round, root


def nested(leaf, depth):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def sent(message):
    return type(message).FromString(message.SerializeToString())


def test_types_and_values_past_the_limit_are_refused():
    endless = []
    endless.append(endless)
    message = pb.Type()
    inner = message
    for _ in range(2000):
        inner = inner.struct.element.add().value
    identity = fl.tf_computation(lambda x: x)
    for attempt in (
        lambda: fl.to_type(nested(np.int32, 25)),
        lambda: fl.to_type(nested(np.int32, 100_000)),
        lambda: fl.to_type(endless),
        lambda: fl.type_at_clients(fl.to_type(nested(np.int32, 24))),
        lambda: framework.deserialize_type(message),
        lambda: identity(endless),
        lambda: fl.tf_computation(lambda: endless),
        lambda: fl.federated_computation(lambda: endless),
    ):
        with pytest.raises(ValueError, match="nested more than 24 deep"):
            attempt()


def test_a_deep_type_within_the_limit_reaches_workers(localhost):
    @fl.federated_computation(fl.type_at_clients(nested(np.int32, 19)))
    def program(values):
        return fl.federated_sum(fl.federated_map(fl.tf_computation(lambda x: x), values))

    assert program([nested(1, 19), nested(2, 19)]) == nested(3, 19)
    deepest = fl.federated_computation(lambda x: x, nested(np.int32, 23))
    assert framework.deserialize_computation(sent(framework.serialize_computation(deepest)))


def tower(height):
    comp = root
    for _ in range(height):
        comp = fl.federated_computation(lambda x, below=comp: below(x), np.float32)
    return comp


@pytest.fixture(scope="module")
def deepest():
    return fl.federated_computation(lambda v: fl.federated_map(tower(48), v), FLOATS), tower(49)


def test_a_program_nested_to_the_limit_runs_everywhere(context_name, shared_contexts, deepest):
    program, unplaced = deepest
    with framework.get_context_stack().install(shared_contexts(context_name)), fl.trace() as trace:
        assert program([4.0, 9.0]) == [2.0, 3.0]
        assert unplaced(4.0) == 2.0
    assert "<svg" in trace.calls(None).svg


def test_a_program_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="nested more than 150"):
        tower(50)


def test_a_message_past_the_limit_is_refused():
    message = inner = pb.Computation()
    for _ in range(2000):
        inner = inner.selection.source
        inner.SetInParent()
    with pytest.raises(ValueError, match="nested more than 150"):
        framework.deserialize_computation(message)


def test_a_function_that_is_used_often_is_written_once():
    comp = root
    for _ in range(30):  # A billion calls of `root`.
        comp = fl.federated_computation(lambda x, below=comp: below(below(x)), np.float32)
    message = framework.serialize_computation(framework.transform_to_native_form(comp))
    assert message.ByteSize() < 100_000
    assert framework.deserialize_computation(sent(message)).type_signature == root.type_signature


def first_call(message):
    return getattr(message, "lambda").result.block.local[1].value.call


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (
            lambda m: setattr(first_call(m).function.intrinsic, "uri", "federated_magic"),
            "no operator 'federated_magic'",
        ),
        (
            lambda m: setattr(first_call(m).function.intrinsic, "uri", "federated_broadcast"),
            "cannot have the type",
        ),
        (
            lambda m: setattr(first_call(m).argument.reference, "name", "nobody"),
            "the name 'nobody' is not defined",
        ),
        (lambda m: setattr(first_call(m).argument, "part_index", 9), "no part 9"),
        (lambda m: first_call(m).ClearField("argument"), "cannot be called with no argument"),
        (
            lambda m: m.type.function.parameter.federated.member.tensor.dims.append(2),
            "but is used as",
        ),
        (lambda m: first_call(m).function.placement.SetInParent(), "of the kind placement"),
        (lambda m: m.ClearField("type"), "Unsupported kind of type"),
    ],
)
def test_a_malformed_program_is_refused(spoil, error):
    message = framework.serialize_computation(mean_root)
    spoil(message)
    with pytest.raises(ValueError, match=error):
        framework.deserialize_computation(message)


def test_a_spoilt_graph_is_refused_when_it_is_called():
    message = framework.serialize_computation(root)
    message.tensorflow.graph_def.value = b"\xff" * 9
    with pytest.raises(ValueError, match="cannot be loaded"):
        framework.deserialize_computation(message)(1.0)


def test_a_graph_that_belies_its_type_is_refused():
    message = framework.serialize_computation(root)
    message.type.function.result.CopyFrom(framework.serialize_type(str))
    with pytest.raises(ValueError, match="its graph has a float32 of shape"):
        framework.deserialize_computation(message)(1.0)
    message.type.function.result.CopyFrom(framework.serialize_type(FLOATS))
    with pytest.raises(ValueError, match="graph cannot have the type"):
        framework.deserialize_computation(message)


def test_a_tensor_that_claims_a_huge_shape_is_refused():
    message, _ = framework.serialize_value(np.float32(1))
    tensor = type(tf.make_tensor_proto(0)).FromString(message.tensor.value)
    tensor.tensor_shape.dim.add(size=10**12)
    message.tensor.value = tensor.SerializeToString()
    with pytest.raises(ValueError, match="2 GiB"):
        framework.deserialize_value(message)


def test_the_wrong_kind_of_thing_is_named():
    with pytest.raises(TypeError, match=r"Expected a computation_pb2\.Computation, but got b'"):
        framework.deserialize_computation(b"bytes")


def test_flipped_bytes_give_a_value_or_a_clear_error():
    rng, refused = random.Random(0), 0
    value, _ = framework.serialize_value(
        [{"a": [1, 2], "b": "x"}], fl.type_at_clients({"a": (int, [2]), "b": str})
    )
    for kind, message, read in (
        (
            pb.Computation,
            framework.serialize_computation(one_round),
            framework.deserialize_computation,
        ),
        (executor_pb2.Value, value, framework.deserialize_value),
    ):
        for _ in range(500):
            data = bytearray(message.SerializeToString())
            data[rng.randrange(len(data))] = rng.randrange(256)
            try:
                with contextlib.suppress(DecodeError):
                    read(kind.FromString(bytes(data)))
            except ValueError:
                refused += 1
    assert refused > 30
