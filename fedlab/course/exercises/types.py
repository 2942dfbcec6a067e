"""Types and placements."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course import notation
from fedlab.course.judging import (
    Mistake,
    expect,
    expect_close,
    expect_types,
    is_close,
    show,
    traced,
)
from fedlab.graphs import tf

_PLACEMENT = re.compile(r"@(\w+)")
_DTYPE = re.compile(r"(?:float|int)\d+")
_FIELD = re.compile(r"\w+=[^,>]+")
_WHERE = {
    "a": "Which way does a broadcast go?",
    "b": "Does a map move anything?",
    "c": "A zip makes one placed value, and moves nothing.",
    "d": "Which way does an aggregation go?",
    "e": "A map runs where its argument is. Where are `d` and `limit`?",
    "f": "No operator is applied to this pair, so each field stays where it is.",
}
_WHAT = {
    "a": "A broadcast changes only where a value is.",
    "b": "Each client has what `summarize` returns, with the names of its fields.",
    "c": "The keys of the dict name the fields, and each field keeps its dtype and shape.",
    "d": "What does one client hold in that field of `b`?",
    "e": "What does `subtract` return?",
    "f": "A tuple is a struct without names, and a sum keeps its dtype.",
}


@functools.cache
def _types_in_the_puzzle() -> dict[str, str]:
    vector = fl.TensorType(np.float32, [None])
    summarize = fl.tf_computation(lambda x: {"high": tf.reduce_max(x), "days": tf.size(x)}, vector)
    subtract = fl.tf_computation(lambda a, b: a - b, np.float32, np.float32)

    @fl.federated_computation(fl.type_at_server(np.float32), fl.type_at_clients(vector))
    def puzzle(limit: Any, days: Any) -> Any:
        a = fl.federated_broadcast(limit)
        b = fl.federated_map(summarize, days)
        c = fl.federated_zip({"limit": a, "days": days})
        d = fl.federated_max(b["high"])
        e = fl.federated_map(subtract, (d, limit))
        return a, b, c, d, e, (fl.federated_sum(b["days"]), a)

    result: Any = puzzle.type_signature.result
    return dict(zip("abcdef", map(str, result), strict=True))


def predicted(answer: Any) -> str:
    expect(isinstance(answer, Mapping), f"Pass the dict of types. Got {show(answer)}.")
    hints = {
        name: _hint(name, answer.get(name, ""), wanted)
        for name, wanted in _types_in_the_puzzle().items()
    }
    wrong = [hint for hint in hints.values() if hint]
    if wrong:
        raise Mistake(f"You have {len(hints) - len(wrong)} of {len(hints)}. {wrong[0]}")
    return "You knew where every value is, and no data was needed."


def _hint(name: str, given: Any, wanted: str) -> str | None:
    if not str(given).strip():
        return f"`{name}` is still empty."
    (got, slips), wanted = notation.mend(str(given)), wanted.lower()
    if slips:
        verdict = "is the right type, but" if got == wanted else "is"
        return f"`{name}` {verdict} not in fedlab's notation. {' '.join(slips)}"
    if got == wanted:
        return None
    seen = f"`{name}` is not `{given}`."
    if "@" not in got:
        return f"{seen} It has no placement. Write `@SERVER` or `@CLIENTS` after a placed type."
    if _PLACEMENT.findall(got) != _PLACEMENT.findall(wanted):
        return f"{seen} Look at the placement. {_WHERE[name]}"
    if re.sub("[{}]", "", got) == re.sub("[{}]", "", wanted):
        return f"{seen} Look at the braces: they go around what may differ from client to client."
    if _DTYPE.sub("?", got) == _DTYPE.sub("?", wanted):
        return f"{seen} Only a dtype is wrong. Compare it with the signatures near the top."
    fields, wanted_fields = _FIELD.findall(got), _FIELD.findall(wanted)
    if fields != wanted_fields and sorted(fields) == sorted(wanted_fields):
        return f"{seen} The fields are right. fedlab prints them in the order of the dict's keys."
    return f"{seen} The placement is right. {_WHAT[name]}"


def spread(answer: fl.Computation) -> str:
    expect_types(answer, fl.type_at_clients(np.float32))
    result = answer.type_signature.result
    expect(
        str(result) in ("float32@SERVER", "float64@SERVER"),
        f"The server should get one float, and the result is `{result}`.",
    )
    small = [2.0, 4.0, 9.0, 13.0]
    got = answer(small)
    expect(not is_close(got, np.var(small)), "This is the variance. One step is missing.")
    expect(
        not is_close(got, np.abs(np.subtract(small, np.mean(small))).mean()),
        "This is the mean distance. Square on the clients, and take the root after the mean.",
    )
    expect(
        not is_close(got, np.std(small, ddof=1)),
        "Divide by the number of stations, `n`, not by `n - 1`.",
    )
    expect_close(got, np.std(small), f"For pressures of {small}")
    three = [3.0, 5.0, 13.0]
    hint = "It must work for any number of stations."
    expect_close(answer(three), np.std(three), f"For pressures of {three}", hint)

    pressures = [101325.0, 101327.0, 101322.0, 101330.0]
    got, trace = traced(answer, pressures)
    came_down = trace.traffic().bytes_down.any()
    if not came_down and not is_close(got, np.std(pressures), 1e-3):
        raise Mistake(
            f"It is right for small numbers, but for {pressures} it gave {show(got)}, and should "
            f"give {show(np.std(pressures))}. The squares have 11 digits, and a `float32` keeps "
            "7.\nThe trace shows that nothing came down to the clients. What would they need to "
            "know, to square small numbers instead?"
        )
    expect_close(got, np.std(pressures), f"For pressures of {pressures}", tolerance=1e-3)
    if came_down:
        return "The trace shows a number going down to the clients, between two trips up."
    return (
        "You kept enough digits for one trip. With two, the clients could subtract the mean first."
    )


def warmest_station(answer: fl.Computation) -> str:
    station = {"name": np.str_, "reading": np.float32}
    expect_types(answer, fl.type_at_clients(station), fl.type_at_server(np.str_))

    def named(readings: dict[str, float]) -> str:
        got = answer([{"name": name, "reading": value} for name, value in readings.items()])
        return str(got.decode(errors="replace"))

    def judge(readings: dict[str, float], hint: str, case: str = "") -> None:
        got = named(readings)
        seen = f"{case}For {readings} it named {show(got)}"
        if got not in readings:
            seen += ", which is no station"
        expect(got == max(readings, key=readings.__getitem__), f"{seen}. {hint}")

    summer = {"coast": 21.0, "hill": 12.0, "town": 27.0, "lake": 19.0}
    for readings in (summer, {"port": 8.25, "moor": 8.75}, {"moor": 8.75, "port": 8.25}):
        judge(readings, "Which of its two arguments should `accumulate` keep?")
    # Down to absolute zero, so that a `zero` with any real temperature is found out.
    frosts = ({"coast": -12.0, "hill": -7.0}, {"dome": -272.5, "pole": -272.75})
    for readings in frosts:
        judge(readings, "Each aggregator starts from `zero`. Its reading must be below all others.")
    with fl.contexts.local(max_fanout=2):
        for readings in (summer, dict(reversed(summer.items())), frosts[1] | frosts[0]):
            case = "It is right with one aggregator, but not in groups of two. "
            judge(readings, "Which function runs only when there are groups?", case)
    if named({"pit": -1e30}) != "pit":
        return (
            "It holds at any temperature, and in groups of two. With a reading of `-inf` in "
            "`zero`, it would hold for any numbers."
        )
    return "It holds at any temperature, and in groups of two."
