"""The ways to declare a computation's parameters, and to pass its arguments."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import attempt, show


@tff.tf_computation(tf.float32, tf.float32)
def discount(price, rate):
    return price * (1.0 - rate)


@tff.tf_computation((tf.int32, tf.int32))
def span(bounds):
    low, high = bounds
    return high - low


@tff.tf_computation(collections.OrderedDict(width=tf.int32, height=tf.int32))
def area(width, height):
    return width * height


@tff.tf_computation
def doubled(x):
    return x + x


@tff.federated_computation(tf.float32, tf.float32)
def discount_twice(price, rate):
    return discount(rate=rate, price=discount(price, rate))


total = tff.tf_computation(lambda a, b, c: a + b + c, tf.int32, tf.int32, tf.int32)
answer = tff.tf_computation(lambda: 42)
nothing = tff.tf_computation(lambda: ())
for comp in (discount, span, area, discount_twice, total, answer, nothing):
    print(comp.type_signature)
show("positional", discount(80.0, 0.25))
show("keywords", discount(rate=0.5, price=10))
show("twice", discount_twice(100.0, rate=0.1))
show("one tuple", span((3, 11)))
attempt("tuple spread out", lambda: span(3, 11))
show("fields", area(3, height=4))
attempt("fields in a dict", lambda: area(collections.OrderedDict(width=3, height=5)))
show("three", total(1, 2, 3))
show("no parameter", [answer(), nothing()])
show("polymorphic", [doubled(2), doubled(1.5), doubled("ab"), doubled(np.arange(3))])
attempt("too few", lambda: discount(1.0))
attempt("unknown keyword", lambda: discount(1.0, cut=0.5))
attempt("string for a float", lambda: discount("ten", 0.5))
attempt(
    "two types for one parameter",
    lambda: tff.tf_computation(lambda x: x, tf.int32, tf.int32).type_signature,
)
