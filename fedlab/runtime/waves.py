"""Runs a section of a program on a few clients at a time, and folds their values as they come.

Each wave has a stack of its own. It starts from the totals of the last, so the clients are added
in the same order, and give the same bits, as if all had been held.
"""

from collections.abc import Callable
from typing import Any

from fedlab.compiler.sections import Section, plan
from fedlab.executors.federating import carry
from fedlab.executors.federating.carry import Carry
from fedlab.executors.reference_resolving import ReferenceResolvingExecutor, Scope
from fedlab.language import ir
from fedlab.language.errors import ClientError, ComputationError, NonFiniteError
from fedlab.language.placements import CLIENTS
from fedlab.runtime import subsets
from fedlab.tracing.sites import current_site, working_at
from fedlab.tracing.waves import WaveRecord

WAVE_BYTES = 64 * 2**20

StackMaker = Callable[[dict[Any, int]], Any]


async def evaluate_large_sections(
    make_stack: StackMaker, root: ReferenceResolvingExecutor, block: ir.Block, scope: Scope
) -> ir.Block:
    """Adds to `scope` all up to the end of the last such section, and returns what is left."""
    clients = len(current_site().holds)
    if vars(block).get("_plan", (None,))[0] != clients:  # The next round need not look again.
        vars(block)["_plan"] = clients, *plan(block, clients)
    _, sections, rest = vars(block)["_plan"]
    for section in sections:
        for name, node in section.before:
            scope[name] = await root._evaluate(node, scope)
        await _Waves(make_stack, section, scope).run(root)
    return rest or block


class _Waves:
    def __init__(self, make_stack: StackMaker, section: Section, scope: Scope) -> None:
        self._make_stack, self._section, self._scope = make_stack, section, scope
        self._site = current_site()
        self._clients = len(self._site.holds)
        self._record = WaveRecord(self._clients, section.bytes_per_client)
        self._steps = section.inside
        self._errors: list[Exception] = []
        self._failed_at = len(section.inside)
        self._outputs: dict[str, Any] = {}

    async def run(self, root: ReferenceResolvingExecutor) -> None:
        inputs = {name: await self._scope[name].compute() for name in sorted(self._section.inputs)}
        size, totals = max(1, WAVE_BYTES // self._section.bytes_per_client), Carry([], [])
        try:
            for start in range(0, self._clients, size):
                wave = range(start, min(start + size, self._clients))
                totals = Carry(totals.left or [], [] if wave.stop < self._clients else None)
                await self._run_wave(wave, inputs, totals)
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

    async def _run_wave(self, wave: range, inputs: dict[str, Any], totals: Carry) -> None:
        stack = self._make_stack({CLIENTS: len(wave)})
        token = carry.variable.set(totals)
        try:
            with working_at(self._site._replace(holds=wave)), self._record.wave(wave):
                scope: Scope = {}
                for name, value in inputs.items():
                    kind = self._scope[name].type_signature
                    scope[name] = await stack.create_value(subsets.only(value, kind, wave), kind)
                    self._record.hand_down(self._scope[name], scope[name], wave)
                await self._run_steps(stack, scope)
                for name in () if self._errors else self._section.outputs:
                    if not scope[name].type_signature.all_equal:  # type: ignore[attr-defined]
                        self._outputs.setdefault(name, []).extend(await scope[name].compute())
                    elif totals.left is None:
                        self._outputs[name] = await scope[name].compute()
        finally:
            carry.variable.reset(token)
            stack.close()

    async def _run_steps(self, stack: ReferenceResolvingExecutor, scope: Scope) -> None:
        """After a fault, later waves run as far as its step, to find all that come no later."""
        for index, (name, node) in enumerate(self._steps):
            try:
                with self._record.step(name):
                    scope[name] = await stack._evaluate(node, scope)
            except (ComputationError, NonFiniteError) as error:
                if index < self._failed_at:
                    self._failed_at, self._errors = index, []
                self._steps = self._steps[: index + isinstance(error, ClientError | NonFiniteError)]
                self._errors.append(error.with_traceback(None))  # Its frames hold the wave.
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
