"""A first run."""

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Mistake,
    expect,
    expect_close,
    expect_rows_stayed,
    expect_types,
    is_close,
    traced,
)

_NUMBER = fl.type_at_server(np.float32)


def warmest(answer: fl.Computation) -> str:
    expect_types(answer, fl.type_at_clients(np.float32), _NUMBER)
    for readings in ([68.0, 50.0, 86.0], [-4.0, 14.0], [59.0, 95.0, 41.0], [-13.0, -76.0]):
        got, celsius = answer(readings), (np.array(readings) - 32) * 5 / 9
        expect(
            not is_close(got, celsius.mean()),
            "This is the mean. Type `fl.federated_` and press Tab to see the other aggregations.",
        )
        expect(not is_close(got, max(readings)), "That is the warmest, but in Fahrenheit.")
        expect_close(got, celsius.max(), f"For readings of {readings}")
    return "Only the aggregation had to change."


def frosty_days(answer: fl.Computation) -> str:
    expect_types(answer, fl.type_at_clients((np.float32, [None])))
    week = {"ann": [30.0, 45.0, 28.0], "bo": [50.0, 32.0], "cy": [-5.0, 31.5, 0.0, 60.0]}
    got, few = traced(answer, week)
    more, many = traced(answer, {client: days * 10 for client, days in week.items()})
    rows = {client: len(days) for client, days in week.items()}
    expect_rows_stayed(few, many, rows, "Count on each client, and let only the counts travel.")
    if isinstance(got, dict) and got.keys() == week.keys():
        raise Mistake("These are the clients' own counts. Add them up.", few.placements())
    expect(not is_close(got, 6), "A day at exactly 32 °F is not below freezing.")
    expect(not is_close(got, 1), "The readings are in Fahrenheit, so water freezes at 32, not 0.")
    expect(not is_close(got, 9), "This counts every day, frosty or not.")
    expect_close(got, 5, f"For {week}")
    expect_close(more, 50, "For ten such weeks")
    return "A client sends no more for ten weeks than for one, and its readings stay with it."
