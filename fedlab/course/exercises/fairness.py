"""Personalisation and fairness."""

import numpy as np
import pandas as pd

from fedlab.course.judging import Function, Mistake, expect_close, is_close, show


def worst(answer: Function) -> str:
    for values, share, count in (
        ([0.9, 0.2, 0.8, 0.5, 0.7, 0.95, 0.6, 0.1], 0.25, 2),
        ([0.7, 0.3, 0.9, 0.85, 0.4, 0.65, 1.0], 0.3, 3),
        ([0.8, 0.6, 0.9], 0.1, 1),
    ):
        got, ordered = answer(np.array(values), share), np.sort(values)
        hint = "Sort them, and count how many clients that share is."
        if is_close(got, ordered.mean()):
            hint = "That is the mean of all the clients."
        elif is_close(got, ordered[-count:].mean()):
            hint = "Those are the best clients."
        elif count > 1 and is_close(got, ordered[: count - 1].mean()):
            hint = f"That is too few clients: round {share * len(values):g} up, if it is not whole."
        expect_close(got, ordered[:count].mean(), f"For {values} and a share of {share}", hint)
    return "This number falls when a few clients are left behind, even if the mean rises."


def pulled(answer: Function) -> str:
    for *vectors, strength in (
        ([1, -2], [4, 1], [1, 5], 0.5),
        ([0, 3, 1], [2, 2, 0], [-1, 2, 4], 3),
    ):
        gradient, own, shared = np.array(vectors, float)
        got = answer(gradient.copy(), own.copy(), shared.copy(), strength)
        pull = strength * (own - shared)
        slips = (
            (gradient, "The penalty has a gradient too."),
            (gradient - pull, "A step goes against the gradient, so this pushes `own` away."),
            (gradient + pull / 2, "The derivative of a square has a factor of 2."),
            (pull, "Keep the gradient of the loss."),
        )
        hint = "Take the derivative of the penalty by each number of `own`."
        hint = next((text for slip, text in slips if is_close(got, slip)), hint)
        case = f"For {show(gradient)}, {show(own)}, {show(shared)} and a strength of {strength}"
        expect_close(got, gradient + pull, case, hint)
    return "Each step now also moves the client's own weights towards the shared ones."


def most_gain(answer: Function) -> str:
    alone = np.array([50, 60, 70, 80, 55])
    gains = {
        "Its mean is the best, but that comes from one client.": [45, -2, -1, 1, -3],
        "A client with the same accuracy as alone gains nothing.": [0, 0, 0, 2, 3],
        "Compare each method with `alone`, client by client.": [-9, 9, 9, -9, -9],
        "": [1, 2, -8, 1, -1],
    }
    for names in ("ABCD", "CDAB"):
        methods = {name: alone + gain for name, gain in zip(names, gains.values(), strict=True)}
        table = pd.DataFrame({"alone": alone} | dict(sorted(methods.items()))) / 100
        got, hints = answer(table.copy()), dict(zip(names, gains, strict=True))
        if not (isinstance(got, str) and got in hints):
            raise Mistake(
                f"It should give the name of a method but `alone`. Got {show(got)}.", table
            )
        if hints[got]:
            raise Mistake(f"For this table it gave {show(got)}. {hints[got]}", table)
    return "A client that gains nothing has no reason to take part."
