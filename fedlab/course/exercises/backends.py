"""TensorFlow, XLA and IREE. Compiling takes a second, so IREE gets only answers that are right."""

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
    traced,
)
from fedlab.graphs import tf

_LINE = fl.TensorType(np.float32, [2])
_NO_FILLER = "A real reading can be any finite number, so none of them can stand for padding."


def one_shape(pad: Function, mean_of: fl.Computation) -> str:
    taken: Any = mean_of.type_signature.parameter

    @fl.federated_computation(fl.type_at_clients(taken))
    def means(padded: Any) -> Any:
        return fl.federated_map(mean_of, padded)

    readings = {
        "ann": [3.0, 5.0, 10.0],
        "bo": [-4.0],
        "cy": [0.0, 6.0, 0.0, -1.0, -999.0],
        "di": [float(n * n) for n in range(1, 17)],
    }
    padded = {client: pad(np.array(own, np.float32)) for client, own in readings.items()}
    with fl.contexts.xla():
        got, trace = traced(means, padded)
    held = trace.client_values("padded")
    shapes = dict.fromkeys(
        str([part.shape for part in tf.nest.flatten(own)]) for own in held.values()
    )
    expect(
        len(shapes) == 1,
        f"Clients with 3, 1, 5 and 16 readings made {len(shapes)} compilations, for the shapes "
        + ", ".join(f"`{shape[1:-1]}`" for shape in shapes)
        + ". What size has room for them all?",
    )
    for client, own in readings.items():
        hint = "Each reading must count once, and the padding not at all."
        if is_close(got[client], sum(own) / 16):
            hint = "Does the padding count as readings? `mean_of` has to be told which are real."
        elif client in ("bo", "cy"):
            hint = _NO_FILLER
        expect_close(got[client], np.mean(own), f"For readings of {own}", hint)
    # Whatever number it pads with may be a reading too.
    used = np.concatenate([np.ravel(part) for part in tf.nest.flatten(held["ann"])])
    for filler in np.unique(used[np.isfinite(used)]).tolist():
        own = [2.0, float(filler)]
        with fl.contexts.xla():
            got = mean_of(pad(np.array(own, np.float32)))
        expect_close(got, np.mean(own), f"For readings of {own}", _NO_FILLER)
    _on_iree(mean_of, padded["ann"])  # XLA copes with a slice of any length, by compiling again.
    return "Clients of four sizes had one shape, so they shared one compiled program."


def count_distinct(answer: fl.Computation) -> str:
    expect_types(answer, (np.int32, [8]))
    _expect_counts(answer)
    _on_iree(_expect_counts, answer)
    return "IREE compiled it, because each tensor's size follows from the 8 alone."


def _expect_counts(answer: fl.Computation) -> None:
    for products in (
        [3, 1, 3, 7, 1, 1, 4, 3],
        [5, 5, 5, 5, 5, 5, 5, 5],
        [7, 6, 5, 4, 3, 2, 1, 0],
        [-1, 2_000_000_001, 0, -8, 2_000_000_000, 0, -1, 70_000],
        [4, -1, 4, 1, 9, 9, 0, 4],
        [2**31 - 1, -(2**31)] * 4,
    ):
        got, wanted = answer(products), len(set(products))
        changes = np.count_nonzero(np.diff(products))
        hint = "Try it by hand on this log."
        if max(products) > 7:
            hint = "A product's number can be any `int32`, however large, and negative too."
        elif is_close(got, wanted - 1):
            hint = "That is one too few. Is the first product counted?"
        elif is_close(got, changes) or is_close(got, changes + 1):
            hint = "Equal numbers need not be neighbours."
        expect_close(got, wanted, f"For {products}", hint)


def huber_gradient(answer: fl.Computation) -> str:
    expect_types(answer, gives=_LINE)
    _expect_gradients(answer)
    _on_iree(_expect_gradients, answer)
    return "However far off its `y` is, a point now counts no more than one with an error of 1."


def _expect_gradients(answer: fl.Computation) -> None:
    x = np.array([1.0, -2.0, 0.5, 3.0, 2.0])

    def gradient(slopes: Any) -> Any:
        """From the slope of the loss at each point's error."""
        return np.array([np.mean(slopes * x), np.mean(slopes)])

    for line, errors in (
        ([1.0, 0.5], np.array([0.25, 6.0, -0.6, -3.0, 1.25])),
        ([-2.0, 3.0], np.array([-0.75, 0.5, 40.0, 0.0, -1.5])),
    ):
        points = {"x": x, "y": line[0] * x + line[1] - errors}
        got, wanted = answer(line, points), gradient(np.clip(errors, -1, 1))
        for mistaken, hint in (
            (gradient(errors), "This is still the squared error, so a far point counts too much."),
            (gradient(np.sign(errors)), "This is the absolute error, even where it is below 1."),
            (gradient(np.minimum(errors, 1)), "An error can also be far below -1."),
            (wanted * len(x), "This is the gradient of the sum over the points, not of the mean."),
        ):
            expect(not is_close(got, mistaken), hint)
        case = f"For x of {x.tolist()} and errors of {errors.tolist()}"
        expect_close(got, wanted, case, "Try each branch of your loss against the formula.")


def _on_iree(function: Function, argument: Any) -> None:
    with fl.contexts.iree():
        try:
            function(argument)
        except TypeError as error:
            refusal, advice, _ = str(error).partition(" Run it in the local context")
            if not advice:
                raise
            hint = "Use operations whose results have a size and a layout that no value changes."
            raise Mistake(f"{refusal} {hint}") from None
