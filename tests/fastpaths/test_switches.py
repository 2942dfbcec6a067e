"""Each speed-up shows in a trace, goes when it is switched off, and leaves the result as it was."""

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.fastpaths import switches
from fedlab.fastpaths.chunking import chunked_aggregation, sections
from fedlab.graphs.running import calling

double = fl.tf_computation(lambda n: 2 * n, np.int64)
total = fl.tf_computation(lambda n: tf.data.Dataset.range(n).reduce(n, tf.add), np.int64)


def totals():
    return fl.federated_computation(
        lambda counts: fl.federated_sum(fl.federated_map(total, counts)),
        fl.type_at_clients(np.int64),
    )


@pytest.fixture
def speed_ups_in_use(monkeypatch):
    monkeypatch.setattr(sections, "MAX_HELD_BYTES", 0)
    monkeypatch.setattr(chunked_aggregation, "CHUNK_BYTES", 4 * 8)
    ran, run = set(), calling.run

    def noting(function, *rest):
        graph = function.graph.as_graph_def()
        ran.update(node.op for node in graph.node)
        ran.update(node.op for inner in graph.library.function for node in inner.node_def)
        return run(function, *rest)

    monkeypatch.setattr(calling, "run", noting)

    def find():
        ran.clear()
        with fl.trace() as trace:
            assert (totals()(list(range(8))), double(21)) == (84, 42)
        many, one = trace.runs
        used = {
            "batching": any(e.op == "create_call" and len(e.clients) > 1 for e in many.events),
            "chunking": sum(e.kind == "FederatingExecutor" for e in many.executors.values()) > 1,
            "inline_call": len(one.executors) == 1,
            "loops": "MakeIterator" in ran,
        }
        return {name for name in used if used[name]}

    return find


def test_each_can_be_switched_off_alone_in_a_context_that_is_open(monkeypatch, speed_ups_in_use):
    every = {"batching", "chunking", "inline_call", "loops"}  # The others have tests of their own.
    settings = {name: every - {name} for name in every}
    settings |= {"": every, "1": set(), "0": every, "loops, batching": {"chunking", "inline_call"}}
    with fl.contexts.local(clients_per_thread=2):
        for setting, expected in settings.items():
            monkeypatch.setenv(switches.VARIABLE, setting)
            assert speed_ups_in_use() == expected, setting


def test_a_stack_that_was_kept_is_built_again(monkeypatch):
    with fl.contexts.local(clients_per_thread=2), fl.trace() as trace:
        for setting in ("0", "batching"):
            monkeypatch.setenv(switches.VARIABLE, setting)
            totals()([1, 2])
    served = [{len(e.clients) for e in run.events if e.op == "create_call"} for run in trace.runs]
    assert served == [{0, 2}, {0, 1}]


def test_an_unknown_name_is_refused(monkeypatch):
    with fl.contexts.local():
        monkeypatch.setenv(switches.VARIABLE, "batchng")
        with pytest.raises(ValueError, match=r"must be 1, or some of .*batching, .*got 'batchng'"):
            double(1)
