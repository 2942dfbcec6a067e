"""Runs a brief piece of TensorFlow code on the calling thread, on a leaf with no stack above it.

The stack and its threads are there to place values, to wait and to be interrupted. Such code needs
none of that, and the way down would take several times as long as the work.
"""

from typing import Any

from fedlab.frontend.computation import Computation
from fedlab.frontend.ingestable import Ingestable
from fedlab.frontend.roster import Roster
from fedlab.graphs import loader, tf
from fedlab.language import ir, structure
from fedlab.language.coroutines import at_once
from fedlab.runtime import call
from fedlab.runtime.engine import Engine
from fedlab.runtime.invocation import Invocation
from fedlab.tracing import scopes

_NO_CLIENTS = Roster(range(0), "")


def suits(engine: Engine, comp: Computation, arg: Any) -> bool:
    node = comp.to_building_block()
    return (
        engine.factory._leaf_for_brief_calls is not None
        and engine._infer is None
        and isinstance(node, ir.CompiledComputation)
        and loader.load_for(node).is_brief
        and not any(isinstance(leaf, Ingestable) for leaf in structure.flatten(arg))
        and tf.executing_eagerly()
    )


def run(engine: Engine, invocation: Invocation, arg: Any) -> Any:
    with scopes.span("compile"):
        program = engine._compiler.compile(invocation.comp)
    arguments, _ = invocation.read_arguments(arg)
    leaf = engine.factory._leaf_for_brief_calls
    assert leaf
    with scopes.span("invoke"), tf.device(None):
        value = at_once(call.evaluate(leaf, program, arguments, invocation.at))
    return call.to_python(value, invocation.comp.type_signature.result, _NO_CLIENTS)
