"""One computation in several contexts, the async one among them."""

import tensorflow_federated as tff

import asyncio

import tensorflow as tf

from show import show

native = tff.backends.native


@tff.federated_computation(tff.type_at_server(tf.int32))
def times_clients(x):
    return tff.federated_sum(tff.federated_broadcast(x))


@tff.federated_computation(tff.type_at_clients(tf.float32), tff.type_at_clients(tf.float32))
def mean(values, weights):
    return tff.federated_mean(values, weights)


values = [float(n) for n in range(7)]
native.set_local_python_execution_context(default_num_clients=5, max_fanout=2)
show("deep", [times_clients(3), mean(values, values)])
native.set_local_python_execution_context(default_num_clients=4, clients_per_thread=3)
show("batched", [times_clients(3), mean(values, values)])
debugging = native.create_thread_debugging_execution_context(default_num_clients=2)
with tff.framework.get_context_stack().install(debugging):
    show("installed", [tff.framework.get_context_stack().current is debugging, times_clients(3)])
show("restored", times_clients(3))


@tff.test.with_context(lambda: native.create_local_python_execution_context(default_num_clients=6))
def check(x):
    show("with_context", times_clients(x))


check(2)
native.set_local_async_python_execution_context(default_num_clients=3)


async def main():
    show("gathered", await asyncio.gather(times_clients(1), mean([1.0, 4.0], [2.0, 1.0])))
    show("chained", await times_clients(times_clients(2)))


asyncio.run(main())
