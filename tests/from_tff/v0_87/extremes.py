"""Minimum, maximum, sum and mean of structures, and what they refuse."""

import tensorflow_federated as tff

import collections

import numpy as np

from show import attempt, show

reading = collections.OrderedDict(heat=np.float32, wind=tff.TensorType(np.float32, [2]))


@tff.federated_computation(
    tff.FederatedType(reading, tff.CLIENTS), tff.FederatedType(np.float32, tff.CLIENTS)
)
def weather(readings, trust):
    return collections.OrderedDict(
        low=tff.federated_min(readings),
        high=tff.federated_max(readings),
        total=tff.federated_sum(readings),
        mean=tff.federated_mean(readings),
        trusted=tff.federated_mean(readings, trust),
    )


print(weather.type_signature.formatted_representation())
stations = [
    collections.OrderedDict(heat=-4.0, wind=[1.0, 9.0]),
    collections.OrderedDict(heat=-1.0, wind=[5.0, 2.0]),
]
for name, result in weather(stations, [3.0, 1.0]).items():
    show(name, result)


def signature(operator, member, placement=tff.CLIENTS):
    value_type = tff.FederatedType(member, placement)
    return lambda: tff.federated_computation(lambda x: operator(x), value_type).type_signature


attempt("max of int64", signature(tff.federated_max, np.int64))
attempt("mean of float64", signature(tff.federated_mean, np.float64))
attempt("mean of ints", signature(tff.federated_mean, np.int32))
attempt("sum of bools", signature(tff.federated_sum, np.bool_))
attempt("sum of strings", signature(tff.federated_sum, np.str_))
attempt("sum of nothing", signature(tff.federated_sum, ()))
attempt("sum at the server", signature(tff.federated_sum, np.int32, tff.SERVER))
attempt("broadcast from clients", signature(tff.federated_broadcast, np.int32))
attempt("zip of a tensor", signature(tff.federated_zip, np.int32))
