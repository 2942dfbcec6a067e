import concurrent.futures
import contextlib
import sys
import time

import tensorflow as tf

import fedlab as fl
from tests.support.programs import INTS

ROWS = fl.SequenceType(tf.int32)


@fl.federated_computation(fl.type_at_clients(ROWS))
def sums(data):
    return fl.sequence_sum(data)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def open_files(process):
    """How many files, pipes and sockets it has open."""
    return process.num_handles() if sys.platform == "win32" else process.num_fds()


def installed(context):
    return fl.framework.get_context_stack().install(context)


def view(workers, **options):
    """Another driver's context on the same processes."""
    tokens = [worker._token for worker in workers]
    return fl.contexts.remote([worker.address for worker in workers], token=tokens, **options)


def processes(trace):
    """Those of the attempt that gave the result, without the driver."""
    began = trace.runs[-1].spans[-1].start
    used = {event.executor for event in trace.runs[-1].events if event.start >= began}
    return {trace.executors[executor].process for executor in used} - {"driver"}


def attempts(trace):
    return [span.error for span in trace.runs[-1].spans if span.name == "invoke"]


def _sleep_in_graph(seconds):
    element = {"output_types": [tf.int64], "output_shapes": [[]]}
    one = tf.raw_ops.RangeDataset(start=0, stop=1, step=1, **element)
    microseconds = round(seconds * 1e6)
    slow = tf.raw_ops.SleepDataset(input_dataset=one, sleep_microseconds=microseconds, **element)
    tf.raw_ops.DatasetToSingleElement(dataset=slow, **element)


@contextlib.contextmanager
def held_up(folder, meanwhile):
    """Gives a sum in which the client that holds 1 stays busy until `meanwhile` has run."""
    began, go_on = folder / "began", folder / "go on 0"

    @fl.tf_computation(tf.int32)
    def wait(x):
        if x == 1:
            tf.io.write_file(str(began), "")
            found = tf.constant(0)
            while found == 0:  # The name depends on `found`, or the look would be folded away.
                name = go_on.as_posix().removesuffix("0") + tf.strings.as_string(found)
                found = tf.size(tf.io.matching_files(name))
                _sleep_in_graph(0.02)
            x *= found
        return x

    def interfere():
        try:
            assert eventually(began.exists)
            meanwhile()
        finally:
            go_on.touch()

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        interfering = thread.submit(interfere)
        yield fl.federated_computation(lambda v: fl.federated_sum(fl.federated_map(wait, v)), INTS)
        interfering.result()
