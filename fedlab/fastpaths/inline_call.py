"""Runs a small piece of TensorFlow code on the calling thread, on a leaf with no stack above it.

The stack and its threads are there to place values, to wait and to be interrupted. Such code needs
none of that, and the way down would take several times as long as the work.
"""

from collections.abc import Sequence
from typing import Any

from fedlab.fastpaths import switches
from fedlab.graphs import tf
from fedlab.graphs.running import loader
from fedlab.kernel import engine
from fedlab.kernel.base import Executor
from fedlab.kernel.ingestable import Ingestable
from fedlab.language import ir, structure
from fedlab.language.python_values import Argument
from fedlab.language.source import SourceLine
from fedlab.language.support.coroutines import at_once


def suits(program: ir.Node, argument: Any) -> bool:
    return (
        isinstance(program, ir.CompiledComputation)
        and switches.is_on("inline_call")
        and loader.load(program.graph).is_small
        and not any(isinstance(item, Ingestable) for item in structure.flatten(argument))
        and tf.executing_eagerly()
    )


def evaluate(
    leaf: Executor, program: ir.Node, arguments: Sequence[Argument], at: SourceLine | None
) -> Any:
    with tf.device(None):
        return at_once(engine.evaluate(leaf, program, arguments, at))
