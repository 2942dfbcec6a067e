import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.proto import computation_pb2 as pb


def version_one_graph(initialize_op="start", token="token:0"):
    """As TFF 0.33 sends one: it is initialised apart, and has a placeholder that is no argument."""
    with tf.Graph().as_default() as graph:
        text = tf.compat.v1.placeholder(tf.string, [], "token")
        count = tf.Variable(10)
        tf.group(count.initializer, name="start")
        tf.identity(tf.strings.join([tf.strings.as_string(count.assign_add(1)), text], " "), "out")
    message = pb.Computation(type=fl.framework.serialize_type(fl.FunctionType(None, tf.string)))
    message.tensorflow.graph_def.Pack(graph.as_graph_def())
    message.tensorflow.result.tensor.tensor_name = "out:0"
    message.tensorflow.initialize_op = initialize_op
    message.tensorflow.session_token_tensor_name = token
    return fl.framework.deserialize_computation(message)


def test_each_call_has_fresh_variables_and_a_token_of_its_own():
    comp = version_one_graph()
    (first, one_token), (second, another) = comp().split(), comp().split()
    assert (first, second, one_token == another) == (b"11", b"11", False)


def test_a_node_that_is_not_there_is_named():
    with pytest.raises(ValueError, match="no node 'begin'"):
        version_one_graph(initialize_op="begin")
