"""Write your own executor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import fedlab as fl
from fedlab import conformance
from fedlab.course.judging import (
    Mistake,
    awaited,
    context_with,
    expect,
    expect_close,
    is_close,
    show,
    traced,
)
from fedlab.framework import EagerTFExecutor, Executor, ExecutorValue

_LIMIT = 6
_MOST_TRIES = 20


class _Endless(BaseException):
    """Ends a loop that would go on for ever, even if it catches every `Exception`."""


class _Shaky(EagerTFExecutor):
    """Its calls raise these errors, one each, and then work."""

    def __init__(self, errors: Sequence[Exception]) -> None:
        super().__init__()
        self.errors, self._tries = list(errors), 0

    async def create_call(self, fn: Any, arg: Any = None) -> Any:
        self._tries += 1
        if self._tries > _MOST_TRIES:
            raise _Endless
        if self.errors:
            raise self.errors.pop(0)
        return await super().create_call(fn, arg)


def patient(answer: type) -> str:
    double = fl.tf_computation(lambda x: 2 * x, np.float32)

    async def call(executor: Executor) -> Any:
        function, argument = await executor.create_value(double), await executor.create_value(4.0)
        try:
            result = await executor.create_call(function, argument)
        except (OSError, MemoryError, ValueError) as error:
            return error
        except _Endless:
            raise Mistake(f"It was still trying after {_MOST_TRIES} tries. What ends it?") from None
        expect(
            isinstance(result, ExecutorValue),
            f"`create_call` returned {show(result)}. It must return a handle or raise an error, "
            "also when it gives up.",
        )
        expect(
            type(result) is type(argument),
            "`create_call` returned the target's own handle, which the next operation cannot "
            "unwrap. `Relay` wraps each handle on the way up.",
        )
        return await result.compute()

    async def call_with_nothing(executor: Executor) -> Any:
        function = await executor.create_value(fl.tf_computation(lambda: 8.0))
        try:
            return await (await executor.create_call(function)).compute()
        except AttributeError as error:
            raise Mistake(
                f"For a function that takes no argument, `arg` is `None`, and it raised: {error}"
            ) from None

    def attempt(executor: Executor) -> tuple[Any, int]:
        got, trace = traced(awaited, call(executor))
        return got, len(trace.to_dataframe().query("kind == '_Shaky' and op == 'create_call'"))

    lost = ConnectionError("the line dropped")
    for failures in (0, 1, 2):
        got, tries = attempt(answer(_Shaky([lost] * failures)))
        expect(
            not isinstance(got, Exception),
            f"It gave up after try {tries}, and try {failures + 1} would have worked.",
        )
        expect_close(got, 8.0, "For twice 4")
        expect(
            tries == failures + 1, f"Try {failures + 1} worked, and the trace has {tries} tries."
        )
    layer = answer(target := _Shaky([]))
    for _ in range(2):
        target.errors = [lost] * 2
        got, tries = attempt(layer)
    expect(
        is_close(got, 8.0),
        f"In a second call it gave up after try {tries}. Each call gets three tries of its own.",
    )
    got, tries = attempt(answer(_Shaky([lost] * 10)))
    expect(tries == 3, f"With a target that kept failing, the trace has {tries} tries, not 3.")
    expect(isinstance(got, ConnectionError), f"After three failures it gave {show(got)}.")
    for errors in (
        [MemoryError("the model is too large")],
        [PermissionError("the token is wrong")],
        [TimeoutError("the function never ends")],
        [ValueError("the shapes do not fit")],
        [lost, MemoryError("the model is too large")],
    ):
        got, tries = attempt(answer(_Shaky(errors)))
        case = "After a `ConnectionError`, a" if errors[0] is lost else "A"
        expect(
            got is errors[-1],
            f"{case} `{type(errors[-1]).__name__}` did not come through, and the trace has "
            f"{tries} tries. Which errors do you catch?",
        )
    got = awaited(call_with_nothing(answer(_Shaky([lost]))))
    expect_close(got, 8.0, "For a function that takes no argument and gives 8,")
    return "It tries again when that can help, and never hides an error."


def gate(answer: type) -> str:
    async def refusal(executor: Executor, value: Any, value_type: Any) -> ValueError | None:
        try:
            handle = await executor.create_value(value, value_type)
        except ValueError as error:
            raise Mistake(f"It refused a value on its way in, which is allowed: {error}") from None
        try:
            got = await handle.compute()
        except ValueError as error:
            return error
        is_struct = isinstance(value_type, fl.StructType)
        expect(
            got is not None and isinstance(got, fl.structure.Struct) == is_struct,
            f"`compute` gave {show(got)}. Return the value as it is, or raise an error.",
        )
        return None

    def judge(
        value: Any, value_type: Any, may_leave: bool, what: str, hint: str, limit: int = _LIMIT
    ) -> None:
        executor = answer(EagerTFExecutor(), limit)
        error = awaited(refusal(executor, value, fl.to_type(value_type)))
        did = f"refused {what} ({error})" if error else f"let out {what}"
        expect((error is None) == may_leave, f"With a limit of {limit} it {did}. {hint}")
        if may_leave:
            expect(
                not awaited(refusal(executor, value, fl.to_type(value_type))),
                f"With a limit of {limit} it let out {what} once, but not twice. The limit is for "
                "each value.",
            )

    def ones(*shape: int) -> Any:
        return np.ones(shape, np.float32)

    number, vector = np.float32, (np.float32, [None])
    judge(ones(), number, True, "one number", "Compare the size with `self.limit`.")
    judge(ones(7), (number, [7]), False, "7 numbers", "Which operation brings numbers out?")
    judge(ones(6), (number, [6]), True, "6 numbers", "A value of just the limit may leave.")
    judge(ones(3, 3), (number, [3, 3]), False, "a 3 by 3 matrix", "Count numbers, not rows.")
    for size, may_leave in ((2, True), (9, False)):
        what = f"a `float32[?]` of {size} numbers"
        judge(ones(size), vector, may_leave, what, "A type need not tell the size.")
    for size, may_leave in ((2, True), (4, False)):
        judge(
            {"bias": ones(size), "layers": [ones(size), ones()]},
            {"bias": vector, "layers": [vector, number]},
            may_leave,
            f"a nested struct of {size} + {size} + 1 numbers",
            "Its fields count together, at every depth.",
        )
    judge([1.0] * 50, fl.SequenceType(number), False, "a dataset", "It is not one number.")
    judge([1.0], fl.SequenceType(number), False, "a short dataset", "Counting one may never end.")

    judge(
        {"rows": [1.0] * 50, "count": ones()},
        {"rows": fl.SequenceType(number), "count": number},
        False,
        "a struct that holds a dataset",
        "Look at each field.",
    )
    judge(
        np.zeros(7, np.int8), (np.int8, [7]), False, "7 `int8` zeros", "Count numbers, not bytes."
    )
    judge(ones(20), (number, [20]), True, "20 numbers", "Use the `limit` that it is given.", 20)

    twice = fl.tf_computation(lambda rows: 2 * rows, vector)
    first = fl.tf_computation(lambda rows: rows[0], vector)

    @fl.federated_computation(fl.type_at_clients(vector))
    def in_a_stack(rows: Any) -> Any:
        return fl.federated_sum(fl.federated_map(first, fl.federated_map(twice, rows)))

    with context_with(lambda leaf: answer(leaf, _LIMIT)):
        try:
            got = in_a_stack([ones(100)] * 5)
        except (ValueError, fl.ClientError) as error:
            raise Mistake(
                "In a stack, it stopped a program that takes only one number from each client. "
                f"Large values may be made and worked on.\n{error}"
            ) from None
    expect_close(got, 10.0, "In a stack, for a sum of five 2s,")
    return "Large values come in and are worked on, and only small ones leave."


def remembering(answer: type) -> str:
    def scaled_sum(factor: float) -> Any:
        @fl.tf_computation(np.float32)
        def scale(x: Any) -> Any:
            return factor * x

        return fl.federated_computation(
            lambda x: fl.federated_sum(fl.federated_map(scale, x)), fl.type_at_clients(np.float32)
        )

    doubled, tripled = scaled_sum(2), scaled_sum(3)
    with context_with(answer):
        expect_close(doubled([1.0, 4.0]), 10.0, "For the sum of twice 1 and twice 4")
        got = tripled([1.0, 4.0])
        expect(
            not is_close(got, 10.0),
            "It ran `2 * x` in place of `3 * x`. The two have one name and one type. What else "
            "does `create_value` have to tell them apart?",
        )
        expect_close(got, 15.0, "For the sum of three times 1 and three times 4")
        got, trace = traced(doubled, [2.0, 5.0])
        expect_close(got, 14.0, "In a later round, for the sum of twice 2 and twice 5,")
    expect(
        not _times_sent(trace),
        "The results are right, but the saving is gone: in the trace of a later round, a leaf is "
        "sent a function that it has had before.",
    )
    with context_with(answer):
        _, trace = traced(doubled, [2.0, 5.0])
    expect(
        _times_sent(trace) == 2,
        "New executors did not send a function to their own targets, and used a handle of another "
        "target. Each executor needs a memory of its own, made in `__init__`.",
    )
    try:
        report = conformance.check_executor(lambda: answer(EagerTFExecutor()))
    except conformance.ConformanceError as error:
        case, failure = next(iter(error.report.failed.items()))
        raise Mistake(f"It fails the conformance kit, first in `{case}`: {failure}") from None
    return f"It sends each function once, and passes {len(report.passed)} cases of the kit."


def _times_sent(trace: fl.Trace) -> int:
    """How often a leaf was sent the function `scale`."""
    sent = trace.to_dataframe().query("kind == 'EagerTFExecutor' and op == 'create_value'")
    return int((sent.label == "scale").sum())
