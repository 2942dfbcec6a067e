"""Runs a program for the clients of one leaf."""

import concurrent.futures
import contextvars
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.fastpaths import switches
from fedlab.fastpaths.compiled_training import examples, program, schedule, shuffles, variants
from fedlab.fastpaths.compiled_training.examples import Examples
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
        read = [
            examples.read(d, program)
            for d in (given.rows if type(given) is Column else [given] * size)
        ]
        reasons = {at: one for at, one in enumerate(read) if isinstance(one, str)}
        nothing = Examples((), np.arange(0), ())
        self._clients = [nothing if isinstance(one, str) else one for one in read]
        self._batches = [len(client.batch_sizes) * loop.epochs for client in self._clients]
        if sum(self._batches) < schedule.MIN_BATCHES:
            raise Unsupported(next(iter(reasons.values()), _FEW_BATCHES))
        self._reasons = reasons

        self._stacked = tuple(type(value) is Column for value in inputs)
        self._arguments = [
            values.view(value.stack) if type(value) is Column else values.to_input(value, kind)
            for value, kind in zip(inputs, program.inputs, strict=True)
        ]
        self._results = [buffers.empty((size, *kind.shape), kind.dtype) for kind in program.results]
        self._results.append(np.zeros(size, bool))

        counts = np.array([len(client.rows) for client in self._clients])
        self._first_row = np.concatenate([[0], np.cumsum(counts * loop.epochs)])
        if program.seed_at is None:
            order = shuffles.counting(np.repeat(counts, loop.epochs))
        else:
            seeds = values.rows_of(inputs[program.seed_at], size)
            order = shuffles.orders(np.asarray(seeds), counts, loop.epochs, loop.window)
        order += np.repeat(np.cumsum(counts) - counts, counts * loop.epochs)
        self._rows = np.concatenate([client.rows for client in self._clients])[order]

    def run(self) -> tuple[list[Any], list[int], list[str]]:
        """The stack of each result, the clients that are left, and the paths for the trace."""
        program = self._program
        row_bytes = sum(spec.shape.num_elements() * spec.dtype.size for spec in program.columns)
        result_bytes = sum(stack[:1].nbytes for stack in self._results)
        limits = schedule.limits(self._clients, program.loop, row_bytes, result_bytes)
        if limits.full_size and not program.without_xla:
            try:
                self._run_blocks(limits)
            except ComputationError as error:  # What XLA has compiled cannot fail.
                program.without_xla = f"XLA could not compile the model: {error.reason[:200]}"
        without_xla = program.without_xla or (not limits.full_size and "few batches have one size")
        if without_xla:
            self._run_blocks(limits._replace(full_size=None))
        *stacks, is_sound = self._results
        reasons = dict.fromkeys(np.flatnonzero(~is_sound).tolist(), _SUSPECT) | self._reasons
        path = f"compiled without XLA, because {without_xla}" if without_xla else "compiled by XLA"
        others = [f"plain for some clients, because {why}" for why in set(reasons.values())]
        return list(map(buffers.as_tensor, stacks)), sorted(reasons), [path, *sorted(others)]

    def _run_blocks(self, limits: schedule.Limits) -> None:
        work = schedule.work(sum(self._batches), len(self._rows), self._program.weights)
        blocks = list(schedule.blocks(self._batches, limits, work))
        _in_parallel(lambda block: self._run_block(block, limits), blocks, schedule.threads(work))

    def _run_block(self, block: range, limits: schedule.Limits) -> None:
        program, part = self._program, slice(block.start, block.stop)
        rows = self._rows[self._first_row[block.start] : self._first_row[block.stop]]
        inputs = [buffers.as_tensor(np.array(len(block), np.int32))]
        for value, is_stacked in zip(self._arguments, self._stacked, strict=True):
            inputs.append(_padded(value[part], limits.clients) if is_stacked else value)
        # XLA would draw other seeds for the layers.
        calls = list(
            schedule.calls(self._clients[part], program.loop.epochs, limits, program.draws)
        )
        stacks: list[Any] = []
        for call in calls:
            ends = call is calls[-1]
            variant = Variant(self._stacked, limits.clients, call.xla_batches, not stacks, ends)
            function = variants.function(program, variant, stacks)
            batches = self._batches_for(call, self._clients[part], rows[call.has_row])
            try:
                with devices.on(self._device):
                    run = calling.run_xla if call.xla_batches else calling.run
                    stacks = run(function, [*inputs, *stacks, *batches])
            except ComputationError:
                if call.xla_batches:
                    raise
                return  # The plain path finds out whose fault it is.
        for result, stack in zip(self._results, stacks, strict=True):
            result[part] = values.view(stack)[: len(block)]
        # XLA gives a NaN where TensorFlow fails, as for a label that is out of range.
        *results, is_sound = self._results
        for result in results:
            if result.dtype.kind not in "biu" and not (finite := np.isfinite(result[part])).all():
                is_sound[part] &= finite.all(tuple(range(1, result.ndim)))

    def _batches_for(self, call: schedule.Call, clients: list[Examples], rows: Any) -> list[Any]:
        """Clients of one table are copied from it together."""
        program, leading = self._program, call.xla_batches or (len(rows),)
        columns = [
            buffers.empty((*leading, *s.shape), s.dtype.as_numpy_dtype) for s in program.columns
        ]
        first_row, at = call.first_row[call.first_batch].tolist(), 0
        for _, same in itertools.groupby([id(client.columns) for client in clients]):
            table, end = clients[at].columns, at + len(list(same))
            part, at = slice(first_row[at], first_row[end]), end
            for column, position in zip(columns, program.loop.columns, strict=True):
                if part.start < part.stop:  # Only with `mode` does NumPy write straight to `out`.
                    out = column.reshape(-1, *column.shape[len(leading) :])[part]
                    np.take(table[position], rows[part], 0, out, mode="clip")
        starts = [call.first_batch] if call.xla_batches else [call.first_batch, call.first_row]
        return list(map(buffers.as_tensor, [*starts, *columns]))


def _padded(rows: np.ndarray, length: int) -> Any:
    padded = buffers.empty((length, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return buffers.as_tensor(padded)


def _in_parallel(work: Callable[[range], None], blocks: list[range], threads: int) -> None:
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
    with concurrent.futures.ThreadPoolExecutor(others, "fedlab-training") as pool:
        helpers = [pool.submit(contextvars.copy_context().run, serve) for _ in range(others)]
        serve()
    for helper in helpers:
        helper.result()
    return None
