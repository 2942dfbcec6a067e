"""Tells before a call whether its clients are best put on one leaf, which uses all the cores."""

import weakref
from collections.abc import Sequence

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


def _suits(node: ir.CompiledComputation, argument: Argument) -> bool:
    found = program.read(node)
    if not isinstance(found, program.Program) or not isinstance(argument.value, list):
        return False
    if getattr(argument.type.member, "element", None) != found.element:  # type: ignore[attr-defined]
        return False
    if not (switches.is_on("compiled_training") and switches.is_on("batching")):
        return False
    batches = 0
    for dataset in argument.value[:_LOOKED_AT]:
        if isinstance(read := examples.read(dataset, found), str):
            return False
        batches += len(read.batch_sizes) * found.loop.epochs
    return batches >= schedule.MIN_BATCHES
