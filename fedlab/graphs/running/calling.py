"""Calls a concrete function whose inputs have been checked already."""

import contextlib
import functools
import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fedlab.graphs import on_demand, tf
from fedlab.graphs.protos import graph_defs
from fedlab.kernel import interrupts
from fedlab.language.source import SourceLine

# Private, but nothing public stops a graph that is running, or calls one without checks.
cancellation, context, execute = (
    on_demand(f"tensorflow.python.eager.{name}") for name in ("cancellation", "context", "execute")
)

Lines = Mapping[str, SourceLine] | None

_MOST_INLINED = 512  # TensorFlow keeps some 50 KB of each such function until the process ends.
_inlined = itertools.count()


class _Signature(NamedTuple):
    name: str
    captured: list[Any]
    inputs: list[int]
    outputs: list[int]
    may_inline: bool


_signatures: weakref.WeakKeyDictionary[Any, _Signature] = weakref.WeakKeyDictionary()


def _signature(function: Any, is_short: bool = False) -> _Signature:
    if (known := _signatures.get(function)) is None:  # Asking costs as much as a short run.
        declared = function.inference_fn.cached_definition.signature
        known = _signatures[function] = _Signature(
            declared.name,
            function.captured_inputs,
            [tensor.type for tensor in declared.input_arg],
            [tensor.type for tensor in declared.output_arg],
            is_short and len(context.context().devices()) == 1 and next(_inlined) < _MOST_INLINED,
        )
    return known


def run(
    function: Any, tensors: Sequence[Any], lines: Lines = None, optimized: bool = True
) -> list[Any]:
    """An interrupt stops it. If it is `optimized`, TensorFlow may regroup its arithmetic."""
    name, captured, _, outputs, _ = _signature(function)
    eager, manager = context.context(), cancellation.CancellationManager()
    config = eager.function_call_options.config_proto_serialized
    attrs = "executor_type", "", "config_proto", config if optimized else _not_optimizing(config)
    with interrupts.on_interrupt(manager.start_cancel), graph_defs.failures_explained(lines):
        results = execute.execute_with_cancellation(
            name, len(outputs), [*tensors, *captured], attrs, eager, manager
        )
    return results or []


def run_short(function: Any, tensors: Sequence[Any], lines: Lines) -> list[Any]:
    """Runs it on this thread, and not optimized. It must have no effect, as it may run twice.

    A call by name waits for one of TensorFlow's threads, which takes ten times as long as the work.
    """
    name, captured, inputs, outputs, may_inline = _signature(function, is_short=True)
    if may_inline:
        interrupts.check()
        attrs = "f", name, "Tin", inputs, "Tout", outputs
        with contextlib.suppress(tf.errors.OpError):  # Only a call by name tells the line.
            given = [*tensors, *captured]
            eager = context.context()
            return execute.execute(b"PartitionedCall", len(outputs), given, attrs, eager) or []
    return run(function, tensors, lines, optimized=False)


def run_xla(function: Any, tensors: Sequence[Any]) -> list[Any]:
    """Runs a function that XLA compiles, on this thread. Nothing can stop such a one."""
    name, captured, _, outputs, _ = _signature(function)
    eager = context.context()
    config = eager.function_call_options.config_proto_serialized
    executor = "SINGLE_THREADED_EXECUTOR" if len(eager.devices()) == 1 else ""
    attrs = "executor_type", executor, "config_proto", config
    interrupts.check()
    with graph_defs.failures_explained(None):
        return execute.execute(name, len(outputs), [*tensors, *captured], attrs, eager) or []


@functools.lru_cache(4)
def _not_optimizing(config: bytes) -> bytes:
    parsed = tf.compat.v1.ConfigProto.FromString(config)
    parsed.graph_options.rewrite_options.disable_meta_optimizer = True
    return parsed.SerializeToString()
