"""Drives executors through their interface."""

import tensorflow_federated as tff

import asyncio
import collections

import tensorflow as tf

from show import attempt, show

framework = tff.framework
scale = tff.tf_computation(lambda x, k: (x * k, k), tf.float32, tf.float32)
clients_type = tff.type_at_clients(tf.int32)
total = tff.federated_computation(tff.federated_sum, clients_type)
twice = tff.federated_computation(lambda x: scale(*scale(x, 3.0))[0], tf.float32)


async def leaf(executor):
    function = await executor.create_value(scale, scale.type_signature)
    x, k = await asyncio.gather(*(executor.create_value(v, tf.float32) for v in (1.5, 4.0)))
    argument = await executor.create_struct(collections.OrderedDict(x=x, k=k))
    result = await executor.create_call(function, argument)
    first = await executor.create_selection(result, 0)
    print(function.type_signature, argument.type_signature, result.type_signature)
    show("is a value", isinstance(first, framework.ExecutorValue))
    show("selected", await first.compute())
    show("whole", await result.compute())


async def call(executor, comp, value, value_type):
    function = await executor.create_value(comp, comp.type_signature)
    result = await executor.create_call(function, await executor.create_value(value, value_type))
    show(str(result.type_signature), await result.compute())


asyncio.run(leaf(framework.EagerTFExecutor()))
threaded = framework.ThreadDelegatingExecutor(framework.EagerTFExecutor())
asyncio.run(leaf(threaded))
asyncio.run(call(framework.ReferenceResolvingExecutor(threaded), twice, 2.0, tf.float32))
threaded.close()
stack = framework.local_executor_factory().create_executor({tff.CLIENTS: 3})
asyncio.run(call(stack, total, [1, 2, 3], clients_type))
strategy = framework.FederatedResolvingStrategy.factory(
    {
        tff.SERVER: framework.EagerTFExecutor(),
        tff.CLIENTS: [framework.EagerTFExecutor() for _ in range(2)],
    }
)
federating = framework.FederatingExecutor(strategy, framework.EagerTFExecutor())
resolving = framework.ReferenceResolvingExecutor(federating)
asyncio.run(call(resolving, total, [10, 20], clients_type))
attempt("not a function", lambda: asyncio.run(call(resolving, total, [1.5, 2.5], tf.bool)))
