"""Datasets as arguments and as results, infinite ones too."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import show

Sale = collections.OrderedDict(units=tf.int64, price=tf.float32)


@tff.tf_computation(tf.int64)
def sales(days):
    return tf.data.Dataset.range(days).map(
        lambda day: collections.OrderedDict(units=day + 1, price=2.5)
    )


@tf.function
def add_up(rows):
    total = 0.0
    for row in rows:
        total += tf.cast(row["units"], tf.float32) * row["price"]
    return total


revenue = tff.tf_computation(lambda rows: add_up(rows), tff.SequenceType(Sale))


@tff.tf_computation(tff.SequenceType(tf.int64))
def first_odd_pairs(numbers):
    return numbers.filter(lambda n: tf.equal(n % 2, 1)).take(3).batch(2)


@tff.federated_computation(tff.type_at_clients(tf.int64))
def total_revenue(days):
    return tff.federated_sum(tff.federated_map(revenue, tff.federated_map(sales, days)))


forever = tff.tf_computation(lambda: tf.data.Dataset.range(4).repeat())
chained = tff.federated_computation(lambda: first_odd_pairs(forever()))
count = tff.tf_computation(lambda rows: rows.reduce(0, lambda n, _: n + 1))
for comp in (sales, revenue, first_odd_pairs, total_revenue, forever, chained):
    print(comp.type_signature)
show("made", sales(2))
show("is a dataset", isinstance(sales(2), tf.data.Dataset))
show("passed on", revenue(sales(3)))
show("list of rows", revenue([collections.OrderedDict(units=2, price=4.0)]))
show("empty list", revenue([]))
show("placed", total_revenue([1, 0, 3]))
show("infinite argument", first_odd_pairs(tf.data.Dataset.range(7, 10).repeat()))
show("infinite result", forever().take(6))
show("infinite between", chained())
show("polymorphic", count(sales(5)))
