"""A worker answers what real TFF 0.33 sent it as it did when TFF got the right results."""

import base64
import concurrent.futures
import json
import lzma

import grpc
import numpy as np
import tensorflow as tf
from tests.from_tff.as_client.record import RECORDING

import fedlab as fl
from fedlab.language import structure
from fedlab.proto import executor_pb2 as pb


def ids_in(message):
    for field, value in message.ListFields():
        if field.message_type and field.name != "value":
            for item in value if field.is_repeated else [value]:
                yield from [item] if isinstance(item, pb.ValueRef | pb.ExecutorId) else ids_in(item)


def leaves(value):
    if isinstance(value, tf.data.Dataset):
        return tf.nest.flatten(list(value.as_numpy_iterator()))
    if isinstance(value, list | structure.Struct):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def test_maps_aggregations_variables_tables_datasets_and_keras_training():
    factory = fl.framework.local_executor_factory()
    service = fl.framework.ExecutorService(factory)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
    service.add_to_server(server)
    channel = grpc.insecure_channel(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    new_ids, compared = {}, 0
    try:
        for method, *encoded in json.loads(lzma.decompress(RECORDING.read_bytes())):
            name = method.removeprefix("/tensorflow_federated.v0.ExecutorGroup/")
            request, recorded = (
                getattr(pb, name + kind).FromString(base64.b64decode(text))
                for kind, text in zip(("Request", "Response"), encoded, strict=True)
            )
            for reference in ids_in(request):
                reference.id = new_ids.get(reference.id, reference.id)
            response = recorded.FromString(channel.unary_unary(method)(request.SerializeToString()))
            for old, new in zip(ids_in(recorded), ids_in(response), strict=True):
                new_ids[old.id] = new.id
            if name == "Compute":
                (got, kind), (expected, wanted) = map(
                    fl.framework.deserialize_value, (response.value, recorded.value)
                )
                assert kind == wanted
                for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
                    np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)
                    compared += 1
    finally:
        channel.close()
        server.stop(0).wait()
        service.close()
        factory.close()
    assert compared > 50
