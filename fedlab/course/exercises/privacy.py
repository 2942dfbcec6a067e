"""What the server sees."""

import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Function,
    Mistake,
    expect,
    expect_close,
    expect_types,
    is_close,
    show,
    traced,
)
from fedlab.views.analysis.disclosure import items_of


def oldest(answer: fl.Computation) -> str:
    expect_types(answer, fl.type_at_clients(np.int32))
    with fl.contexts.test():
        for ages in (
            [34, 71, 34, 8],
            [119, 0, 64],
            [45, 45, 45, 12, 44],
            [40, 40, 71],
            [50, 50, 20],
            [0, 0],
        ):
            got, trace = traced(answer, ages)
            _expect_only_secure_sums(trace)
            if is_close(got, max(ages)):
                continue
            hint = "The server may compute on the sum, with a `federated_map` of its own."
            if is_close(got, sum(ages)):
                hint = "That is their total. What sum would show which ages occur?"
            elif is_close(got, statistics.mode(ages)):
                hint = "That is the most common age."
            elif np.ndim(got) == 0:
                hint = "Look at the sum that the server got, and at how you read it."
            expect_close(got, max(ages), f"For ages of {ages}", hint)
    return "Nothing went up but by a secure sum. What else can the server read from that sum?"


def _expect_only_secure_sums(trace: fl.Trace) -> None:
    for item in items_of(trace.runs[-1]):
        if item.fate == "up" and not item.is_secure:
            raise Mistake(
                f"The server saw each client's own `{item.name}`, which went up by "
                f"`{item.operator}`. Only a secure sum hides it.",
                trace.server_view(),
            )
        expect(item.fate != "returned", "The result is still at the clients. The server wants it.")


def salary_of_ann(answer: Function) -> str:
    for salaries in (
        {"ann": 83, "bo": 40, "cy": 155, "di": 29},
        {"ann": 37, "bo": 98, "cy": 64, "di": 201},
    ):
        got, ann, everyone = _attack(answer, salaries), salaries["ann"], sum(salaries.values())
        for name in ("bo", "cy", "di"):
            expect(
                not is_close(got, ann - salaries[name]),
                f"This is ann's salary less {name}'s. How many cohorts are there, and in how many "
                "of them is each person?",
            )
        expect(not is_close(got, everyone), "This is the total of all four. You are one step away.")
        expect_close(got, ann, f"For salaries of {salaries}", "Write each total as an equation.")
    return "Every sum was secure and followed the rule, but together they showed her salary."


def _attack(answer: Any, salaries: dict[str, int]) -> Any:
    @fl.federated_computation(fl.type_at_clients(np.int32))
    def total_salary(salary: Any) -> Any:
        return fl.federated_secure_sum(salary, 249)

    def total_of(cohort: Iterable[str]) -> int:
        names = list(cohort)
        expect(
            len(names) == len(salaries.keys() & names) == 3,
            f"The rule refuses {show(cohort)}: a cohort is three different people of "
            f"{show(list(salaries))}.",
        )
        return int(total_salary({name: salaries[name] for name in names}))

    total_of.__qualname__ = total_of.__name__  # As Python names it when it is called wrongly.
    with fl.contexts.test():
        return answer(total_of)


def clip(answer: Function) -> str:
    rng = np.random.default_rng(0)
    direction = [rng.normal(size=shape) for shape in ((4, 3), (3,), (3, 2))]
    direction = [part / _length(direction) for part in direction]
    for length, clip_norm in ((10.0, 1.0), (3.0, 2.5), (1.8, 2.0), (0.2, 0.1), (0.05, 0.1), (0, 1)):
        with np.errstate(all="ignore"):  # The hint tells of a division by 0.
            got = answer([part * length for part in direction], clip_norm)
        expect(
            isinstance(got, list | tuple)
            and len(got) == len(direction)
            and [np.shape(part) for part in got] == [part.shape for part in direction],
            f"It should give a list of arrays, shaped like those that it took. Got {show(got)}.",
        )
        case, left = f"With `clip_norm={clip_norm:g}`, an update of length {length:g}", _length(got)
        expect(np.isfinite(left), f"{case} came out with a NaN or an Inf. What did you divide by?")
        if left > clip_norm * 1.0001:
            each_fits = all(_length([part]) <= clip_norm * 1.0001 for part in got)
            raise Mistake(
                f"{case} came out with length {left:.3g}, more than the noise is sized for. "
                + (
                    "Each array is short enough by itself, but they are sent together."
                    if each_fits
                    else "A length is the square root of the sum of all the squares."
                )
            )
        expect(
            is_close(got, [part * left for part in direction]),
            f"{case} came out pointing another way. Its numbers must keep their proportions.",
        )
        expect(
            is_close(left, min(length, clip_norm)),
            f"{case} came out with length {left:.3g}. "
            + ("It was short enough already." if length < clip_norm else "That is too short."),
        )
    return "What a client adds to the sum is now no longer than `clip_norm`."


def _length(update: Iterable[Any]) -> float:
    return float(np.sqrt(sum(np.sum(np.square(part)) for part in update)))
