"""Runs a section of a program on a few clients at a time, and folds their values as they come.

Each chunk has a stack of its own. It starts from the totals of the last, so the clients are added
in the same order, and give the same bits, as if all had been held.
"""

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.fastpaths import switches
from fedlab.fastpaths.chunking.recording import ChunkRecord
from fedlab.fastpaths.chunking.sections import Section, plan
from fedlab.kernel import call_state, subsets
from fedlab.kernel.aggregation import Aggregation, Contribution
from fedlab.kernel.base import ExecutorValue
from fedlab.kernel.call_state import current_site
from fedlab.kernel.children import Share
from fedlab.kernel.resolving import ReferenceResolvingExecutor, Scope
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language import ir
from fedlab.language.errors import ClientError, ComputationError, NonFiniteError

CHUNK_BYTES = 64 * 2**20

StackMaker = Callable[[int, Callable[[FederatingStrategy], FederatingStrategy]], Any]
"""Makes a flat stack for so many clients, whose strategy the function replaces."""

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
        super().__init__(usual.server.executor, usual.children, usual.computations, in_order=False)
        self._totals = totals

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
    make_stack: StackMaker, root: ReferenceResolvingExecutor, block: ir.Block, scope: Scope
) -> ir.Block:
    """Adds to `scope` all up to the end of the last such section, and returns what is left."""
    if not switches.is_on("chunking"):
        return block
    clients = len(current_site().holds)
    if _plans.get(block, (None,))[0] != clients:  # The next round need not look again.
        _plans[block] = clients, *plan(block, clients)
    _, sections, rest = _plans[block]
    for section in sections:
        for name, node in section.before:
            scope[name] = await root.evaluate_node(node, scope)
        await _Chunks(make_stack, section, scope).run(root)
    return rest or block


class _Chunks:
    def __init__(self, make_stack: StackMaker, section: Section, scope: Scope) -> None:
        self._make_stack, self._section, self._scope = make_stack, section, scope
        self._site = current_site()
        self._clients = len(self._site.holds)
        self._record = ChunkRecord(self._clients, section.bytes_per_client)
        self._steps = section.inside
        self._errors: list[Exception] = []
        self._failed_at = len(section.inside)
        self._outputs: dict[str, Any] = {}

    async def run(self, root: ReferenceResolvingExecutor) -> None:
        inputs = {name: await self._scope[name].compute() for name in sorted(self._section.inputs)}
        size, totals = max(1, CHUNK_BYTES // self._section.bytes_per_client), _PartialTotals([], [])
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
        stack = self._make_stack(len(chunk), lambda usual: _OneChunk(usual, totals))
        try:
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
        finally:
            stack.close()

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
