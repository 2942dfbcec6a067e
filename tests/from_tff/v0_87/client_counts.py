"""Default client counts, the async context and with_context."""

import tensorflow_federated as tff

import asyncio

import numpy as np

from show import attempt, show

native = tff.backends.native
one = tff.tensorflow.computation(lambda: 1)


@tff.federated_computation
def roll_call():
    present = tff.federated_eval(one, tff.CLIENTS)
    return present, tff.federated_sum(present)


@tff.federated_computation(tff.FederatedType(np.int32, tff.CLIENTS, all_equal=True))
def shared(x):
    return x, tff.federated_sum(x)


@tff.federated_computation(tff.FederatedType(np.int32, tff.CLIENTS))
def with_roll_call(xs):
    return tff.federated_sum(xs), roll_call()[1]


print(roll_call.type_signature, shared.type_signature)
native.set_sync_local_cpp_execution_context(default_num_clients=3)
show("default", roll_call())
attempt("all equal", lambda: shared(5))
show("arguments win", with_roll_call([4, 5]))
attempt("no clients", lambda: with_roll_call([]))
attempt("not a list", lambda: with_roll_call(4))


@tff.test.with_context(
    lambda: native.create_sync_local_cpp_execution_context(
        default_num_clients=2, max_concurrent_computation_calls=1
    )
)
def in_pairs():
    return roll_call()


show("with_context", in_pairs())


async def main():
    context = native.create_async_local_cpp_execution_context(default_num_clients=4)
    with tff.framework.get_context_stack().install(context):
        show("async", await asyncio.gather(roll_call(), with_roll_call([1, 2, 3])))


asyncio.run(main())
