"""Inside the executor stack."""

import collections
import inspect
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Function,
    Mistake,
    awaited,
    expect,
    expect_close,
    is_close,
    show,
    traced,
)


class _Given(fl.framework.EagerTFExecutor):
    """A leaf that a trace tells from the notebook's own."""


def chain(answer: Function) -> str:
    vector, x = fl.TensorType(np.float32, [3]), np.array([1, 2, 4], np.float32)
    g = fl.tf_computation(lambda x: (x + 1, x * 10), vector)
    f = fl.tf_computation(lambda a, b: a - b, vector, vector)
    with fl.trace() as trace:
        running = answer(_Given(), f, g, x)
        expect(inspect.iscoroutine(running), "Keep `async def`: the operations must be awaited.")
        got = awaited(running)
    if inspect.iscoroutine(got):
        got.close()
        raise Mistake("It returned an operation that has not run. An `await` is missing.")
    expect(
        not isinstance(got, fl.framework.ExecutorValue),
        "It returned a handle. Which operation brings the numbers out?",
    )
    expect(not is_close(got, np.ones(3)), "That is `f(g(x)[0], x)`. Positions count from 0.")
    expect(not is_close(got, -9 * x), "That is `f(x, g(x)[1])`. Look at the order in the struct.")
    expect_close(got, 9 * x, f"For `g(x) = (x + 1, 10 * x)`, `f(a, b) = a - b` and {show(x)}")

    # A computation that Python calls runs in a context, and is a run of its own.
    events = [event for run in trace.runs if not run.context for event in run.events]
    counts = collections.Counter(event.op for event in events)
    expect(counts["create_call"] >= 2, "The executor should make both calls, not Python.")
    expect(
        all(trace.executors[event.executor].kind == _Given.__name__ for event in events),
        "The result is right, but `chain` should use only the `executor` that it is given.",
    )
    expect(
        counts["compute"] == 1,
        f"The result is right, but the trace has {counts['compute']} computes. "
        "Which operation takes a struct apart where it is?",
    )
    sent = sum(event.bytes or 0 for event in events if event.op == "create_value")
    expect(
        sent == x.nbytes,
        f"`x` has {x.nbytes} bytes, and the trace shows {sent} going in. A handle can be reused.",
    )
    return "The trace shows `x` going in once, and only the result coming out."


def uploads(answer: Function) -> str:
    vector = fl.TensorType(np.float32, [5])
    first = fl.tf_computation(lambda a, b: (a * b)[0], vector, vector)

    @fl.federated_computation(fl.type_at_clients(vector))
    def two_trips(rows: Any) -> Any:
        total = fl.federated_broadcast(fl.federated_sum(rows))
        return fl.federated_max(fl.federated_map(first, (rows, total)))

    def judge(clients: int, hint: str = "") -> None:
        _, trace = traced(two_trips, np.ones((clients, 5), np.float32))
        got, wanted = answer(trace), {"federated_sum": 20 * clients, "federated_max": 4 * clients}
        got = got.to_dict() if hasattr(got, "to_dict") else got
        expect(isinstance(got, Mapping), f"It should return a dict, and it gave {show(got)}.")
        seen = (
            f"Each of {clients} clients sent 5 floats to a sum, and then 1 to a maximum. "
            f"It gave {show(got)}.\n"
        )
        expect("rows" not in got, f"{seen}The argument `rows` went in, not out. Look at `op`.")
        expect(
            got.keys().isdisjoint({"federated_broadcast", "result"}),
            f"{seen}A broadcast and the result do fetch a value, but from whom?",
        )
        expect(
            not is_close(got, {step: 3 * size for step, size in wanted.items()}),
            f"{seen}That is three times too much. How many executors does a value pass on its way "
            "out of a client?",
        )
        expect(is_close(got, wanted), f"{seen}It should give {show(wanted)}. {hint}".strip())

    judge(4)
    with fl.contexts.thread_debug():
        judge(2, "This ran in `%fedlab debug`, with other layers. Which layer is in every stack?")
    with fl.contexts.local(max_fanout=2):
        judge(5, "This ran in a tree of aggregators, which fetch too. Count only the clients.")
    return "It holds for another program, and in stacks with other layers."


def predicted(calls: Any, computes: Any) -> str:
    for guess in (calls, computes):
        expect(isinstance(guess, numbers.Real), f"Give two numbers. Got {show(guess)}.")
    to_celsius = fl.tf_computation(lambda x: (x - 32.0) * 5.0 / 9.0, np.float32)

    @fl.federated_computation(fl.type_at_clients(np.float32))
    def puzzle(readings: Any) -> Any:
        a = fl.federated_map(to_celsius, readings)
        b = fl.federated_map(to_celsius, readings)
        c = fl.federated_map(to_celsius, b)
        fl.federated_min(c)
        return fl.federated_sum(a), fl.federated_max(a), fl.federated_mean(b), fl.federated_min(b)

    _, trace = traced(puzzle, [50.0] * 5)
    rows = trace.to_dataframe().query("kind == 'EagerTFExecutor' and placement == 'clients'")
    counts = rows.op.value_counts()
    if calls != counts["create_call"]:
        hint = {
            5: "The compiler drops calls, but does it merge those that look alike?",
            15: "Does the result depend on every map?",
            20: "When a value is used twice, is it made twice, or is its handle kept?",
        }.get(calls, "Count the maps that run, and remember that each runs on every client.")
        raise Mistake(f"The trace does not have {calls} calls on the clients. {hint}")
    if computes != counts["compute"]:
        hint = {
            10: "Does one aggregation know what another has fetched?",
            25: "Does the result depend on every aggregation?",
        }.get(computes, "Which steps fetch from the clients, and from how many?")
        raise Mistake(
            f"The calls are right, but the trace does not have {computes} computes. {hint}"
        )
    return f"The trace has {calls:g} calls and {computes:g} computes on the clients' leaves."
