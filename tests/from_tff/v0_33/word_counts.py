"""Counts words across clients with lookup tables."""

import tensorflow_federated as tff

import tensorflow as tf

from show import show

VOCABULARY = ["rain", "sun", "wind"]


def vocabulary_table():
    ids = tf.range(len(VOCABULARY), dtype=tf.int64)
    initializer = tf.lookup.KeyValueTensorInitializer(VOCABULARY, ids)
    return tf.lookup.StaticVocabularyTable(initializer, num_oov_buckets=1)


@tff.tf_computation(tff.SequenceType(tf.string))
def count_words(lines):
    table = vocabulary_table()
    ids = lines.map(lambda line: table.lookup(tf.strings.split(tf.strings.lower(line))))
    return ids.unbatch().reduce(
        tf.zeros([4], tf.int32), lambda counts, i: counts + tf.one_hot(i, 4, dtype=tf.int32)
    )


@tff.tf_computation(tff.TensorType(tf.int32, [4]))
def ranking(counts):
    initializer = tf.lookup.KeyValueTensorInitializer([0, 1, 2], VOCABULARY)
    names = tf.lookup.StaticHashTable(initializer, default_value="?")
    words = names.lookup(tf.argsort(counts, direction="DESCENDING"))
    return words, tf.strings.reduce_join(words, separator=" > ")


@tff.federated_computation(tff.type_at_clients(tff.SequenceType(tf.string)))
def popular(texts):
    counts = tff.federated_sum(tff.federated_map(count_words, texts))
    return counts, tff.federated_map(ranking, counts)


@tff.tf_computation(tff.TensorType(tf.string, [None]), tf.string)
def position(words, wanted):
    initializer = tf.lookup.KeyValueTensorInitializer(words, tf.range(tf.size(words)))
    return tf.lookup.StaticHashTable(initializer, -1).lookup(wanted)


print(popular.type_signature)
print(position.type_signature)
show("popular", popular([["Sun and wind", "sun SUN"], ["wind sun then wind"], ["rain"]]))
show("table from an argument", position(["a", "b"], "b"))
show("another table", position(["b", "c", "d"], "b"))
