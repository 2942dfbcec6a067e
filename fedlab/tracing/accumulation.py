"""Finds the client whose value `accumulate` was adding when it made a NaN or an Inf.

It follows the totals where they are made, in a worker or in one chunk of the clients, since a
trace has neither those totals nor, always, the clients' values.
"""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data import values
from fedlab.graphs.operators import fusion
from fedlab.graphs.operators.in_numpy import Arithmetic
from fedlab.graphs.running import loader, numerics
from fedlab.kernel import call_state
from fedlab.language import ir, notices, structure, types
from fedlab.language.source import SourceLine
from fedlab.records.captured.measures import FLAW_NAMES, INFINITE, NAN
from fedlab.records.captured.values import Origin
from fedlab.records.model import Printed
from fedlab.tracing import snapshot
from fedlab.tracing.snapshot import Quota


def can_repeat(accumulate: ir.LocalFunction) -> bool:
    """Whether a second run gives the same, and leaves no mark."""
    if not isinstance(accumulate, ir.CompiledComputation):
        return False
    return _can_search(accumulate) and not loader.load(accumulate.graph).is_random


def _can_search(node: ir.CompiledComputation) -> bool:
    has_dataset = types.contains(node.type_signature, types.SequenceType)
    return not has_dataset and numerics.can_run_again(node.graph)


class TotalMonitor:
    """Follows one aggregator's total from `start`. Its first client is at `position`."""

    def __init__(self, accumulate: ir.Node, start: Any, position: int) -> None:
        self._accumulate, self._position = accumulate, position
        self._total = structure.flatten(start)
        self._flaws = list(map(_flaw, self._total))
        # NumPy's sums and means come here only in a worker, and nobody asks about them.
        self._told = NAN if isinstance(accumulate, Arithmetic) else 0

    async def added(self, total: Any, value: Any, count: int) -> None:
        self.after(await snapshot.read(total, Quota(0)), value, count)

    def after(self, total: Sequence[Any], value: Any, count: int = 1) -> None:
        """`total` has the tensors after `value` was added, which may be a batch's of `count`."""
        flaws = self._flaws if self._told == NAN else list(map(_flaw, total))
        with contextlib.suppress(Exception):  # Recording must never be what fails.
            if made := self._made(flaws, value):
                if count == 1:
                    self._tell(made, value)
                else:
                    self._go_through(values.from_batch(value, count))
                    return
        self._total, self._flaws = list(total), flaws
        self._position += count

    def _made(self, flaws: Sequence[int], value: Any) -> int:
        """The worst that is new in the total, unless the value brought it."""
        new = max(
            (now for was, now in zip(self._flaws, flaws, strict=True) if now > was), default=0
        )
        is_made = new > self._told and all(
            new > _flaw(component) for component in structure.flatten(value)
        )
        return new if is_made else 0

    def _go_through(self, members: Sequence[Any]) -> None:
        node = self._node()
        with call_state.changed(on_print=lambda text, to_stdout: None):
            for member in members:
                self.after(structure.flatten(loader.call(node, self._argument(member))), member)

    def _node(self) -> ir.CompiledComputation:
        return fusion.fuse(self._accumulate)

    def _argument(self, member: Any) -> Any:
        components = [*self._total, *structure.flatten(member)]
        return structure.pack_sequence_as(self._node().type_signature.parameter, components)

    def _tell(self, flaw: int, member: Any) -> None:
        self._told, found, is_random = flaw, None, False
        with contextlib.suppress(Exception):  # The client is known without the line.
            if has_tensorflow() and _can_search(node := self._node()):
                search = numerics.Search(made=True, only_nan=flaw == NAN)
                found = numerics.first_operation(node, self._argument(member), search)
                is_random = loader.load(node.graph).is_random
        operation, line = found or ("", None)
        place = line and [line.file, line.line, line.text]
        facts = json.dumps([flaw, operation, place, is_random])
        if prints := call_state.current().prints:
            prints.add([Printed(self._position, f"{notices.ORIGIN}{facts}\n")])


def _flaw(component: Any) -> int:
    if isinstance(component, values.Column):
        stack = component.array
        return max(map(_flaw, component.rows)) if stack is None else _flaw(stack)
    is_tensor = values.is_tensor(component) and component.dtype != tf.variant
    if not (is_tensor or isinstance(component, np.ndarray | np.generic)):
        return 0
    array = values.view(component)
    if array.dtype.kind in "biuOSU" or np.isfinite(array).all():
        return 0
    return NAN if np.isnan(array).any() else INFINITE


def take_origins(clients: int) -> dict[int, Origin]:
    """What the monitors of this call, in any process, have told since it was last asked."""
    prints, origins = call_state.current().prints, {}
    for position, facts in prints.take_notices(notices.ORIGIN) if prints else ():
        with contextlib.suppress(ValueError, TypeError, LookupError):  # A worker wrote it.
            flaw, operation, place, is_random = json.loads(facts)
            line = place and SourceLine(str(place[0]), int(place[1]), str(place[2]))
            if position is not None and 0 <= position < clients:
                origins[position] = Origin(
                    str(operation), line, may_differ=bool(is_random), accumulated=FLAW_NAMES[flaw]
                )
    return origins
