"""Counts executor operations with Python's profiler, which owes nothing to fedlab's tracing."""

import collections
import dis
import functools
import os
import runpy
import sys
import threading

OPS = {"create_value", "create_call", "create_struct", "create_selection", "compute"}


@functools.cache
def _first_instruction(code):
    return next(i.offset for i in dis.get_instructions(code) if i.opname == "RESUME")


def watch(report):
    """Calls `report(class name, operation)` for each one, on threads that start from now on."""

    def profile(frame, event, _):
        code = frame.f_code
        # A coroutine reports a "call" each time that it resumes.
        if event == "call" and code.co_name in OPS and frame.f_lasti <= _first_instruction(code):
            bases = {base.__name__ for base in type(frame.f_locals.get("self")).__mro__}
            if bases & {"Executor", "ExecutorValue"}:
                kind = type(frame.f_locals["self"]).__name__
                report(EXECUTOR_OF_VALUE.get(kind, kind), code.co_name)

    threading.setprofile(profile)
    sys.setprofile(profile)


def stop():
    threading.setprofile(None)
    sys.setprofile(None)


def watch_into_file(folder):
    """For a worker process: one line for each operation, once fedlab's own threads start."""
    descriptor = os.open(os.path.join(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT)
    watch(lambda kind, op: os.write(descriptor, f"{kind} {op}\n".encode()))
    sys.setprofile(None)  # Profiling the import of TensorFlow would take long.


def read_file(path):
    return collections.Counter(tuple(line.split()) for line in path.read_text().splitlines())


EXECUTOR_OF_VALUE = {
    "EagerValue": "EagerTFExecutor",
    "ForwardedValue": "ThreadDelegatingExecutor",
    "ResolvedValue": "ReferenceResolvingExecutor",
    "FederatingValue": "FederatingExecutor",
    "RemoteValue": "RemoteExecutor",
}

if __name__ == "__main__":
    watch_into_file(os.environ["CENSUS_FOLDER"])
    runpy.run_module("fedlab.workers.child", run_name="__main__")
