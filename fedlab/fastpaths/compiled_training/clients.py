"""Runs a program for the clients of one leaf."""

import concurrent.futures
import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.fastpaths import switches
from fedlab.fastpaths.compiled_training import (
    convolutions,
    examples,
    program,
    schedule,
    shuffles,
    variants,
)
from fedlab.fastpaths.compiled_training.program import Program
from fedlab.fastpaths.compiled_training.variables_as_values import Unsupported
from fedlab.fastpaths.compiled_training.variants import Variant
from fedlab.graphs.data import buffers, values
from fedlab.graphs.data.values import Column
from fedlab.graphs.running import calling, devices
from fedlab.language import ir, structure
from fedlab.language.errors import ComputationError
from fedlab.tracing import print_capture

_FEW_BATCHES = f"there are fewer than {schedule.MIN_BATCHES} batches"
_SUSPECT = "a client failed or gave a NaN or an Inf"


class Outcome(NamedTuple):
    batch: Any
    """The result, with a `Column` for each tensor."""
    left: Sequence[int]
    """The clients whose rows in it mean nothing. The plain path must run for them."""


def run(
    node: ir.CompiledComputation, argument: Any, size: int, device: str | None
) -> Outcome | None:
    """None if the plain path must run for all. The trace is told which it is, and why."""
    found = program.read(node)
    if found is None:
        return None
    try:
        if not switches.is_on("compiled_training"):
            raise Unsupported(f"{switches.VARIABLE} is set")
        if isinstance(found, str):
            raise Unsupported(found)
        clients = _Clients(found, values.components(argument), size, device)
        try:
            stacks, left, paths = clients.run()
        except Unsupported as reason:
            program.give_up(node, str(reason))
            raise
    except Unsupported as reason:
        print_capture.tell_path(f"plain, because {reason}")
        return None
    for path in paths:
        print_capture.tell_path(path)
    columns = (Column(kind, stack=stack) for kind, stack in zip(found.results, stacks, strict=True))
    return Outcome(structure.pack_sequence_as(node.type_signature.result, columns), left)


