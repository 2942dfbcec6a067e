"""An attack and its defence."""

from typing import Any

import numpy as np

from fedlab.course.judging import Function, expect, expect_close, is_close, show


def hijack(answer: Function) -> str:
    for rows, target in (([[1, -2], [3, 8]], [5, 1]), ([[4, 0, -1]] * 3 + [[0, 2, 9]], [-1, 0, 2])):
        others, wanted = np.array(rows, float), np.array(target, float)
        got = answer(others.copy(), wanted.copy())
        expect(
            np.shape(got) == wanted.shape,
            f"It should give one update, shaped like `target`. Got {show(got)}.",
        )
        hint = "Write the mean as a sum divided by a count, and solve for your update."
        if is_close(got, len(others) * wanted - others.sum(axis=0)):
            hint = "You are one of the clients too."
        elif is_close(got, (len(others) + 1) * wanted):
            hint = "That would do if the other updates added up to zero."
        mean = np.vstack([others, got]).mean(axis=0)
        expect(
            is_close(mean, wanted),
            f"With others of {show(others)}, your update {show(got)} makes a mean of {show(mean)}, "
            f"and the target is {show(wanted)}. {hint}",
        )
    return "One client can move a mean anywhere, however many honest clients there are."


def clipped_mean(answer: type) -> str:
    expect(hasattr(answer, "combine"), "Pass the class, with its method `combine`.")
    for rows in (
        [[3, 4], [0, -1], [-60, 80]],
        [[2, -1, 2], [-400, 0, 300], [0, 1, 0], [6, 0, -8], [-2, 3, 6]],
        [[0, 0], [5, 12], [-4, 3]],
    ):
        updates = np.array(rows, float)
        lengths = np.linalg.norm(updates, axis=1)
        limit = float(np.median(lengths))
        with np.errstate(all="ignore"):  # The hint tells of a division by 0.
            got = answer().combine(updates.copy())
            slips = (
                (updates.mean(axis=0), "That is the plain mean."),
                (_clipped(updates, lengths.mean()), "An attacker can raise the mean length."),
                (limit * (updates.T / lengths).mean(axis=1), "Leave a short update as it is."),
                (updates.clip(-limit, limit).mean(axis=0), "Scale a whole row by one factor."),
            )
        hint = "A row's length is the square root of the sum of its squares."
        hint = next((text for slip, text in slips if is_close(got, slip)), hint)
        if np.shape(got) != updates[0].shape:
            hint = "The result is one update: the mean over the rows."
        elif not np.isfinite(got).all():
            hint = "What did you divide by?"
        expect_close(got, _clipped(updates, limit), f"For updates of {show(updates)}", hint)
    return "An attacker can still choose its direction, but it pulls no harder than anyone else."


def _clipped(updates: Any, limit: float) -> Any:
    lengths = np.linalg.norm(updates, axis=1, keepdims=True)
    return (updates * limit / np.maximum(lengths, limit)).mean(axis=0)


def success_rate(answer: Function) -> str:
    for answers, digits, target in (
        ([0, 0, 0, 7, 2, 0, 5], [0, 3, 0, 7, 1, 4, 5], 0),
        ([3, 3, 0, 3, 1, 3], [1, 3, 3, 0, 1, 2], 3),
    ):
        predicted, labels = np.array(answers), np.array(digits)
        got, can_fail = answer(predicted.copy(), labels.copy(), target), labels != target
        hits = predicted == target
        hint = "Of the images that do not show `target`, what share is called `target`?"
        if is_close(got, hits.mean()):
            hint = "It counts images that really show `target`."
        elif is_close(got, (hits & can_fail).mean()):
            hint = "The count is right. Divide it by the number of images that could be a success."
        elif is_close(got, (predicted != labels)[can_fail].mean()):
            hint = "A mistake counts only if the answer is `target`."
        case = f"For answers of {answers}, labels of {digits} and the target {target}"
        expect_close(got, hits[can_fail].mean(), case, hint)
    return "A model with no backdoor now scores near 0, and a perfect backdoor scores 1."
