"""Real calls, each made once, for the tests of the views to draw."""

import contextlib
import functools
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl

AT_CLIENTS = fl.type_at_clients(tf.float32)
AT_SERVER = fl.type_at_server(tf.float32)
NAMED = {"ann": 1.0, "bo": 4.0, "cy": 9.0}


@fl.tf_computation(tf.float32, tf.float32)
def train(model, reading):
    tf.debugging.assert_non_negative(reading, "a <negative> reading")
    return {"delta": tf.sqrt(reading) - model, "count": 1}


@fl.tf_computation(tf.float32, tf.float32)
def update(model, delta):
    return model + delta


@fl.tf_computation(tf.float32)
def halve(x):
    return x / 2


@fl.federated_computation(AT_SERVER, AT_CLIENTS)
def one_round(model, readings):
    outputs = fl.federated_map(train, (fl.federated_broadcast(model), readings))
    delta = fl.federated_mean(outputs.delta)
    return fl.federated_map(update, (model, delta)), fl.federated_sum(outputs["count"])


@fl.federated_computation(AT_SERVER, AT_CLIENTS)
def two_rounds(model, readings):
    model = one_round(model, readings)[0]
    return one_round(model, readings)[0]


def long_program(length):
    @fl.federated_computation(AT_CLIENTS)
    def long(values):
        for _ in range(length):
            values = fl.federated_map(halve, values)
        return fl.federated_sum(values)

    return long


def wide_program(width):
    @fl.federated_computation(AT_CLIENTS)
    def wide(values):
        return [fl.federated_sum(fl.federated_map(halve, values)) for _ in range(width)]

    return wide


def record(context, computation, *arguments):
    with context, fl.trace() as trace, contextlib.suppress(fl.ClientError):
        computation(*arguments)
    return trace.runs[-1]


def many_tensors():
    model = {f"layer_{index}": np.zeros(2, np.float32) for index in range(100)}
    spec = fl.type_at_clients({name: (tf.float32, [2]) for name in model})
    return record(local(), fl.federated_computation(lambda x: fl.federated_sum(x), spec), [model])


def mixed():
    @fl.federated_computation(tf.float32)
    def spread(x):
        return fl.federated_sum(fl.federated_value(halve(x), fl.CLIENTS))

    return record(local(default_num_clients=3), spread, 1.0)


def local(**options):
    return fl.contexts.local(**options)


def readings(count, bad=None):
    return [-1.0 if position == bad else 1.0 for position in range(count)]


CALLS = {
    "three": lambda: record(local(), one_round, 0.0, NAMED),
    "ten": lambda: record(local(), one_round, 0.0, readings(10)),
    "workers": lambda: record(fl.contexts.localhost(workers=2), one_round, 0.0, readings(10)),
    "thousand": lambda: record(local(), one_round, 0.0, readings(1000)),
    "unbatched": lambda: record(fl.contexts.thread_debug(), one_round, 0.0, readings(100)),
    "deep": lambda: record(local(max_fanout=2), one_round, 0.0, readings(37)),
    "failed": lambda: record(local(), one_round, 0.0, {**NAMED, "bo": -1.0}),
    "failed_among_many": lambda: record(
        local(clients_per_thread=1), one_round, 0.0, readings(60, bad=41)
    ),
    "nested": lambda: record(local(), two_rounds, 0.0, NAMED),
    "long": lambda: record(local(), long_program(2000), [1.0]),
    "wide": lambda: record(local(), wide_program(12), [1.0]),
    "no_clients": lambda: record(local(), long_program(1), []),
    "plain": lambda: record(local(), halve, 1.0),
    "mixed": mixed,
    "many_tensors": many_tensors,
}


@functools.cache
def _call(name):
    return CALLS[name]()


@pytest.fixture
def call():
    """Gives the `Run` with a name in `CALLS`."""
    return _call


@pytest.fixture(params=CALLS)
def any_call(request):
    return _call(request.param)


@pytest.fixture
def programs():
    return {"one_round": one_round, "two_rounds": two_rounds, "halve": halve, "long": long_program}


class Seen:
    """What a reader of a picture's SVG sees."""

    def __init__(self, picture):
        root = ElementTree.fromstring(picture.svg)
        self.texts = [part.text or "" for part in root.iter() if part.tag.endswith("}text")]
        self.text = "\n".join(self.texts)
        self.tooltips = "\n".join(
            part.get("{http://www.w3.org/1999/xlink}title", "") for part in root.iter()
        )
        self.tags = {part.tag.split("}")[1] for part in root.iter()}
        self.ids = {re.sub("^a_", "", part.get("id", "")) for part in root.iter()}
        _, _, self.width, self.height = map(float, root.get("viewBox").split())


@pytest.fixture
def seen():
    return Seen