class _Clients:
    def __init__(self, program: Program, inputs: list[Any], size: int, device: str | None) -> None:
        self._program, self._device, loop = program, device, program.loop
        given = inputs.pop(program.dataset_at)
        everyone = given.rows if type(given) is Column else [given] * size
        self._tables, own_rows, self._sizes, self._reasons = examples.read(everyone, program)
        if sum(map(len, self._sizes)) * loop.epochs < schedule.MIN_BATCHES:
            raise Unsupported(next(iter(self._reasons.values()), _FEW_BATCHES))

        self._stacked = tuple([type(value) is Column for value in inputs])
        self._arguments = [
            value.as_array() if type(value) is Column else values.to_input(value, kind)
            for value, kind in zip(inputs, program.inputs, strict=True)
        ]
        self._results = [buffers.empty((size, *kind.shape), kind.dtype) for kind in program.results]
        self._results.append(np.zeros(size, bool))

        counts, self._rows = tuple(map(len, own_rows)), np.concatenate(own_rows)
        if program.seed_at is None:
            self._rows = self._rows[shuffles.in_turn(counts, loop.epochs)]
        else:
            seeds = values.view(self._arguments[program.seed_at])
            seeds = seeds if self._stacked[program.seed_at] else np.tile(seeds, (size, 1))
            self._rows = self._rows[shuffles.orders(seeds, counts, loop.epochs, loop.window)]

    def run(self) -> tuple[list[Any], list[int], list[str]]:
        """The stack of each result, the clients that are left, and the paths for the trace."""
        program = self._program
        limits = schedule.limits(self._sizes, program.loop, program.row_bytes, program.result_bytes)
        size = limits.full_size
        if size and not (program.without_xla or size in program.unsuited):
            try:
                self._run_blocks(limits)
            except ComputationError as error:  # What XLA has compiled cannot fail.
                program.without_xla = f"XLA could not compile the model: {error.reason[:200]}"
            except convolutions.Unsuited as reason:
                program.unsuited[size] = str(reason)
        for_this_size = program.unsuited.get(size) if size else "few batches have one size"
        without_xla = program.without_xla or for_this_size
        if without_xla:
            self._run_blocks(limits._replace(full_size=None))
        *stacks, is_sound = self._results
        reasons = dict.fromkeys(np.flatnonzero(~is_sound).tolist(), _SUSPECT) | self._reasons
        path = f"compiled without XLA, because {without_xla}" if without_xla else "compiled by XLA"
        others = [f"plain for some clients, because {why}" for why in set(reasons.values())]
        return stacks, sorted(reasons), [path, *sorted(others)]

    def _run_blocks(self, limits: schedule.Limits) -> None:
        program = self._program
        is_small = len(self._rows) <= schedule.MOST_CACHED_ROWS
        plan = schedule.cached_plan if is_small else schedule.plan
        # XLA would draw other seeds for the layers, so a program that draws begins without it.
        blocks, threads = plan(
            self._sizes, program.loop.epochs, limits, program.row_work, program.draws
        )
        _in_parallel(functools.partial(self._run_block, limits.clients), blocks, threads)

    def _run_block(self, room: int, block: schedule.Block) -> None:
        program, part = self._program, slice(block.clients.start, block.clients.stop)
        rows, inputs = self._rows[block.rows], [block.count]
        for value, is_stacked in zip(self._arguments, self._stacked, strict=True):
            inputs.append(_padded(value[part], room) if is_stacked else value)
        stacks: list[Any] = []
        for call in block.calls:
            ends = call is block.calls[-1]
            variant = Variant(self._stacked, room, call.xla_batches, not stacks, ends)
            function = variants.function(program, variant, stacks)
            batches = self._batches_for(call, self._tables[part], rows[call.rows])
            try:
                with devices.on(self._device):
                    run = calling.run_xla if call.xla_batches else calling.run
                    stacks = run(function, [*inputs, *stacks, *call.starts, *batches])
            except ComputationError:
                if call.xla_batches:
                    raise
                return  # The plain path finds out whose fault it is.
        self._keep(part, [values.view(stack)[: len(block.clients)] for stack in stacks])

    def _keep(self, clients: slice, stacks: list[np.ndarray]) -> None:
        for pack, stack in zip(self._program.packs, stacks, strict=True):
            for at, columns in pack.items():
                own = self._results[at][clients]
                own[...] = stack[:, columns].reshape(own.shape)
        for stack in stacks:
            # XLA gives a NaN where TensorFlow fails, as for a label that is out of range.
            if stack.dtype.kind not in "biu" and not (finite := np.isfinite(stack)).all():
                self._results[-1][clients] &= finite.all(1)

    def _batches_for(self, call: schedule.Call, tables: Sequence[Any], rows: Any) -> list[Any]:
        """Clients of one table are copied from it together."""
        program, leading = self._program, call.xla_batches or (len(rows),)
        columns = [buffers.empty(leading + shape, dtype) for shape, dtype in program.row_forms]
        at = 0
        for _, same in itertools.groupby(map(id, tables)):
            table, end = tables[at], at + len(list(same))
            part, at = slice(call.first_row[at], call.first_row[end]), end
            for column, position in zip(columns, program.loop.columns, strict=True):
                if part.start < part.stop:  # Only with `mode` does NumPy write straight to `out`.
                    out = column.reshape(-1, *column.shape[len(leading) :])[part]
                    table[position].take(rows[part], 0, out, mode="clip")
        return list(map(buffers.shared, columns))


def _padded(rows: np.ndarray, length: int) -> Any:
    padded = buffers.empty((length, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return buffers.shared(padded)


def _in_parallel(work: Callable[[Any], None], blocks: list[schedule.Block], threads: int) -> None:
    """This thread is one of them."""
    remaining = iter(blocks)

    def serve() -> None:
        try:
            for block in remaining:
                work(block)
        finally:
            list(remaining)  # After an error the other threads stop too.

    others = min(threads, len(blocks)) - 1
    if not others:
        return serve()
    helpers = []
    with concurrent.futures.ThreadPoolExecutor(others, "fedlab-training") as pool:
        with contextlib.suppress(RuntimeError):  # Once the main thread ends, pools refuse work.
            helpers = [pool.submit(contextvars.copy_context().run, serve) for _ in range(others)]
        serve()
    for helper in helpers:
        helper.result()
    return None
