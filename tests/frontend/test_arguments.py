import collections
import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.graphs.data.conversion import convert
from tests.support.programs import FLOATS, one_round, total

AB = collections.namedtuple("AB", "a b")


@dataclasses.dataclass
class Fields:
    a: object
    b: object


def echo(type_spec):
    return fl.federated_computation(lambda x: x, type_spec)


@pytest.mark.parametrize("value", [{"a": 1, "b": 2}, AB(1, 2), Fields(1, 2)])
def test_fields_are_matched_by_name(value):
    assert echo({"b": tf.int32, "a": tf.int32})(value) == {"b": 2, "a": 1}


@pytest.mark.parametrize("container", [dict, AB])
def test_dataset_fields_are_matched_by_name(container):
    @fl.tf_computation(fl.SequenceType(collections.OrderedDict(b=tf.int32, a=tf.int32)))
    def first_b(rows):
        return next(iter(rows))["b"]

    assert first_b(tf.data.Dataset.from_tensors(container(a=1, b=2))) == 2


@pytest.mark.parametrize(
    ("type_spec", "value", "kind", "message"),
    [
        (
            tf.int32,
            2**32 + 5,
            ValueError,
            "argument 'x' of lambda: 4294967301 does not fit in int32",
        ),
        (tf.int64, 2**70, ValueError, "does not fit in int64"),
        (tf.uint8, -1, ValueError, "-1 does not fit in uint8"),
        (tf.float32, 1e300, ValueError, "does not fit in float32"),
        (tf.int32, 1.0, TypeError, "A float never becomes an integer"),
        (tf.int32, True, TypeError, "expected int32, but got True"),
        (tf.float32, "1.5", TypeError, "expected float32, but got '1.5'"),
        (tf.float32, None, TypeError, "expected float32, but got None"),
        ((tf.int32, [2]), np.ma.array([1, 2], mask=[0, 1]), ValueError, "has no mask"),
        (tf.string, 3, TypeError, "expected string, but got 3"),
        ((tf.int32, [2]), [1, 2, 3], TypeError, r"expected int32\[2\], but got .* shape \[3\]"),
        ((tf.int32, [2, None]), [[1], [2, 3]], TypeError, "uneven length"),
        ({"a": tf.int32}, {"z": 1}, TypeError, "'a' is missing and 'z' is unknown"),
        ([tf.int32] * 2, [1], TypeError, "of length 2, but got 1"),
        (FLOATS, 3.0, TypeError, "a list with one value for each client"),
        (FLOATS, "abc", TypeError, "a list with one value for each client"),
        (FLOATS, {"ann": 1.0, "bo": "x"}, TypeError, "client 'bo': expected float32"),
        (fl.type_at_clients(tf.int8), [1, 2, 300], ValueError, "client 2: 300 does not fit"),
        (fl.type_at_clients({"y": tf.int32}), [{"y": 1.5}], TypeError, "client 0, field 'y'"),
        (fl.SequenceType(tf.int32), 3, TypeError, "tf.data.Dataset or a list"),
    ],
)
def test_a_wrong_argument_is_named(type_spec, value, kind, message):
    with pytest.raises(kind, match=message):
        echo(type_spec)(value)


def test_a_wrong_dataset_names_the_client_the_field_and_the_cast():
    good = tf.data.Dataset.from_tensors({"y": np.int32(1)})
    bad = tf.data.Dataset.from_tensors({"y": np.int64(1)})
    message = r"client 2, .*field 'y': expected int32, but got int64.*tf.cast\(..., tf.int32\)"
    with pytest.raises(TypeError, match=message):
        echo(fl.type_at_clients(fl.SequenceType({"y": tf.int32})))([good, good, bad])


@given(
    st.sampled_from([np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]),
    st.lists(st.integers(-(2**65), 2**65) | st.integers(-130, 260), max_size=3),
)
def test_integers_are_kept_exactly_or_refused(dtype, numbers):
    limits = np.iinfo(dtype)
    for type_spec in (fl.TensorType(dtype, [None]), fl.type_at_clients(dtype)):
        if all(limits.min <= number <= limits.max for number in numbers):
            converted = convert(numbers, type_spec)
            assert [(int(n), n.dtype) for n in converted] == [(n, dtype) for n in numbers]
        else:
            with pytest.raises(ValueError, match="does not fit"):
                convert(numbers, type_spec)


@pytest.mark.parametrize("value", [np.float64(1.5), tf.constant(1.5, tf.float64), tf.Variable(1.5)])
def test_wider_floats_are_converted(value):
    result = echo(tf.float32)(value)
    assert (result, result.dtype) == (1.5, np.float32)


@pytest.mark.parametrize("clients", [[1, 2], (1, 2), range(1, 3), np.array([1, 2]), {7: 1, "b": 2}])
def test_ways_to_give_clients(clients):
    assert total(clients) == 3


pairs = fl.federated_computation(lambda x, y: fl.federated_zip((x, y)), FLOATS, FLOATS)


def test_dicts_are_paired_by_label_and_a_list_by_position():
    assert pairs({"a": 1, "b": 2}, {"b": 20, "a": 10}) == {"a": (1, 10), "b": (2, 20)}
    assert pairs([1, 2], {"b": 20, "a": 10}) == {"b": (1, 20), "a": (2, 10)}


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2, 3], [1, 2], "argument 'x' has 3 clients, but the argument 'y' has 2"),
        ({"a": 1}, {"b": 1}, "'x' has client 'a', and only the argument 'y' has client 'b'"),
        ({1: 1, 0: 2}, [1, 2], "unclear which of its values"),
    ],
)
def test_clients_that_do_not_pair_are_refused(x, y, message):
    with pytest.raises(fl.CardinalityError, match=message):
        pairs(x, y)


def test_ways_to_pass_several_arguments():
    results = [
        one_round(2.0, [3.0]),
        one_round(data=[3.0], factor=2.0),
        one_round(2.0, data=[3.0]),
        one_round((2.0, [3.0])),
        one_round({"data": [3.0], "factor": 2.0}),
    ]
    assert results == [6.0] * 5


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((2.0,), {}, r"one_round\(factor, data\) is missing the argument 'data'"),
        ((1, 2, 3), {}, "takes 2 arguments, but got 3"),
        ((2.0, [1.0]), {"rate": 1}, "has no parameter 'rate'"),
        ((2.0,), {"factor": 1}, "got two values for 'factor'"),
    ],
)
def test_a_wrong_call_is_explained(args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        one_round(*args, **kwargs)


def test_a_result_does_not_share_memory_with_the_argument():
    given_array = np.ones(2, np.float32)
    echo((tf.float32, [2]))(given_array)[0] = 5
    assert list(given_array) == [1, 1]
