"""Convolutions and pooling that were rewritten for XLA give what TensorFlow's kernels give."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.fastpaths.compiled_training import convolutions
from fedlab.fastpaths.compiled_training.variables_as_values import Copier
from fedlab.graphs.running import eager
from tests.fastpaths.test_compiled_training import (
    BATCH,
    LOSS,
    arrays,
    assert_as_plain,
    clients,
    layers,
    network,
    one_round,
)

LAYERS = {
    "Conv2D": lambda x, kernel, strides, padding: tf.nn.conv2d(x, kernel, strides, padding),
    "MaxPool": lambda x, kernel, *how: tf.nn.max_pool2d(x, kernel.shape[:2].as_list(), *how),
    "AvgPool": lambda x, kernel, *how: tf.nn.avg_pool2d(x, kernel.shape[:2].as_list(), *how),
}


def with_gradients(layer, how, images, kernel):
    with tf.GradientTape() as tape:
        tape.watch([images, kernel])
        output = layer(images, kernel, *how)
        loss = output * tf.reshape(tf.range(tf.size(output), dtype=output.dtype) % 7, output.shape)
    return [output, *tape.gradient(loss, [images, kernel], unconnected_gradients="zero")]


def rewritten(function, *tensors):
    graph = tf.function(function, autograph=False).get_concrete_function(*tensors).graph

    def copy(*given):
        made = {one.op.name: tensor for one, tensor in zip(graph.inputs, given, strict=True)}
        nodes = [node for node in graph.as_graph_def().node if node.op != "Placeholder"]
        Copier({}, for_xla=True).copy(nodes, made, {})
        return [made[one.name] for one in graph.outputs]

    copied = tf.function(copy, autograph=False).get_concrete_function(*tensors)
    assert {one.type for one in copied.graph.get_operations()}.isdisjoint(convolutions.REWRITES)
    return copied(*tensors)


@pytest.mark.parametrize("op", LAYERS)
def test_any_window_stride_and_padding(op):
    random = np.random.default_rng(0)
    for turn in range(12):
        window, strides = random.integers(1, 5, 2).tolist(), random.integers(1, 4, 2).tolist()
        padding = ["VALID", "SAME", [[0, 0], [window[0] - 1, 0], [0, window[1] // 2], [0, 0]]]
        how = strides, padding[turn % (3 if op == "Conv2D" else 2)]
        # Few different numbers, so that windows have several greatest ones.
        shapes = (2, *random.integers(4, 9, 2), 3), (*window, 3, 2)
        tensors = [tf.constant(random.integers(-3, 1, shape), tf.float32) for shape in shapes]
        function = functools.partial(with_gradients, LAYERS[op], how)
        for got, wanted in zip(rewritten(function, *tensors), function(*tensors), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-5, err_msg=f"{shapes} {how}")


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 1, 2]), 1, "VALID"), "groups"),
        (lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 2, 1]), 1, "VALID", dilations=2), "dilation"),
        (lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW"), "the channels first"),
        (lambda x: tf.nn.max_pool2d(tf.cast(x, tf.int32), 3, 1, "SAME"), "integers"),
        (lambda x: tf.nn.max_pool2d(x, 12, 1, "VALID"), "a window of 12"),
        (lambda x: tf.nn.max_pool2d(x[x[:, 0, 0, 0] > 0], 2, 2, "VALID"), "not known"),
        (lambda x: tf.nn.avg_pool2d(tf.tile(x, [200, 1, 1, 1]), 9, 1, "SAME"), "faster without"),
    ],
)
def test_what_is_left_to_tensorflow(layer, reason):
    with pytest.raises(convolutions.Unsuited, match=reason):
        rewritten(layer, tf.ones([1, 12, 12, 2]))


def small_network():
    return network(
        layers.Reshape([3, 2, 1]),
        layers.Conv2DTranspose(2, 2, 2),
        layers.Conv2D(3, 3, padding="same", activation="tanh"),
        layers.MaxPooling2D(),
        layers.Flatten(),
    )


@pytest.fixture(scope="module")
def algorithm():
    return fl.learning.fed_avg(
        small_network(), clients(arrays([1]), [1]), loss=LOSS, batch_size=BATCH
    )


def test_a_training_with_a_nan_in_one_client(algorithm):
    sizes = [40, 0, 23, 8]
    columns = arrays(sizes)
    columns["x"][-1, 0] = np.nan
    with pytest.warns(UserWarning, match="nan"):
        xla, plain = assert_as_plain(algorithm, clients(columns, sizes))
    assert xla == "compiled by XLA" and "NaN" in plain


def test_large_convolutions_run_without_xla(monkeypatch):
    monkeypatch.setattr(convolutions, "MOST_NUMBERS", 100)
    data = clients(arrays([40]), [40])
    fresh = fl.learning.fed_avg(small_network(), data, loss=LOSS, batch_size=BATCH + 1)
    (path,) = assert_as_plain(fresh, data)
    assert path.startswith("compiled without XLA, because the model's convolutions are faster")


def test_a_round_of_large_batches_does_not_change_the_path_of_later_rounds(monkeypatch):
    """A run that resumes in a new process has not seen that round, and must give the same bits."""
    monkeypatch.setattr(convolutions, "MOST_NUMBERS", 2000)
    small, large = ({"c0": clients(arrays([8 * n]), [8 * n])["c0"].batch(n)} for n in (2, 9))
    fresh = fl.learning.fed_avg(small_network(), small, loss=LOSS)
    assert "faster without it at this batch size" in one_round(fresh, large)[1][0]
    assert one_round(fresh, small)[1] == ("compiled by XLA",)


def test_a_replay_that_drifts_gives_the_compiled_result(algorithm, monkeypatch):
    sizes = [40, 37]
    with fl.trace() as trace:
        fl.learning.train(algorithm, clients(arrays(sizes), sizes), rounds=1, progress=False)
    call = eager.call

    def drifting(*arguments):
        return fl.structure.map_structure(lambda tensor: 2 * tensor, call(*arguments))

    monkeypatch.setattr(eager, "call", drifting)
    with pytest.warns(UserWarning, match="compiled step ran again and matches the record"):
        replayed = trace.replay("train_client", client="c1")
    np.testing.assert_equal(replayed, trace.client_values("train_client")["c1"])
