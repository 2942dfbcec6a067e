"""Tells before a call whether its clients are best put on one leaf, which uses all the cores."""

import weakref
from collections.abc import Sequence
from typing import Any

from fedlab.fastpaths import switches
from fedlab.fastpaths.compiled_training import examples, program, schedule
from fedlab.language import ir, types
from fedlab.language.python_values import Argument

_LOOKED_AT = 16  # Clients.

_with_loops: weakref.WeakKeyDictionary[ir.Node, list[ir.CompiledComputation]] = (
    weakref.WeakKeyDictionary()
)


def is_faster(whole: ir.Node, arguments: Sequence[Argument]) -> bool:
    if whole not in _with_loops:
        inside = (node for child in whole.children() for node in ir.walk(child))
        _with_loops[whole] = [
            node
            for node in inside
            if isinstance(node, ir.CompiledComputation)
            and types.contains(node.type_signature, types.SequenceType)
        ]
    return any(_suits(node, argument) for node in _with_loops[whole] for argument in arguments)


def is_brief(node: ir.LocalFunction, arguments: Sequence[Argument]) -> bool:
    """Whether XLA runs this step for all clients in a few milliseconds, on one leaf and thread."""
    found = program.read(node) if isinstance(node, ir.CompiledComputation) else None
    if not isinstance(found, program.Program) or found.without_xla or found.unsuited:
        return False
    if not found.built:  # The first call compiles, which takes seconds.
        return False
    given = [argument.value for argument in arguments if _has_data_for(found, argument)]
    if len(given) != 1 or len(given[0]) > _LOOKED_AT:
        return False
    batches, rows = _size(found, given[0], may_run=False)
    work = schedule.work(batches, rows, found.row_work)
    return batches >= schedule.MIN_BATCHES and work < schedule.WORK_FOR_TWO


def _suits(node: ir.CompiledComputation, argument: Argument) -> bool:
    found = program.read(node)
    if not (isinstance(found, program.Program) and _has_data_for(found, argument)):
        return False
    return _size(found, argument.value[:_LOOKED_AT], may_run=True)[0] >= schedule.MIN_BATCHES


def _has_data_for(found: program.Program, argument: Argument) -> bool:
    return (
        isinstance(argument.value, list)
        and getattr(argument.type.member, "element", None) == found.element  # type: ignore[attr-defined]
        and switches.is_on("compiled_training")
        and switches.is_on("batching")
    )


def _size(found: program.Program, datasets: Sequence[Any], may_run: bool) -> tuple[int, int]:
    """The batches and the rows of all epochs. Both are 0 if some dataset is not arrays."""
    read, epochs = examples.read(datasets, found, may_run), found.loop.epochs
    if read.reasons:
        return 0, 0
    return sum(map(len, read.batch_sizes)) * epochs, sum(map(len, read.rows)) * epochs
