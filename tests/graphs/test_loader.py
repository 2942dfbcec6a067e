"""Running a cell again must not load more and more graphs."""

import gc

import keras
import numpy as np
import tensorflow as tf

import fedlab as fl
from fedlab.graphs.running import loader
from fedlab.language import ir


def test_the_same_keras_code_gives_the_same_graphs():
    data = {"ann": tf.data.Dataset.from_tensor_slices((np.ones((2, 3), np.float32), [0.0, 1.0]))}

    def digests(rate):
        norm = keras.layers.BatchNormalization(center=False, scale=False)
        model = keras.Sequential([norm, keras.layers.Dense(1, use_bias=False)])
        adam = keras.optimizers.Adam(rate)
        algorithm = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=adam)
        nodes = ir.walk(algorithm.next.to_building_block())
        return {n.name: n.graph.digest for n in nodes if isinstance(n, ir.CompiledComputation)}

    first, again, faster = digests(0.1), digests(0.1), digests(0.2)
    assert first == again
    assert [name for name in first if first[name] != faster[name]] == ["train_client"]


def graph_of(constant):
    computation = fl.tf_computation(lambda x: x + constant, tf.float32)
    return computation.to_building_block().graph


def test_graphs_in_use_stay_and_few_others_do(monkeypatch):
    monkeypatch.setattr(loader, "_cache", type(loader._cache)())
    monkeypatch.setattr(loader, "MAX_UNUSED_GRAPHS", 2)
    monkeypatch.setattr(loader, "MAX_UNUSED_BYTES", 10_000)
    kept, large = (
        graph_of(np.arange(5000, dtype=np.float32)),
        graph_of(np.arange(3000, dtype=np.float32)),
    )
    small = [graph_of(float(n)) for n in range(5)]
    digests = [graph.digest for graph in (kept, large, *small)]
    assert len({loader.load(graph) for graph in (kept, large, *small)}) == len(loader._cache) == 7

    del large
    gc.collect()
    loader.load(graph_of(5.0))
    assert [digest in loader._cache for digest in digests] == [True, False] + [True] * 5

    del small
    gc.collect()
    loader.load(graph_of(6.0))
    assert [digest in loader._cache for digest in digests] == [True] + [False] * 5 + [True]
