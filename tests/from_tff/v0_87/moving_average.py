"""A weighted AggregationProcess, used inside an IterativeProcess."""

import tensorflow_federated as tff

import collections

import numpy as np

from show import show

floats = tff.FederatedType(np.float32, tff.CLIENTS)
blend = tff.tensorflow.computation(lambda old, new: 0.5 * old + 0.5 * new)
start = tff.federated_computation(lambda: tff.federated_value(0.0, tff.SERVER))


@tff.federated_computation(start.type_signature.result, floats, floats)
def smooth(state, value, weight):
    average = tff.federated_map(blend, (state, tff.federated_mean(value, weight)))
    return tff.templates.MeasuredProcessOutput(
        state=average, result=average, measurements=tff.federated_value((), tff.SERVER)
    )


smoother = tff.templates.AggregationProcess(start, smooth)
State = collections.namedtuple("State", "rounds smoother")
increment = tff.tensorflow.computation(lambda n: n + 1)


@tff.federated_computation
def initialize():
    return tff.federated_zip(State(tff.federated_value(0, tff.SERVER), smoother.initialize()))


@tff.federated_computation(initialize.type_signature.result, floats)
def next_round(state, values):
    output = smoother.next(state.smoother, values, weight=tff.federated_value(2.0, tff.CLIENTS))
    new_state = State(tff.federated_map(increment, state.rounds), output.state)
    return tff.federated_zip(new_state), collections.OrderedDict(level=output.result)


process = tff.templates.IterativeProcess(initialize, next_round)
print(smoother.is_weighted, smoother.next.type_signature)
print(process.state_type, process.next.type_signature)
show("alone", smoother.next(4.0, [1.0, 3.0], [1.0, 1.0]))
state = process.initialize()
for values in ([8.0], [2.0, 6.0, 10.0]):
    state, metrics = process.next(state, values)
    show("round", (state, metrics))
show("edited", process.next(tff.structure.update_struct(state, rounds=100), [1.0]))
