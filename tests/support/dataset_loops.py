"""Loops over a dataset of numbers, run both lowered and as they were traced."""

import numpy as np

import fedlab as fl
from fedlab.fastpaths.loops import lowering
from fedlab.graphs import tf
from fedlab.graphs.defining import staging
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import loader
from fedlab.language import structure
from fedlab.language.errors import ComputationError

Dataset = tf.data.Dataset
NUMBERS = fl.SequenceType(np.int64)
ZERO = np.int64(0)


def traced(function):
    def body(dataset):
        return staging.call_with_autograph(function, [dataset], {})

    return staging.stage(body, NUMBERS, name=function.__name__)


def graph_of(node):
    return tf.compat.v1.GraphDef.FromString(node.graph.graph_def)


def loops_left(node):
    nodes = graph_defs.all_nodes(lowering.lower(graph_of(node)))
    return sum(each.op == "ReduceDataset" for each in nodes)


def call_lowered(node, dataset):
    return loader.call(lowering.lowered(node), dataset)


def outcomes(call, node, dataset, times=2):
    """Of several calls on one dataset, which a shuffle remembers."""
    found = []
    for _ in range(times):
        try:
            found.append([leaf.numpy() for leaf in structure.flatten(call(node, dataset))])
        except ComputationError as error:
            found.append((error.reason, error.source))
    return found


def assert_same(node, make_dataset):
    expected = outcomes(loader.call, node, make_dataset())
    found = outcomes(call_lowered, node, make_dataset())
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs), (ours, theirs)
        for leaf, expected_leaf in zip(ours, theirs, strict=True):
            if np.asarray(leaf).dtype.kind == "f":
                np.testing.assert_allclose(leaf, expected_leaf, rtol=1e-5, atol=1e-6)
            else:
                np.testing.assert_array_equal(leaf, expected_leaf)
    return found


def mix(total, x):
    """Depends on the order of the elements."""
    return (total * 31 + tf.reduce_sum(x)) % 1_000_003


def plain(ds):
    total = ZERO
    for x in ds:
        total = mix(total, x)
    return total


def breaks(ds):
    total = ZERO
    for x in ds:
        if x == 1:
            continue
        total = mix(total, x)
        if total > 40:
            break
    return total


def asserts(ds):
    for x in ds:
        tf.Assert(x < 3, ["too large", x])
    return 0
