"""Runs a section of a program on a few clients at a time, and folds their values as they come.

Each chunk has a stack of its own. It starts from the totals of the last, so the clients are added
in the same order as if all had been held. On a flat stack that gives the same bits.
"""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fedlab.fastpaths import switches
from fedlab.fastpaths.chunking.recording import ChunkRecord
from fedlab.fastpaths.chunking.sections import Section, plan
from fedlab.kernel import call_state, subsets
from fedlab.kernel.aggregation import Aggregation, Contribution
from fedlab.kernel.base import ExecutorValue
from fedlab.kernel.call_state import current_site
from fedlab.kernel.children import Share
from fedlab.kernel.federating_value import AtClients, Given
from fedlab.kernel.resolving import ReferenceResolvingExecutor, Scope
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language import ir, python_values, structure, types
from fedlab.language.errors import ClientError, ComputationError, NonFiniteError
from fedlab.language.placements import CLIENTS
from fedlab.language.structure import Struct

CHUNK_BYTES = 64 * 2**20
_AT_WORKER = object()

Wrapper = Callable[[FederatingStrategy], FederatingStrategy]


class Stacks(NamedTuple):
    lease: Callable[[int, Wrapper], contextlib.AbstractAsyncContextManager[Any]]
    """A stack for so many clients, whose root's strategy the wrapper replaces."""
    is_flat: bool
    workers: int = 0


_plans: weakref.WeakKeyDictionary[ir.Block, tuple[int, Any, Any]] = weakref.WeakKeyDictionary()


@dataclasses.dataclass
class _PartialTotals:
    """Each chunk runs the same aggregations in the same order, so the totals form a queue."""

    given: list[Contribution]
    left: list[Contribution] | None
    """None in the last chunk, which reports."""


class _OneChunk(FederatingStrategy):
    """Starts each aggregation from the total of the earlier chunks."""

    def __init__(self, usual: FederatingStrategy, totals: _PartialTotals) -> None:
        super().__init__(usual.server.executor, usual.children, usual.computations, usual.in_order)
        self.name, self._totals = usual.name, totals

    async def aggregate(
        self, shares: Sequence[Share], aggregation: Aggregation
    ) -> ExecutorValue | None:
        given, left = self._totals.given, self._totals.left
        total = await self.add_up(shares, aggregation, given.pop(0) if given else None)
        if left is None:
            return await self.report_total(total)
        estimates = total.overflow.estimates if total.overflow else None
        so_far = await self.server.compute(total.value)
        left.append(Contribution(so_far, total.value.type_signature, 1, estimates))
        return None  # Nothing uses an aggregation's result before the last chunk.


async def evaluate_large_sections(
    stacks: Stacks, root: ReferenceResolvingExecutor, block: ir.Block, scope: Scope
) -> ir.Block:
    """Adds to `scope` all up to the end of the last such section, and returns what is left."""
    if not switches.is_on("chunking"):
        return block
    clients = -(-len(current_site().holds) // max(stacks.workers, 1))  # In one process.
    if _plans.get(block, (None,))[0] != clients:  # The next round need not look again.
        _plans[block] = clients, *plan(block, clients)
    _, sections, rest = _plans[block]
    for section in sections:
        for name, node in section.before:
            scope[name] = await root.evaluate_node(node, scope)
        inputs = {name: await _contents(scope[name], stacks) for name in sorted(section.inputs)}
        can_move = all(
            item is not _AT_WORKER for v in inputs.values() for item in structure.flatten(v)
        )
        # Other groups of clients would add the user's `zero` another number of times.
        if can_move and (stacks.is_flat or not section.has_own_aggregation):
            await _Chunks(stacks, section, scope).run(root, inputs)
        else:
            for name, node in section.inside:
                scope[name] = await root.evaluate_node(node, scope)
    return rest or block


async def _contents(value: Any, stacks: Stacks) -> Any:
    """A worker's clients are never asked for a value, since it may be their private data."""
    held = value.internal_representation
    if not stacks.workers or CLIENTS not in types.placements_in(value.type_signature):
        return await value.compute()
    if isinstance(held, Struct):
        return structure.with_values(held, [await _contents(item, stacks) for item in held])
    if not isinstance(held, AtClients):
        return await _contents(held, stacks)
    if held.same:
        return held.same.value
    is_here = isinstance(held.source, Given) and not python_values.data_blocks(held.source.value)
    return held.source.value if is_here else _AT_WORKER


class _Chunks:
    def __init__(self, stacks: Stacks, section: Section, scope: Scope) -> None:
        self._stacks, self._section, self._scope = stacks, section, scope
        self._site = current_site()
        self._clients = len(self._site.holds)
        self._record = ChunkRecord(self._clients, section.bytes_per_client)
        self._steps = section.inside
        self._errors: list[Exception] = []
        self._failed_at = len(section.inside)
        self._outputs: dict[str, Any] = {}

    async def run(self, root: ReferenceResolvingExecutor, inputs: dict[str, Any]) -> None:
        size = max(1, CHUNK_BYTES // self._section.bytes_per_client) * max(self._stacks.workers, 1)
        totals = _PartialTotals([], [])
        try:
            for start in range(0, self._clients, size):
                chunk = range(start, min(start + size, self._clients))
                totals = _PartialTotals(
                    totals.left or [], [] if chunk.stop < self._clients else None
                )
                await self._run_chunk(chunk, inputs, totals)
            if self._errors:
                raise self._one_error()
        finally:
            self._record.finish()
        for name, node in self._section.inside:
            if name in self._section.outputs:
                self._scope[name] = await root.create_value(
                    self._outputs[name], node.type_signature
                )
                self._record.hand_up(name, self._scope[name])

    async def _run_chunk(
        self, chunk: range, inputs: dict[str, Any], totals: _PartialTotals
    ) -> None:
        async with self._stacks.lease(len(chunk), lambda usual: _OneChunk(usual, totals)) as stack:
            with (
                call_state.changed(site=self._site._replace(holds=chunk)),
                self._record.chunk(chunk),
            ):
                scope: Scope = {}
                for name, value in inputs.items():
                    kind = self._scope[name].type_signature
                    scope[name] = await stack.create_value(subsets.only(value, kind, chunk), kind)
                    self._record.hand_down(self._scope[name], scope[name], chunk)
                await self._run_steps(stack, scope)
                for name in () if self._errors else self._section.outputs:
                    if not scope[name].type_signature.all_equal:  # type: ignore[attr-defined]
                        self._outputs.setdefault(name, []).extend(await scope[name].compute())
                    elif totals.left is None:
                        self._outputs[name] = await scope[name].compute()

    async def _run_steps(self, stack: ReferenceResolvingExecutor, scope: Scope) -> None:
        """After a fault, later chunks run as far as its step, to find all that come no later."""
        for index, (name, node) in enumerate(self._steps):
            try:
                with self._record.step(name):
                    scope[name] = await stack.evaluate_node(node, scope)
            except (ComputationError, NonFiniteError) as error:
                if index < self._failed_at:
                    self._failed_at, self._errors = index, []
                self._steps = self._steps[: index + isinstance(error, ClientError | NonFiniteError)]
                self._errors.append(error.with_traceback(None))  # Its frames hold the chunk.
                error.__context__ = None
                return

    def _one_error(self) -> Exception:
        error = self._errors[0]
        if on_clients := [some for some in self._errors if isinstance(some, ClientError)]:
            error = ClientError(
                (f for some in on_clients for f in some.failures), on_clients[0].step
            )
            error.where = on_clients[0].where
        self._record.fail(self._section.inside[self._failed_at][0], error)
        return error
