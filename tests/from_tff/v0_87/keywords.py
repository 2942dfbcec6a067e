"""Keyword arguments, unpacking and polymorphic computations."""

import tensorflow_federated as tff

import collections
import functools

import numpy as np
import tensorflow as tf

from show import attempt, show


@tff.tensorflow.computation(np.float32, np.float32, np.int32)
def compound(capital, rate, years):
    return capital * (1 + rate) ** tf.cast(years, tf.float32)


@tff.tensorflow.computation
def spread(values, around):
    return tf.reduce_max(tf.abs(values - around))


@tff.federated_computation(np.float32, (np.float32, np.int32))
def offer(capital, terms):
    rate, years = terms
    grown = compound(capital, years=years, rate=rate)
    return {"gain": spread(around=capital, values=grown), "total": grown}


@tff.tensorflow.computation(collections.OrderedDict(top=np.int32, bottom=np.int32))
def divide(top, bottom):
    return top // bottom, top % bottom


@tff.federated_computation
def swap(a, b):
    return b, a


seven = tff.tensorflow.computation()(lambda: tf.constant(7))
triple = tff.tensorflow.computation(functools.partial(lambda k, x: k * x, 3), np.int32)
for comp in (compound, offer, divide, seven, triple):
    print(comp.type_signature)
show("mixed", compound(100.0, years=2, rate=0.5))
show("offer", offer(terms=(0.1, 3), capital=1000.0))
show("divide", divide(17, 5))
show("polymorphic", [spread(np.array([1, 9], np.int32), 3), spread(0.5, around=2.0)])
show("swap", swap(1, "one"))
show("partial", triple(seven()))
attempt("argument for none", lambda: seven(1))
attempt("given twice", lambda: compound(1.0, 0.1, 1, capital=2.0))
attempt("returns None", lambda: tff.federated_computation(lambda x: None, np.int32))
