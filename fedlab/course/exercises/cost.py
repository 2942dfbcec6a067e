"""What a round costs. Every judge takes its bytes from a trace."""

import numbers
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Function,
    Mistake,
    bytes_up,
    expect,
    expect_close,
    expect_types,
    show,
    traced,
)
from fedlab.graphs import tf

_DELTA = fl.TensorType(np.float32, [64, 10])
_MOST_BYTES, _MOST_ERROR = 340, 0.15


def _measure(value: Any) -> tuple[fl.Type, int]:
    """Its type, and what a client sends to have it summed."""
    value_type = fl.types.type_from_tensors(value)
    total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(value_type))
    return value_type, bytes_up(traced(total, [value])[1])


def bytes_of(answer: Function) -> str:
    layer = {"kernel": np.ones((7, 3), np.float16), "bias": np.ones(3, np.float64)}
    for value, hint in (
        (np.ones((5, 3, 2), np.float32), "How many numbers is that, and how large is each?"),
        (np.ones(9, np.float16), "Are all numbers of one size?"),
        (np.ones(4, np.int8), "Ask the NumPy dtype for its size."),
        (np.int64(1), "A scalar is one number, though its shape is empty."),
        (layer, "Every field travels."),
        ({"layers": [layer, layer], "steps": np.int32(1)}, "A field may be a struct itself."),
    ):
        value_type, sent = _measure(value)
        try:
            got = answer(value_type)
        except AttributeError as error:
            raise Mistake(f"For `{value_type}` it raised: {error}. {hint}") from error
        got = got.numpy() if tf.is_tensor(got) else got
        expect(isinstance(got, numbers.Real), f"It should give a number, and gave {show(got)}.")
        expect(got != 8 * sent, f"For `{value_type}` it gave {got}. Those are bits.")
        expect(got == sent, f"For `{value_type}` it gave {got}, and the trace has {sent}. {hint}")
    return "You can now predict what a program sends, without running it."


def _decoded_sum(encode: Any, decode: Any) -> Any:
    """A computation in which the codes cross, and nothing else does."""

    @fl.tf_computation(_DELTA)
    def compress(delta: Any) -> Any:
        return encode(delta)

    @fl.tf_computation(_DELTA, compress.type_signature.result)
    def accumulate(total: Any, code: Any) -> Any:
        delta = tf.convert_to_tensor(decode(code))
        expect(
            delta.dtype == tf.float32 and delta.shape.is_compatible_with(total.shape),
            f"`decode` should give a `{_DELTA}`, and gives a "
            f"`{fl.TensorType(delta.dtype, delta.shape)}`.",
        )
        return total + tf.ensure_shape(delta, total.shape)

    merge = fl.tf_computation(lambda left, right: left + right, _DELTA, _DELTA)
    report = fl.tf_computation(lambda total: total, _DELTA)

    @fl.federated_computation(fl.type_at_clients(_DELTA))
    def send(deltas: Any) -> Any:
        codes, zero = fl.federated_map(compress, deltas), np.zeros((64, 10), np.float32)
        return fl.federated_aggregate(codes, zero, accumulate, merge, report)

    return send


def half_a_byte(encode: Function, decode: Function) -> str:
    send, rng = _decoded_sum(encode, decode), np.random.default_rng(0)
    worst, most = 0.0, 0
    for spread, low, high, kind in (
        (1.0, -2.5, 2.5, ""),
        (0.001, -2.5, 2.5, "are near 0.001"),
        (50.0, -2.5, 2.5, "are near 50"),
        (1.0, -2.5, 1.8, "reach farther below zero than above"),
        (1.0, -1.8, 2.5, "reach farther above zero than below"),
    ):
        # Without the far tails, so that 15 levels about zero do as well as 16 over the range.
        delta = (spread * rng.normal(size=(64, 10)).clip(low, high)).astype(np.float32)
        got, trace = traced(send, {"ann": delta})
        if (sent := bytes_up(trace)) > _MOST_BYTES:
            raise Mistake(
                f"The client sent {sent:,} bytes, and may send {_MOST_BYTES}. How many bits does "
                "that leave for each of 640 numbers, and how many does your dtype take?",
                trace.server_view(),
            )
        error = float(np.linalg.norm(got - delta) / np.linalg.norm(delta))
        if kind:
            hint = f"It did well on numbers from -2.5 to 2.5, but these {kind}."
        elif error < 2 * _MOST_ERROR:
            hint = "That is close. Are all levels in use, and does a number go to the nearest?"
        else:
            hint = "Try `decode(encode(delta))`: does every number come back, and to its place?"
        expect(
            error <= _MOST_ERROR,
            f"{sent} bytes is few enough, but the delta came back {error:.0%} off. {hint}",
        )
        worst, most = max(worst, error), max(most, sent)
    return f"{most} bytes in place of 2,560, and at most {worst:.0%} off."


def _load_at_root(trace: fl.Trace) -> int:
    """What the top level's server was given. It is the one leaf there that no group holds."""
    executors = trace.executors

    def depth(executor: str | None) -> int:
        return 0 if executor is None else 1 + depth(executors[executor].parent)

    servers = (
        key
        for key, record in executors.items()
        if record.placement == "server" and record.kind == "EagerTFExecutor"
    )
    root = min(servers, key=depth)
    given = (e for e in trace.events if e.executor == root and e.op == "create_value")
    return sum(event.bytes or 0 for event in given)


def top_three(answer: fl.Computation) -> str:
    expect_types(answer, fl.type_at_clients(np.float32))
    start = "What does a total hold before the first client? A score can be any number."
    for scores, hint in (
        ([2.0, 9.0, 4.0, 7.0, 1.0], "Give the three highest, in falling order."),
        ([-3.0, -1.0, -8.0, -2.0], start),
        ([-3e20, -1e20, -2e20], start),
        ([5.0, 1.0, 5.0, 3.0], "Two clients may have the same score."),
    ):
        expect_close(answer(scores), sorted(scores)[:-4:-1], f"For scores of {scores}", hint)

    loads = {}
    with fl.contexts.local(max_fanout=3):
        # The best three are: equal, in three groups; in one group; unequal, in three groups.
        for scores in (
            [-1.0, -4.0, -5.0, -6.0, -1.0, -7.0, -8.0, -9.0, -1.0],
            [1.0, 2.0, 3.0, 8.0, 9.0, 7.0, 4.0, 5.0, 6.0],
            [n % 9 + n / 32 for n in range(27)],
        ):
            got, trace = traced(answer, scores)
            case = f"In a tree over {len(scores)} clients, with scores of {show(scores)},"
            hint = "It is right without a tree. Which part runs only in one?"
            expect_close(got, sorted(scores)[:-4:-1], case, hint)
            loads[len(scores)] = _load_at_root(trace)
    expect(
        loads[27] <= loads[9],
        f"The scores are right, but the root took in {loads[9]} bytes for 9 clients, and "
        f"{loads[27]} for 27. What does a total keep that can never matter?",
    )
    return f"The root took in {loads[27]} bytes for 27 clients, which is no more than for 9."
