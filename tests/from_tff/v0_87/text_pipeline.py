"""A preprocessing computation, reused inside others."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show


@tff.tensorflow.computation(tff.SequenceType(np.str_))
def preprocess(lines):
    initializer = tf.lookup.KeyValueTensorInitializer(["yes", "no"], [1, 0])
    labels = tf.lookup.StaticHashTable(initializer, default_value=-1)

    def parse(line):
        size, answer = tf.io.decode_csv(line, [[0.0], [""]])
        return collections.OrderedDict(x=size, y=labels.lookup(tf.strings.strip(answer)))

    return lines.map(parse).filter(lambda row: row["y"] >= 0).batch(2)


@tff.tensorflow.computation(preprocess.type_signature.result)
def positives(batches):
    return batches.reduce(0, lambda n, batch: n + tf.reduce_sum(batch["y"]))


@tff.tensorflow.computation(np.str_, np.int32)
def caption(name, count):
    return tf.strings.join([tf.strings.upper(name), tf.strings.as_string(count)], ": ")


@tff.federated_computation(
    tff.FederatedType(np.str_, tff.CLIENTS),
    tff.FederatedType(tff.SequenceType(np.str_), tff.CLIENTS),
)
def report(names, files):
    counts = tff.federated_map(positives, tff.federated_map(preprocess, files))
    return tff.federated_map(caption, (names, counts))


@tff.tensorflow.computation(np.int64)
def windows(size):
    return tf.data.Dataset.range(5).repeat().batch(size).take(2)


for comp in (preprocess, report, windows):
    print(comp.type_signature)
files = [["1.5, yes", "2,maybe", "3,no", "4,yes"], ["7,no"]]
show("report", report(["ann", "bo"], [tf.data.Dataset.from_tensor_slices(f) for f in files]))
show("windows", windows(3))
