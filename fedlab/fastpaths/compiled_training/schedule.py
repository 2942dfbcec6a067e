"""Groups a leaf's clients into blocks, and a block's batches into calls.

XLA compiles for one size of batch, and a batch is never padded. So a block goes through *phases*:
in an even one XLA runs each client's next full batches, and in an odd one TensorFlow runs the rest.
"""

import collections
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.graphs.data import buffers
from fedlab.graphs.defining.batch_loop import BatchLoop

MIN_BATCHES = 8
"""With fewer, compiling would take longer than hundreds of rounds save."""

MOST_CACHED_ROWS = 2**17
"""Of all clients and epochs. A plan takes memory for each, so none is kept for a larger round."""

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_ROWS_BYTES, _MOST_BATCHES = 4 * 2**20, 1024
_STACKS_BYTES, _FEW_CLIENTS, _MOST_CLIENTS = 2 * 2**20, 16, 256
# In multiplications: what a batch costs beside its rows, what is worth a thread, and another block.
_BATCH_WORK, _THREAD_WORK, _BLOCK_WORK = 50_000, 8_000_000, 100_000_000
WORK_FOR_TWO = 2 * _THREAD_WORK


Sizes = tuple[int, ...]
"""Of one client's batches in an epoch."""


class Limits(NamedTuple):
    """Of one call. XLA compiles again for other limits, so few of them depend on the clients."""

    clients: int
    batches: int
    full_size: int | None
    """The size of the batches that XLA runs, if it runs any."""
    all_are_full: bool


class Call(NamedTuple):
    """One phase of a block. Clients are counted within the block, and batches within the call."""

    xla_batches: tuple[int, int] | None
    """For XLA, how many batches there is room for, and the size that all have."""
    rows: np.ndarray
    """Where its rows are among the block's."""
    first_row: list[int]
    """Where each client's rows start among those."""
    starts: list[Any]
    """Tensors: where each client's batches start, and without XLA where each batch's rows do."""


class Block(NamedTuple):
    clients: range
    rows: slice
    """Among the rows of all clients and epochs."""
    count: Any
    """The number of its clients, as a tensor."""
    calls: list[Call]


def plan(
    everyone: tuple[Sizes, ...], epochs: int, within: Limits, row_work: int, begin_without_xla: bool
) -> tuple[list[Block], int]:
    """The blocks, and how many threads they are worth."""
    batches = [len(sizes) * epochs for sizes in everyone]
    first_row = [epochs * rows for rows in itertools.accumulate(map(sum, everyone), initial=0)]
    total = work(sum(batches), first_row[-1], row_work)
    return [
        Block(
            block,
            slice(first_row[block.start], first_row[block.stop]),
            buffers.copied(np.array(len(block), np.int32)),
            list(calls(everyone[block.start : block.stop], epochs, within, begin_without_xla)),
        )
        for block in blocks(batches, within, total)
    ], threads(total)


cached_plan = functools.lru_cache(4)(plan)  # Rounds often have the same clients.


@functools.lru_cache(4)
def limits(
    everyone: tuple[Sizes, ...], loop: BatchLoop, row_bytes: int, result_bytes: int
) -> Limits:
    patterns = collections.Counter(everyone)
    # A size that is not the same for all would be compiled anew for other clients.
    repeated = {sizes[0] for sizes in patterns if len(sizes) > 1}
    size = loop.size or (repeated.pop() if len(repeated) == 1 else 0)
    full = loop.epochs * sum(sizes.count(size) * clients for sizes, clients in patterns.items())
    clients = _FEW_CLIENTS if len(everyone) <= _FEW_CLIENTS else _MOST_CLIENTS
    return Limits(
        min(max(_STACKS_BYTES // max(result_bytes, 1), 1), clients),
        min(max(_ROWS_BYTES // max(row_bytes * size, 1), 1), _MOST_BATCHES),
        size if full >= MIN_BATCHES else None,
        all(sizes.count(size) == len(sizes) for sizes in patterns),
    )


def work(batches: int, rows: int, row_work: int) -> int:
    return batches * _BATCH_WORK + rows * row_work


def threads(work: int) -> int:
    return min(max(work // _THREAD_WORK, 1), CORES)


def blocks(batches: Sequence[int], within: Limits, work: int) -> Iterator[range]:
    """Consecutive clients, who have so many `batches` each.

    Blocks get smaller towards the end, so that the threads finish together.
    """
    left, workers = sum(batches), threads(work)
    most_blocks = 1 if workers == 1 else max(workers, work // _BLOCK_WORK)
    smallest = left / most_blocks
    start = held = 0
    for at, count in enumerate(batches):
        is_full = at - start == within.clients or held + count > within.batches
        is_enough = held >= max(smallest, left / (2 * workers))
        if at > start and (is_full or is_enough):
            yield range(start, at)
            start, held, left = at, 0, left - held
        held += count
    yield range(start, len(batches))


def calls(
    block: Sequence[Sizes], epochs: int, within: Limits, begin_without_xla: bool
) -> Iterator[Call]:
    own = [_phases(sizes, epochs, within) for sizes in block]
    owner = np.repeat(np.arange(len(block)), [len(sizes) * epochs for sizes in block])
    sizes, phase_of = np.concatenate(own, 1)
    # All blocks begin and end alike, even with an empty phase, so that fewer variants are compiled.
    phases = set(phase_of.tolist())
    if within.full_size:
        phases |= {-1, 0} if begin_without_xla else {0}
    if not (within.full_size and within.all_are_full):
        phases.add(max(phases, default=0) | 1)
    for phase in sorted(phases):
        is_now = phase_of == phase
        room = (within.batches, within.full_size) if within.full_size and phase % 2 == 0 else None
        first_batch = np.searchsorted(owner[is_now], np.arange(within.clients + 1))
        first_row = np.concatenate([[0], np.cumsum(sizes[is_now])])
        starts = [first_batch] if room else [first_batch, first_row]
        yield Call(
            room,
            is_now.repeat(sizes).nonzero()[0],
            first_row[first_batch].tolist(),
            [buffers.copied(one.astype(np.int32)) for one in starts],
        )


@functools.lru_cache(4096)
def _phases(batch_sizes: Sizes, epochs: int, within: Limits) -> np.ndarray:
    """A column for each of a client's batches: its size, and its phase."""
    numbers: list[int] = []
    for is_full, run in itertools.groupby(batch_sizes * epochs, lambda n: n == within.full_size):
        first = numbers[-1] + 1 if numbers else 1 - is_full
        numbers += [first + 2 * (at // within.batches) * is_full for at, _ in enumerate(run)]
    return np.array([batch_sizes * epochs, numbers], np.intp)
