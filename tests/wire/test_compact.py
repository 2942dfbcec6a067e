"""Raw arrays, columns and frames."""

import contextlib
import random

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.graphs.data.conversion import convert
from fedlab.proto import executor_pb2 as pb
from fedlab.records.captured.series import Series
from fedlab.wire import captures, frames
from fedlab.wire.compact import CompactReader, CompactWriter
from fedlab.wire.frames import Assembler, Outbox, Parcel
from fedlab.wire.limits import Limit
from tests.support import strategies
from tests.wire.test_round_trips import plain, sent

LIMIT = Limit(2**24, "the test")


def written(value, type_spec):
    writer, message = CompactWriter(), pb.Value()
    writer.write(convert(value, type_spec), type_spec, message)
    return sent(message), writer.attachments.blocks


def spoilt(message, chance):
    data = bytearray(message.SerializeToString())
    for _ in range(chance.randint(1, 3)):
        data[chance.randrange(len(data))] = chance.choice([0, 1, 255, chance.randrange(256)])
    return bytes(data)


@given(st.data(), strategies.data_types)
def test_values(data, type_spec):
    value = data.draw(strategies.values_of(type_spec))
    message, blocks = written(value, type_spec)
    decoded, decoded_type = CompactReader(blocks).read(message)
    assert type_spec.is_assignable_from(decoded_type)
    np.testing.assert_equal(plain(decoded), plain(convert(value, type_spec)))


@pytest.mark.parametrize("dtype", [tf.bool, tf.bfloat16, tf.uint64, tf.complex64])
@pytest.mark.parametrize("shape", [(), (0, 3), (900, 700)])
def test_dtypes_shapes_and_strides(dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) % 3).astype(dtype.as_numpy_dtype).reshape(shape).T
    message, blocks = written([array] * 2, fl.type_at_clients(fl.TensorType(dtype, array.shape)))
    for member in CompactReader(blocks).read(message)[0]:
        np.testing.assert_array_equal(member, array, strict=True)


def test_parcels_keep_their_order_and_an_abandoned_one_is_skipped(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 4)
    outbox, assembler, arrived = Outbox(), Assembler(LIMIT), []
    outbox.put(Parcel(1, body=b"a"))
    outbox.put(Parcel(2, body=b"0123456789", blocks=[b"", b"block"]))
    outbox.put(Parcel(3, body=b"never arrives", is_abandoned=True))
    outbox.put(Parcel(4))
    for frame in outbox.frames():
        arrived += assembler.take(sent(frame))
        if len(arrived) == 3:
            outbox.close()
    assert [(p.number, bytes(p.body), list(map(bytes, p.blocks))) for p in arrived] == [
        (1, b"a", []),
        (2, b"0123456789", [b"", b"block"]),
        (4, b"", []),
    ]


def test_flipped_bytes_give_a_value_or_a_clear_error():
    member = fl.to_type({"a": tf.int32, "b": fl.TensorType(tf.float32, [2])})
    columns, _ = written([{"a": 1, "b": [2.0, 3.0]}] * 3, fl.type_at_clients(member))
    snapshot, series = pb.Captured(), Series(2, rows={0: np.ones(2), 1: np.ones(3)})
    captures.write_series([series], snapshot, True, None)
    frame = pb.Frame(envelope=[{"number": 1, "body": b"abc"}, {"size": [2, 3]}])
    chance = random.Random(0)
    for message, read in [
        (columns, lambda m: CompactReader([], LIMIT).read(m)),
        (snapshot, lambda m: captures.read_series(m, fl.to_type(tf.float64), [])),
        (frame, lambda m: Assembler(LIMIT).take(m)),
    ]:
        for _ in range(1500):
            with contextlib.suppress(DecodeError, ValueError, TypeError):
                read(type(message).FromString(spoilt(message, chance)))


@pytest.mark.parametrize("fill", [0.0, -0.0])
def test_zeros_take_no_room_but_negative_zeros_keep_their_sign(fill):
    array = np.full((300, 1000), fill, np.float32)
    message, blocks = written(array, fl.TensorType(np.float32, array.shape))
    assert bool(blocks) == np.signbit(fill)
    assert CompactReader(blocks).read(message)[0].tobytes() == array.tobytes()
