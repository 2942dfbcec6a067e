import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.framework import deserialize_value, serialize_value
from fedlab.graphs.data.conversion import convert
from fedlab.proto import computation_pb2, executor_pb2
from fedlab.wire.programs import deserialize_node, serialize_node
from fedlab.wire.types import deserialize_type, serialize_type
from tests.support import strategies
from tests.support.programs import one_round


def sent(message):
    return type(message).FromString(message.SerializeToString())


@given(strategies.data_types, strategies.member_types)
def test_types(first, second):
    for type_spec in (
        first,
        fl.FunctionType(first, fl.SequenceType(second)),
        fl.FunctionType(None, first),
    ):
        assert deserialize_type(sent(serialize_type(type_spec))) == type_spec


def plain(value):
    if isinstance(value, fl.structure.Struct | list):
        return [plain(element) for element in value]
    return np.shape(value), np.asarray(value, object).tolist()


@given(st.data(), strategies.data_types)
def test_values(data, type_spec):
    value = convert(data.draw(strategies.values_of(type_spec)), type_spec)
    decoded, decoded_type = deserialize_value(sent(serialize_value(value, type_spec)[0]))
    assert type_spec.is_assignable_from(decoded_type)
    np.testing.assert_equal(plain(decoded), plain(value))


def test_a_program_keeps_its_text_names_lines_and_meaning():
    node = one_round.to_building_block()
    back = deserialize_node(sent(serialize_node(node)))
    assert (str(back), back.name, back.location) == (str(node), "one_round", node.location)
    assert fl.Computation(back)((2.0, [3.0])) == 6.0


def test_field_numbers_are_those_of_tff():
    # Bytes written by hand from the protocol's table: Type{tensor 4: {dtype 1: 3, dims 2: [2]}}.
    assert serialize_type(fl.TensorType(tf.int32, [2])).SerializeToString() == bytes(
        [4 << 3 | 2, 5, 1 << 3, 3, 2 << 3 | 2, 1, 2]
    )


@pytest.mark.parametrize(
    ("read", "message", "error"),
    [
        (deserialize_type, computation_pb2.Type(), "Unsupported kind of type"),
        (deserialize_type, computation_pb2.Type(tensor={"dtype": 999}), "no dtype with the number"),
        (deserialize_type, computation_pb2.Type(federated={}), "'clients' or 'server'"),
        (deserialize_node, computation_pb2.Computation(), "cannot run a computation"),
        (deserialize_value, executor_pb2.Value(), "holds no value"),
        (deserialize_value, executor_pb2.Value(tensor={"type_url": "x"}), "Expected a tensorflow"),
    ],
)
def test_malformed_messages_are_refused(read, message, error):
    with pytest.raises(ValueError, match=error):
        read(message)
