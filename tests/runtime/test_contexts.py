import asyncio
import concurrent.futures
import gc
import os
import subprocess
import sys
import threading

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import (
    AsyncExecutionContext,
    ExecutionContext,
    get_context_stack,
    local_executor_factory,
)
from tests.support.programs import FLOATS, INTS, mean_root, spin_on_clients, total


@fl.federated_computation
def sevens():
    return fl.federated_sum(fl.federated_broadcast(fl.federated_value(7, fl.SERVER)))


def test_the_default_count_is_used_only_when_no_argument_gives_one():
    with fl.contexts.local(default_num_clients=4), fl.trace() as trace:
        assert (sevens(), total([1, 1])) == (28, 2)
    assert [run.clients_from for run in trace.runs] == ["default_num_clients", "argument 'values'"]


def test_an_unknown_count_warns_at_the_users_line():
    with fl.contexts.local(), pytest.warns(UserWarning, match="default_num_clients") as caught:
        assert sevens() == 0
    assert caught[0].filename == __file__


def test_a_custom_cardinality_inference():
    program = fl.federated_computation(lambda n: sevens(), tf.int32)
    infer = lambda arg, _: {fl.CLIENTS: arg}  # noqa: E731
    with ExecutionContext(local_executor_factory(), cardinality_inference_fn=infer):
        assert program(3) == 21


def test_with_installs_and_closes_and_install_only_installs():
    stack, outer = get_context_stack(), fl.contexts.local()
    before = stack.current
    with stack.install(outer):
        with fl.contexts.thread_debug() as inner:
            assert stack.current is inner
        assert stack.current is outer
    assert stack.current is before
    assert outer.invoke(total, [1]) == 1
    assert repr(inner) == "<fedlab context thread_debug(), closed>"
    with pytest.raises(RuntimeError, match="closed"):
        inner.invoke(total, [1])
    outer.close()


def test_threads_do_not_pile_up():
    before, same = set(threading.enumerate()), fl.tf_computation(lambda x: x, int)
    on_each = fl.federated_computation(lambda x: fl.federated_map(same, x), fl.type_at_clients(int))
    with fl.contexts.local():
        for clients in range(1, 40):
            assert total(on_each([1] * clients)) == clients
        assert 3 <= len(set(threading.enumerate()) - before) <= 10
    assert set(threading.enumerate()) <= before
    fl.contexts.local().invoke(total, [1])  # Never closed.
    gc.collect()
    assert set(threading.enumerate()) <= before


def test_a_blocking_call_works_inside_a_running_loop():
    async def main():
        return total([1, 2])

    assert asyncio.run(main()) == 3


def test_threads_started_in_a_block_use_its_context_and_trace():
    with (
        fl.contexts.thread_debug(),
        fl.trace() as trace,
        concurrent.futures.ThreadPoolExecutor(4) as pool,
    ):
        assert list(pool.map(lambda n: total([1] * n), range(1, 21))) == list(range(1, 21))
    assert {run.context for run in trace.runs} == {"thread_debug()"}
    assert sorted(run.round for run in trace.runs) == list(range(1, 21))


def test_async_calls_overlap_await_their_arguments_and_can_be_cancelled():
    double = fl.tf_computation(lambda x: 2 * x, tf.int32)

    async def main():
        endless = asyncio.ensure_future(spin_on_clients([0, 0, 0, 1]))
        assert await total([double(1), double(double(1))]) == 6
        failed, fine = await asyncio.gather(
            mean_root([-1.0]), mean_root([4.0]), return_exceptions=True
        )
        assert (failed.clients, fine, endless.done()) == ([0], 2.0, False)
        endless.cancel()
        assert await spin_on_clients([0] * 4) == [0] * 4

    with AsyncExecutionContext(local_executor_factory()):
        asyncio.run(main())


def test_debug_runs_clients_in_order_and_python_callbacks_work():
    seen = []

    @fl.tf_computation(tf.int32)
    def note(x):
        return tf.numpy_function(lambda v: seen.append(int(v)) or v, [x], tf.int32)

    program = fl.federated_computation(lambda v: fl.federated_map(note, v), INTS)
    gc.collect()
    with fl.contexts.thread_debug(max_fanout=3), fl.trace() as trace:
        program(list(range(40)))
    assert seen == list(range(40))
    assert {event.thread for event in trace.events} == {"fedlab-runtime"}


def test_printing_clients_print_once_even_if_one_fails(capfd):
    @fl.tf_computation(tf.float32)
    def loud(x):
        tf.print("saw", x)
        tf.Assert(x > 0, [x])
        return x

    with fl.contexts.local(clients_per_thread=3), pytest.raises(fl.ClientError):
        fl.federated_computation(lambda v: fl.federated_map(loud, v), FLOATS)([1.0, 2.0, -3.0])
    assert capfd.readouterr().err.count("[client 0] saw 1") == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fl.contexts.local(max_fanout=1), "`max_fanout` must be at least 2"),
        (lambda: fl.contexts.local(default_num_clients="3"), "must be a whole number"),
        (lambda: fl.contexts.thread_debug(clients_per_thread=0), "must be at least 1"),
        (lambda: fl.contexts.localhost(workers=0), "`workers` must be at least 1"),
        (lambda: fl.contexts.localhost(workers=1000), "at most 64"),
        (lambda: fl.contexts.localhost(timeout=0), "positive number of seconds"),
        (lambda: fl.framework.remote_executor_factory([]), "at least one worker"),
        (lambda: get_context_stack().install("local"), "`context` must be a context"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def python(code):
    clean = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=clean)


