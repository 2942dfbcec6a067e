"""A number for each round and client, cut down to a grid that can be drawn, keeping the worst."""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from fedlab.records import lookup
from fedlab.records.captured.measures import Array
from fedlab.records.queries.client_values import Measured
from fedlab.records.rounds import axis

MAX_ROWS, MAX_COLUMNS = 100, 240

# What a cell shows. Of the values that share a cell, the one with the highest of these wins.
ABSENT, FINITE, FAILED, INFINITE, NAN = range(5)


@dataclasses.dataclass
class Worst:
    """The first value of some kind, where its cell is, and how many there are."""

    round_text: str
    client: Hashable
    row: int
    column: int
    count: int = 0


@dataclasses.dataclass
class Grid:
    heading: str
    rounds: list[int] | list[str]
    clients: list[Hashable]
    rounds_per_row: int
    clients_per_column: int
    states: Array
    numbers: Array
    """Of each `FINITE` cell, the value that lies farthest from the middle of all."""
    low: float
    high: float
    first: dict[int, Worst]
    """By state, of `FAILED`, `INFINITE` and `NAN`, in the order in which they came."""
    absent: int


def grid_of(rounds: Sequence[Measured], step: str) -> Grid:
    clients, places = _columns(rounds)
    tall, wide = -(-len(rounds) // MAX_ROWS), max(1, -(-len(clients) // MAX_COLUMNS))
    shape = -(-len(rounds) // tall), -(-len(clients) // wide)
    states, lows, highs = np.zeros(shape, np.int8), np.full(shape, np.inf), np.full(shape, -np.inf)
    first: dict[int, Worst] = {}
    absent, middles = len(rounds) * len(clients), []
    for index, (measured, place) in enumerate(zip(rounds, places, strict=True)):
        row, columns, own = index // tall, place // wide, _states(measured, step)
        finite = measured.numbers[own == FINITE]
        np.maximum.at(states[row], columns, own)
        np.minimum.at(lows[row], columns[own == FINITE], finite)
        np.maximum.at(highs[row], columns[own == FINITE], finite)
        middles += [_middle(finite)] if len(finite) else []
        absent -= int(np.count_nonzero(own))
        for state in (NAN, INFINITE, FAILED):
            if found := np.flatnonzero(own == state).tolist():
                client, column = measured.run.clients[found[0]], int(columns[found[0]])
                worst = first.setdefault(state, Worst(measured.run.round_text, client, row, column))
                worst.count += len(found)
    middle = _middle(np.array(middles)) if middles else 0.0
    with np.errstate(all="ignore"):
        numbers = np.where(highs - middle >= middle - lows, highs, lows)
    low, high = (float(lows.min()), float(highs.max())) if middles else (0.0, 0.0)
    heading, names = axis([measured.run for measured in rounds])
    return Grid(heading, names, clients, tall, wide, states, numbers, low, high, first, absent)


def _middle(numbers: Array) -> float:
    """A median that is one of the numbers, since the mean of two may overflow."""
    return float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])


def _columns(rounds: Sequence[Measured]) -> tuple[list[Hashable], list[Array]]:
    """Every label, as `client_table` orders them, and where each round's clients are among them."""
    columns = {label: at for at, label in enumerate(lookup.in_order([m.run for m in rounds]))}
    places: list[Array] = []
    for index, measured in enumerate(rounds):
        labels = measured.run.clients
        if index and labels == rounds[index - 1].run.clients:
            places.append(places[-1])
        else:
            places.append(np.array([columns[label] for label in labels], np.intp))
    return list(columns), places


def _states(measured: Measured, step: str) -> Array:
    numbers = measured.numbers
    states = np.full(len(numbers), FINITE, np.int8)
    states[np.isinf(numbers)], states[np.isnan(numbers)] = INFINITE, NAN
    states[~measured.known] = ABSENT
    if found := lookup.step_named(measured.run, step):
        states[[f.position for f in found.failures if not measured.known[f.position]]] = FAILED
    return states
