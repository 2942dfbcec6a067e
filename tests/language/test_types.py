import collections
import copy
import dataclasses

import attrs
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.structure import Struct

Pair = collections.namedtuple("Pair", "b a")


@dataclasses.dataclass
class Record:
    x: object


@attrs.define
class Attributes:
    y: object


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (tf.int32, "int32"),
        (np.float64, "float64"),
        (np.dtype("uint8"), "uint8"),
        (tf.string, "string"),
        (np.str_, "string"),
        (tf.bfloat16, "bfloat16"),
        ((tf.float32, [2, None]), "float32[2,?]"),
        (tf.TensorSpec([3], tf.bool), "bool[3]"),
        (tf.TensorSpec(None, tf.int8), "'int8'(shape=None)"),
        ((tf.int32, tf.int32), "<int32,int32>"),
        (("a", tf.int32), "<a=int32>"),
        ([("a", tf.int32), tf.bool], "<a=int32,bool>"),
        ({"b": tf.int32, "a": [tf.bool]}, "<b=int32,a=<bool>>"),
        (Pair(tf.int32, tf.bool), "<b=int32,a=bool>"),
        (Record(tf.int32), "<x=int32>"),
        (Attributes(tf.int32), "<y=int32>"),
        ((), "<>"),
        (tf.data.DatasetSpec({"x": tf.TensorSpec([None], tf.int64)}), "<x=int64[?]>*"),
        (fl.type_at_server(tf.int32), "int32@SERVER"),
        (fl.type_at_clients(tf.int32, all_equal=True), "int32@CLIENTS"),
        (fl.FunctionType(None, tf.int32), "( -> int32)"),
        (
            fl.FunctionType(
                {"a": (tf.float32, [2, None]), "b": fl.SequenceType(tf.int64)},
                fl.type_at_clients(tf.int32),
            ),
            "(<a=float32[2,?],b=int64*> -> {int32}@CLIENTS)",
        ),
    ],
)
def test_types_print_as_in_tff(spec, text):
    assert str(fl.to_type(spec)) == text


@pytest.mark.parametrize(
    ("wider", "narrower"),
    [
        ((tf.int32, [None]), (tf.int32, [3])),
        (fl.TensorType(tf.int32, None), (tf.int32, [None])),
        ({"a": tf.int32}, [tf.int32]),
        (fl.SequenceType((tf.int32, [None])), fl.SequenceType((tf.int32, [2]))),
        (fl.type_at_clients(tf.int32), fl.type_at_clients(tf.int32, all_equal=True)),
        (fl.FunctionType((tf.int32, [2]), tf.bool), fl.FunctionType((tf.int32, [None]), tf.bool)),
    ],
)
def test_assignability_goes_one_way(wider, narrower):
    wider, narrower = fl.to_type(wider), fl.to_type(narrower)
    wider.check_assignable_from(narrower)
    assert not narrower.is_assignable_from(wider)
    assert not wider.is_equivalent_to(narrower)
    with pytest.raises(TypeError, match="Expected a value of type"):
        narrower.check_assignable_from(wider)


def test_equality_sees_clashing_containers_and_a_name_that_mimics_a_type():
    assert fl.to_type([tf.int32]) == fl.StructType([np.int32]) != fl.StructType([np.int64])
    assert hash(fl.to_type([tf.int32])) == hash(fl.StructType([np.int32]))
    assert fl.to_type([tf.int32]) != fl.to_type((np.int32,))
    mimic, real = fl.to_type({"a=int32,b": tf.int32}), fl.to_type({"a": tf.int32, "b": tf.int32})
    assert str(mimic) == str(real)
    assert mimic != real


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fl.to_type(3), "Cannot read 3 as a type"),
        (lambda: fl.TensorType(tf.variant), "variant is not supported"),
        (lambda: fl.TensorType(tf.int32, [-1]), "Use None"),
        (lambda: fl.TensorType(tf.int32, "ab"), "`shape` must be a list of sizes"),
        (lambda: fl.FederatedType(tf.int32, "clients"), "fl.CLIENTS or fl.SERVER"),
        (lambda: fl.type_at_clients(fl.type_at_server(tf.int32)), "can be placed"),
        (lambda: fl.StructType([("a", tf.int32), ("a", tf.int32)]), "used twice"),
        (lambda: fl.type_at_clients(tf.int32, [3]), "pair it with the dtype"),
        (lambda: fl.to_type({1: tf.int32}), "strings as keys"),
    ],
)
def test_bad_types_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_struct_selects_by_index_name_and_slice():
    struct = Struct([("items", 1), (None, Struct([("b", 2), ("c", 3)]))])
    assert (struct[0], struct["items"], struct.items, struct[-1].b) == (1, 1, 1, 2)
    assert struct[:1] == (1,)
    assert str(struct) == "<items=1,<b=2,c=3>>"
    assert copy.deepcopy(struct) == struct
    assert fl.structure.pack_sequence_as(struct, fl.structure.flatten(struct)) == struct
    with pytest.raises(AttributeError, match="no field 'z': its fields are 'items'"):
        _ = struct.z