def test_importing_starts_nothing():
    done = python(
        "import sys, threading, fedlab as fl\n"
        "fl.Trace, fl.type_at_clients(float)\n"
        "print('tensorflow' in sys.modules, threading.active_count())"
    )
    assert (done.stdout, done.stderr) == ("False 1\n", "")


def test_the_default_context_needs_no_grpc():
    done = python(
        "import sys, fedlab as fl\n"
        "total = fl.federated_computation(fl.federated_sum, fl.type_at_clients(int))\n"
        "print(total([1, 2]), 'grpc' in sys.modules)\n"
        "fl.proto.executor_pb2_grpc.ExecutorGroupStub"
    )
    assert (done.stdout, done.stderr) == ("3 False\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="There, the log level cannot be changed later.")
def test_a_callback_that_calls_a_computation_is_an_error_and_no_hang():
    @fl.tf_computation(tf.int32)
    def calls_back(x):
        return tf.numpy_function(lambda v: total([v]), [x], tf.int32)

    with fl.contexts.thread_debug() as context:
        fl.framework.set_default_context(context)
        try:
            with pytest.raises(fl.ComputationError, match="called from a Python step, a callback"):
                calls_back(1)
        finally:
            fl.framework.set_default_context(None)


def test_a_batch_blames_only_the_clients_whose_random_check_failed():
    @fl.tf_computation(tf.float32)
    def risky(chance):
        tf.Assert(tf.random.uniform([]) >= chance, ["unlucky"])
        return chance

    program = fl.federated_computation(lambda v: fl.federated_map(risky, v), FLOATS)
    blamed = set()
    with fl.contexts.local(clients_per_thread=4):
        for _ in range(40):
            try:
                program([0.0, 0.5, 0.0, 0.0])
            except fl.ClientError as error:
                blamed.update(error.clients)
    assert blamed == {1}


def test_a_generator_dataset_outlives_the_call_that_returned_it():
    double = fl.tf_computation(lambda data: data.map(lambda x: 2 * x), fl.SequenceType(tf.int32))
    spec = tf.TensorSpec([], tf.int32)
    result = double(tf.data.Dataset.from_generator(lambda: [1, 2], output_signature=spec))
    gc.collect()
    assert list(result.as_numpy_iterator()) == [2, 4]


def test_with_contexts_runs_a_test_in_each_and_names_the_one_that_failed():
    seen = []

    @fl.test.with_contexts(
        ("three", lambda: fl.contexts.local(default_num_clients=3)),
        ("four", lambda: fl.contexts.reference(default_num_clients=4)),
    )
    def check(expected):
        seen.append(get_context_stack().current)
        assert sevens() == expected

    with pytest.raises(AssertionError) as caught:
        check(21)
    assert caught.value.__notes__ == ["In the context 'four'."]
    assert ["closed" in repr(context) for context in seen] == [True, True]


def test_every_tff_name_for_a_local_context_makes_one_that_works():
    for module in (fl.backends.native, fl.backends.test, fl.backends.reference, fl.backends.xla):
        for name in module.__all__:
            if name.startswith("set_") and "remote" not in name:
                getattr(module, name)(default_num_clients=2)
                with get_context_stack().current:
                    result = sevens()
                    assert (asyncio.run(result) if "async" in name else result) == 14, name
    fl.framework.set_default_context(None)


def test_devices_are_used_and_calls_are_quiet_even_if_tensorflow_was_imported_first():
    """It is quicker with no Keras and no collections. JAX must come: that sets the log level."""
    done = python("""
import gc, sys; gc.disable(); sys.modules["keras.src.optimizers"] = None; import tensorflow as tf
print("imported", file=sys.stderr)
import fedlab as fl
from fedlab.framework import *
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4)
devices = tf.config.list_logical_devices("CPU")
class Noting(EagerTFExecutor):
    async def create_call(self, fn, arg=None):
        result = await super().create_call(fn, arg)
        seen.append(result.internal_representation.device[-1])
        return result
negate = fl.tf_computation(lambda x: -x)
program = fl.federated_computation(lambda v: fl.federated_sum(fl.federated_map(negate, v)), fl.type_at_clients(int))
seen = []
with ExecutionContext(local_executor_factory(0, None, None, devices[3], devices[1:3], leaf_executor_fn=Noting)):
    print(program([1, 2, 3]), *sorted(seen))
with fl.backends.native.create_local_execution_context(client_tf_devices=devices[1:3]), fl.trace() as trace:
    print(program([1] * 40))
print(sorted({e.detail for e in trace.executors.values() if "CPU" in e.detail}))
try: fl.tf_computation(lambda i: tf.gather([1], i), tf.int32)(5)
except fl.ComputationError as error: print(error)
""")  # noqa: E501
    assert done.stderr.endswith("imported\n")
    assert done.stdout.splitlines() == [
        *("-6 1 1 2 3 3 3", "-40", "['/device:CPU:1', '/device:CPU:2']"),
        *("lambda failed: indices = 5 is not in [0, 1)", "It failed at <string>, line 22"),
    ]
    with pytest.raises(ValueError, match="no device 'GPU:9'"):
        local_executor_factory(server_tf_device="GPU:9")
