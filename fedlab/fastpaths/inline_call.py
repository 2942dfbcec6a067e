"""Runs a call that cannot take long on the calling thread.

The runtime's threads are there to wait and to be interrupted, and such a call needs neither. A
small piece of TensorFlow code needs no stack either, and goes straight to a leaf.
"""

import contextlib
import weakref
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from fedlab.fastpaths import bare_leaves, small_arithmetic, switches
from fedlab.fastpaths.compiled_training import one_leaf
from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.running import loader
from fedlab.kernel import engine
from fedlab.kernel.base import Executor
from fedlab.kernel.ingestable import has_ingestable
from fedlab.kernel.leaf import LeafExecutor
from fedlab.language import ir, types
from fedlab.language.python_values import Argument
from fedlab.language.source import SourceLine
from fedlab.language.support.coroutines import at_once

T = TypeVar("T")

_long_steps: weakref.WeakKeyDictionary[ir.Node, list[ir.LocalFunction]] = (
    weakref.WeakKeyDictionary()
)


def suits(program: ir.Node, argument: Any) -> bool:
    return (
        isinstance(program, ir.CompiledComputation)
        and switches.is_on("inline_call")
        and loader.load(program.graph).is_small
        and not has_ingestable(argument)
        and tf.executing_eagerly()
    )


def suits_round(
    program: ir.Node, arguments: Sequence[Argument], clients: int, leaf: LeafExecutor
) -> bool:
    """Whether it gets bare leaves, and each step is a short graph or a brief training."""
    is_small = isinstance(program, ir.Lambda) and clients < bare_leaves.CLIENTS.stop
    if not (is_small and switches.is_on("inline_call")):
        return False
    if (long := _long_steps.get(program)) is None:
        functions = (node for node in ir.walk(program) if isinstance(node, ir.LocalFunction))
        long = _long_steps[program] = [node for node in functions if not _is_short(node)]
    return (
        all(one_leaf.is_brief(node, arguments) for node in long)
        and bare_leaves.suit(program, clients, leaf, on_one_leaf=bool(long))
        and not any(has_ingestable(argument.value) for argument in arguments)
        and (not has_tensorflow() or tf.executing_eagerly())
    )


def _is_short(node: ir.LocalFunction) -> bool:
    """One operation with an effect, such as a queue's, may wait for ever."""
    return (
        isinstance(node, ir.CompiledComputation)
        and not types.contains(node.type_signature, types.SequenceType)
        and (small_arithmetic.suits(node) or loader.load(node.graph).runs_inline)
    )


def evaluate(
    leaf: Executor, program: ir.Node, arguments: Sequence[Argument], at: SourceLine | None
) -> Any:
    return run(engine.evaluate(leaf, program, arguments, at))


def run(work: Coroutine[Any, Any, T]) -> T:
    """As on another thread, the caller's `tf.device` does not hold."""
    with tf.device(None) if has_tensorflow() else contextlib.nullcontext():
        return at_once(work)
