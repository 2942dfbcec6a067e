"""Real calls, each made once, for the tests of the views to draw."""

import contextlib
import functools
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf
from playwright.sync_api import sync_playwright

import fedlab as fl
from tests.notebook.page import chromium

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


@fl.federated_computation(AT_SERVER, AT_CLIENTS)
def weighted(model, readings):
    outputs = fl.federated_map(train, (fl.federated_broadcast(model), readings))
    return fl.federated_mean(outputs.delta, weight=outputs["count"])


@fl.federated_computation(AT_CLIENTS)
def checked_mean(readings):
    return fl.federated_mean(fl.federated_map(train, (readings, readings)).delta)


@fl.federated_computation(AT_CLIENTS, AT_CLIENTS)
def extremes(x, y):
    total = x + y
    return fl.federated_min(total), fl.federated_max(total)


@fl.tf_computation((tf.float32, [3]), tf.int32)
def row(table, key):
    return tf.gather(table, key)


@fl.federated_computation(fl.type_at_server((tf.float32, [3])), fl.type_at_clients((tf.int32, [2])))
def lookup(table, keys):
    parts = fl.federated_select(keys, fl.federated_value(2, fl.SERVER), table, row)
    return fl.federated_sum(fl.sequence_sum(parts))


@fl.federated_computation(*lookup.type_signature.parameter)
def secure_lookup(table, keys):
    parts = fl.federated_secure_select(keys, fl.federated_value(2, fl.SERVER), table, row)
    return fl.federated_sum(fl.sequence_sum(parts))


@fl.federated_computation(fl.type_at_clients(tf.int32))
def secure(votes):
    return fl.federated_secure_sum(votes, 10)


@fl.federated_computation(fl.SequenceType(tf.float32))
def fold_halves(values):
    return fl.sequence_reduce(fl.sequence_map(halve, values), 0.0, update)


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
    "thousand": lambda: record(local(), one_round, 0.0, readings(1000)),
    "unbatched": lambda: record(fl.contexts.thread_debug(), one_round, 0.0, readings(20)),
    "deep": lambda: record(local(max_fanout=2), one_round, 0.0, readings(37)),
    "failed": lambda: record(local(), one_round, 0.0, {**NAMED, "bo": -1.0}),
    "failed_among_many": lambda: record(
        local(clients_per_thread=1), one_round, 0.0, readings(24, bad=17)
    ),
    "two_failed": lambda: record(local(), one_round, 0.0, [1.0, 1.0, -1.0, 1.0, -1.0, 1.0]),
    "nested": lambda: record(local(), two_rounds, 0.0, NAMED),
    "long": lambda: record(local(), long_program(60), [1.0]),
    "wide": lambda: record(local(), wide_program(12), [1.0]),
    "no_clients": lambda: record(local(), long_program(1), []),
    "plain": lambda: record(local(), halve, 1.0),
    "mixed": mixed,
    "weighted": lambda: record(local(), weighted, 0.0, NAMED),
    "failed_at_once": lambda: record(local(), checked_mean, {**NAMED, "bo": -1.0}),
    "extremes": lambda: record(local(), extremes, NAMED, NAMED),
    "select": lambda: record(local(), lookup, [1.0, 2.0, 3.0], [[0, 1], [2, 2]]),
    "secure": lambda: record(fl.contexts.test(), secure, [1, 2]),
    "secure_select": lambda: record(fl.contexts.test(), secure_lookup, [1.0, 2.0, 3.0], [[0, 1]]),
    "sequence": lambda: record(local(), fold_halves, [1.0, 2.0]),
    "sizing": lambda: record(fl.contexts.sizing(), one_round, 0.0, NAMED),
    "caching": lambda: record(local(caching=True), one_round, 0.0, NAMED),
    "reference": lambda: record(fl.contexts.reference(), one_round, 0.0, NAMED),
    "fanout_3": lambda: record(local(max_fanout=3), one_round, 0.0, readings(10)),
    "fanout_2": lambda: record(local(max_fanout=2), one_round, 0.0, readings(16)),
    "fanout_4_failed": lambda: record(local(max_fanout=4), one_round, 0.0, readings(16, bad=6)),
    "many_tensors": many_tensors,
}


@pytest.fixture(scope="session")
def call(shared_contexts):
    """Gives the `Run` with a name in `CALLS`, or `"workers"`."""

    def on_workers():
        installed = fl.framework.get_context_stack().install(shared_contexts("localhost"))
        return record(installed, one_round, 0.0, readings(10))

    return functools.cache(lambda name: on_workers() if name == "workers" else CALLS[name]())


@pytest.fixture(params=[*CALLS, "workers"])
def any_call(request, call):
    return call(request.param)


@pytest.fixture
def programs():
    named = (one_round, two_rounds, halve, secure, lookup, fold_halves)
    return {"long": long_program} | {each.to_building_block().name: each for each in named}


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


@pytest.fixture(scope="package")
def tab():
    """A page, and all that it has requested, logged or raised."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page, heard = browser.new_page(), []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.on("pageerror", lambda error: heard.append(str(error)))
        yield page, heard
        browser.close()


@pytest.fixture
def view(tab, tmp_path):
    """Opens a report, and checks at the end that it asked for nothing and had no fault."""
    (page, heard), path = tab, tmp_path / "report.html"
    heard.clear()

    def open_report(text, width=1280):
        path.write_text(text, "utf-8")
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(path.as_uri())
        page.wait_for_selector(".fedlab-sentence:not(:empty), .fedlab-map svg")
        return page

    yield open_report
    assert set(heard) == {path.as_uri()} and not page.locator(".fedlab-fault").text_content()
