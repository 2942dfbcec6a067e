"""Dataclasses inside computations and as results."""

import tensorflow_federated as tff

import dataclasses

import tensorflow as tf

from show import show


@dataclasses.dataclass
class Tank:
    level: float
    valves: list


@tff.tf_computation
def full():
    return Tank(level=tf.constant(10.0), valves=[tf.constant(True), tf.constant(False)])


@tff.tf_computation(full.type_signature.result, tf.float32)
def drain(tank, amount):
    return dataclasses.replace(tank, level=tf.maximum(tank.level - amount, 0.0))


@tff.federated_computation(tff.FederatedType(tf.float32, tff.CLIENTS))
def drain_all(amounts):
    tanks = tff.federated_map(drain, (tff.federated_eval(full, tff.CLIENTS), amounts))
    return tanks, tff.federated_sum(tanks.level)


print(drain.type_signature, drain_all.type_signature)
show("full", full())
show("drained", drain((3.0, [False, False]), 1.0))
show("all", drain_all([4.0, 12.0]))
