"""An AggregationProcess that clips, and the templates' checks."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import attempt, show

Output = tff.templates.MeasuredProcessOutput
vector = tff.TensorType(tf.float32, [2])
initialize = tff.federated_computation(lambda: tff.federated_value(5.0, tff.SERVER))


@tff.tf_computation(vector, tf.float32)
def clip(update, bound):
    return tf.clip_by_norm(update, bound), tf.cast(tf.norm(update) > bound, tf.int32)


@tff.federated_computation(initialize.type_signature.result, tff.type_at_clients(vector))
def step(bound, updates):
    clipped = tff.federated_map(clip, (updates, tff.federated_broadcast(bound)))
    return Output(
        state=tff.federated_map(tff.tf_computation(lambda b: b / 2), bound),
        result=tff.federated_sum(clipped[0]),
        measurements=tff.federated_zip(collections.OrderedDict(n=tff.federated_sum(clipped[1]))),
    )


process = tff.templates.AggregationProcess(initialize, step)
print(process.next.type_signature)
show("weighted", process.is_weighted)
show("measured", isinstance(process, tff.templates.MeasuredProcess))
state = process.initialize()
for _ in range(2):
    output = process.next(state, [[6.0, 8.0], [0.0, 3.0]])
    state = output.state
    show("output", output)


def built(template, initialize_fn, next_fn):
    return lambda: template(initialize_fn, next_fn).state_type


zero = tff.tf_computation(lambda: 0)
tick = tff.tf_computation(lambda n: n + 1, tf.int32)
measured = tff.tf_computation(lambda n: Output(n + 1, n * 2, ()), tf.int32)
to_float = tff.tf_computation(lambda n: tf.cast(n, tf.float32), tf.int32)
attempt("unplaced", built(tff.templates.IterativeProcess, zero, tick))
attempt("unplaced, measured", built(tff.templates.MeasuredProcess, zero, measured))
attempt("state changes type", built(tff.templates.IterativeProcess, zero, to_float))
attempt("initialize has a parameter", built(tff.templates.IterativeProcess, tick, tick))
attempt("Python function", built(tff.templates.IterativeProcess, lambda: 0, tick))
attempt("no measurements", built(tff.templates.MeasuredProcess, zero, tick))
attempt("unplaced aggregation", built(tff.templates.AggregationProcess, zero, measured))
