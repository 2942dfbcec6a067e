"""What crossed between the server and the clients, as the program asks for it.

That is the same in every context. What a simulator moves besides, such as a client's own data on
its way to a worker, shows only in the bytes on the wire.
"""

import dataclasses
from collections.abc import Iterator
from typing import Literal

import numpy as np

from fedlab.language.type_system import shapes
from fedlab.language.types import TensorType
from fedlab.records.captured.measures import Array
from fedlab.records.captured.values import Captured, Field
from fedlab.records.model import DRIVER, Run, Step

Direction = Literal["down", "up", "returned"]
DIRECTIONS: tuple[Direction, ...] = ("down", "up", "returned")


@dataclasses.dataclass(frozen=True)
class Transfer:
    """A field that a step moved. `returned` is a result at the clients, handed to the caller."""

    step: Step
    direction: Direction
    field: Field


def is_unrecorded(run: Run) -> bool:
    """Whether executors ran and no value was recorded, as in a worker or when driven by hand."""
    return bool(run.executors) and not run.step_values


def transfers(run: Run) -> Iterator[Transfer]:
    for step in run.final_steps:
        values = run.step_values.get(step.id)
        if values is None:
            continue
        moved: list[tuple[Direction, Captured | None]] = []
        if step.kind in ("aggregate", "broadcast"):  # A select sends its keys up.
            moved = [("up", values.input), ("down", values.output)]
        elif step.kind == "place" and step.inputs:  # A constant is a part of the program.
            moved = [("down", values.output)]
        elif step.kind == "result":
            moved = [("returned", values.input)]
        for direction, value in moved:
            for field in value.fields() if value else ():
                if field.placement == "clients":
                    yield Transfer(step, direction, field)


def sizes_of(field: Field, clients: int) -> Array:
    """Each client's bytes as a float, which is NaN where they are unknown."""
    sizes, component = field.series.summary.sizes.astype(float), field.type
    count = (
        shapes.num_elements_in_shape(component.shape) if isinstance(component, TensorType) else None
    )
    width = component.dtype.itemsize if isinstance(component, TensorType) else 0
    sizes[sizes < 0] = np.nan if count is None or not width else count * width
    return np.broadcast_to(sizes, clients)


def payloads(run: Run) -> dict[Direction, Array]:
    start = np.nan if is_unrecorded(run) else 0.0
    totals = {direction: np.full(len(run.clients), start) for direction in DIRECTIONS}
    for transfer in transfers(run):
        totals[transfer.direction] += sizes_of(transfer.field, len(run.clients))
    return totals


def wire_shares(run: Run) -> tuple[list[str | None], Array, Array]:
    """Each client's worker, and its even share of the bytes that went to and from that worker."""
    workers: list[str | None] = [None] * len(run.clients)
    down, up = np.zeros((2, len(run.clients)), np.int64)
    for record in run.executors.values():
        held = slice(record.positions.start, record.positions.stop)
        count = len(workers[held])
        if count and record.process != DRIVER:
            workers[held] = [record.process] * count
        if count and record.process == DRIVER:
            for column, total in ((down, record.bytes_sent), (up, record.bytes_received)):
                if total:
                    column[held] += total // count + (np.arange(count) < total % count)
    is_of_worker = run.executors and all(one.process != DRIVER for one in run.executors.values())
    if is_of_worker or run.is_reported:
        down, up = np.full((2, len(run.clients)), np.nan)  # Only a driver counts them.
    return workers, down, up
