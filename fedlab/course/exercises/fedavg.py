"""FedAvg from scratch. Answers are compared with the same softmax regression in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Mistake,
    expect,
    expect_close,
    expect_parameters,
    expect_rows_stayed,
    expect_types,
    is_close,
    traced,
)

Batches = list[tuple[Any, Any]]

_WEIGHTS = fl.TensorType(np.float32, [64, 10])
_BATCHES = fl.SequenceType(((np.float32, [None, 64]), (np.int32, [None])))
_PLAN = {"epochs": np.int32, "rate": np.float32}
_STATE = {"weights": _WEIGHTS, "velocity": _WEIGHTS}


def _weights(seed: int) -> Any:
    return np.random.default_rng(seed).normal(0, 0.5, (64, 10)).astype(np.float32)


def _clients() -> dict[str, Batches]:
    """Of unequal sizes, with a short last batch and a digit to a batch, so that weighting shows."""
    rng = np.random.default_rng(0)
    digits = iter(range(10))
    return {
        client: [(rng.random((n, 64), np.float32), np.full(n, next(digits), np.int32)) for n in ns]
        for client, ns in {"ann": (8, 8, 1), "bo": (3,), "cy": (8, 2)}.items()
    }


def _chances(weights: Any, x: Any) -> Any:
    odds = np.exp(x @ weights)
    return odds / odds.sum(axis=1, keepdims=True)


def _loss(weights: Any, x: Any, y: Any) -> Any:
    return -np.log(_chances(weights, x)[np.arange(len(y)), y]).mean()


def _delta(
    start: Any, batches: Batches, plan: dict[str, Any], pull: Callable[[Any], Any] = np.zeros_like
) -> Any:
    """`pull` gives what is added to the gradient at some weights."""
    weights = start
    for x, y in batches * plan["epochs"]:
        gradient = x.T @ (_chances(weights, x) - np.eye(10)[y]) / len(y)
        weights = weights - plan["rate"] * (gradient + pull(weights))
    return weights - start


def _examples(clients: dict[str, Batches]) -> list[int]:
    return [sum(len(y) for _, y in batches) for batches in clients.values()]


def pooled_loss(answer: fl.Computation) -> str:
    expect_parameters(answer, fl.type_at_server(_WEIGHTS), fl.type_at_clients(_BATCHES))
    weights, clients = _weights(1), _clients()
    got, few = traced(answer, weights, clients)
    _, many = traced(answer, weights, {client: own * 10 for client, own in clients.items()})
    rows = dict(zip(clients, _examples(clients), strict=True))
    expect_rows_stayed(few, many, rows, "What a client sends should not grow with its data.")

    losses = [[_loss(weights, x, y) for x, y in own] for own in clients.values()]
    sizes = [[len(y) for _, y in own] for own in clients.values()]
    by_batch = [np.mean(own) for own in losses]
    by_example = [np.average(own, weights=ns) for own, ns in zip(losses, sizes, strict=True)]
    examples, batches = _examples(clients), [len(own) for own in sizes]
    case = f"For clients with batches of {sizes} examples"
    expect(
        not any(is_close(got, np.mean(means)) for means in (by_batch, by_example)),
        f"{case}, each client counted the same. A client with more examples should count more.",
    )
    expect(
        not any(is_close(got, np.average(by_batch, weights=ns)) for ns in (examples, batches)),
        f"{case}, a batch of 1 counted as much as a batch of 8. Look inside a client's loop.",
    )
    wanted = np.average(by_example, weights=examples)
    expect_close(got, wanted, case, "Every example should count once.")
    ((x, y), *_), other = clients["ann"], _weights(2)
    expect_close(answer(other, [[(x, y)]]), _loss(other, x, y), "For other weights and one batch")
    return "Every example counts once, wherever it lives and whichever batch it is in."


def train_near(answer: fl.Computation) -> str:
    expect_parameters(answer, _WEIGHTS, {**_PLAN, "mu": np.float32}, _BATCHES)
    start, batches = _weights(2), _clients()["ann"]
    for plan in ({"epochs": 2, "rate": 0.1, "mu": 3.0}, {"epochs": 3, "rate": 0.05, "mu": 0.5}):
        _expect_fed_prox(answer(start, plan, batches), start, batches, plan)
    return "The farther a client drifts, the harder it is pulled back."


def _expect_fed_prox(got: Any, start: Any, batches: Batches, plan: dict[str, Any]) -> None:
    def delta(strength: float, anchor: Any = start) -> Any:
        return _delta(start, batches, plan, lambda weights: strength * (weights - anchor))

    mu = plan["mu"]
    expect(np.shape(got) == start.shape, "Return the delta alone, as the starter does.")
    for wrong, hint in (
        (delta(0), f"With `mu` at {mu}, the delta is the same as without the new term."),
        (start + delta(mu), "These are the new weights. Return the delta, as the starter does."),
        (delta(-mu), "The new term has the wrong sign: the client is pushed, not pulled."),
        (delta(mu, 0), "The weights are pulled towards zero, not towards those of the server."),
        (delta(2 * mu), "The pull is too strong by a factor of two. Check the term's gradient."),
        (delta(mu / 2), "The pull is too weak by a factor of two. Check the term's gradient."),
        (delta(mu / plan["rate"]), "The pull is a part of the gradient, yet it ignores the rate."),
    ):
        expect(not is_close(got, wrong), hint)
    expect(
        is_close(got, delta(mu)),
        f"With {plan['epochs']} epochs, a rate of {plan['rate']} and `mu` at {mu}, this is not "
        "FedProx's delta. Each step should follow the gradient of the loss and of the new term, "
        "both taken at the weights before that step.",
    )


def momentum_round(answer: fl.Computation) -> str:
    at_server = fl.type_at_server(_STATE), fl.type_at_server(_PLAN)
    expect_parameters(answer, *at_server, fl.type_at_clients(_BATCHES))
    expect_types(answer, gives=fl.type_at_server(_STATE))
    weights, before, clients = _weights(3), _weights(4), _clients()
    state, plan = {"weights": weights, "velocity": before}, {"epochs": 2, "rate": 0.1}
    got, trace = traced(answer, state, plan, clients)

    deltas = [_delta(weights, batches, plan) for batches in clients.values()]
    mean = np.average(deltas, axis=0, weights=_examples(clients))
    velocity = 0.9 * before + mean
    for wrong, hint in (
        (before, "The velocity came back as it went in. Where could a step that changes it run?"),
        (velocity + weights, "The velocity took in the averaged weights, and not their change."),
        (0.9 * before + np.mean(deltas, axis=0), "The mean has lost its weights."),
    ):
        expect(not is_close(got["velocity"], wrong), hint)
    expect(
        is_close(got["velocity"], velocity),
        "The new velocity is not 0.9 times the old one plus the mean delta.",
    )
    expect(
        is_close(got["weights"], weights + velocity),
        "The velocity is right, but the weights did not move by it. Which velocity did they get?",
    )
    received, needed = trace.traffic().bytes_down.max(), weights.nbytes + 8
    if received >= needed + before.nbytes:
        raise Mistake(
            f"The numbers are right, but each client got {received:,} bytes in place of "
            f"{needed:,}. What does it get that only the server needs?",
            trace.server_view(),
        )
    return "The velocity never left the server, so momentum costs the clients nothing."
