"""Builds the TensorFlow functions that take many clients through some of their batches."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from fedlab.fastpaths.compiled_training.program import Program
from fedlab.fastpaths.compiled_training.variables_as_values import (
    ASSERTS_HOLD,
    Copier,
    Unsupported,
    Variables,
)
from fedlab.graphs import quiet, tf
from fedlab.graphs.data import buffers, specs

_WORK_OF_A_WINDOW_NUMBER = 32  # In multiplications: it is copied, and meets each filter.

_lock = threading.Lock()


class Variant(NamedTuple):
    """Its arguments are the number of clients, the program's inputs, each client's variables unless
    it `begins`, where each client's batches start, without XLA where each batch's rows start, and
    the rows. It returns a stack of each of the program's packs if it `ends`, and else of each
    variable.
    """

    stacked: tuple[bool, ...]
    """For each input, whether each client has its own."""
    clients: int
    """The length of every stack, so that XLA compiles once for any number of clients."""
    xla_batches: tuple[int, int] | None
    """For XLA, how many batches there is room for, and the size that all have."""
    begins: bool
    ends: bool


def function(program: Program, variant: Variant, states: list[Any]) -> Any:
    """`states` are the stacks of variables that it will be given."""
    if variant not in program.built:
        with _lock, tf.init_scope(), quiet.without_warnings():
            try:
                if variant not in program.built:
                    program.built[variant] = _build(program, variant, states)
            except (KeyError, TypeError, ValueError) as error:
                raise Unsupported(f"its graph could not be rebuilt: {error!r:.200}") from None
    return program.built[variant]


def _build(program: Program, variant: Variant, states: list[Any]) -> Any:
    given = zip(map(specs.component_spec, program.inputs), variant.stacked, strict=True)
    staged = tf.function(
        functools.partial(_for_clients, program, variant),
        autograph=False,
        jit_compile=bool(variant.xla_batches),
    )
    return staged.get_concrete_function(
        tf.TensorSpec([], tf.int32),
        [_stack_of(spec, variant.clients) if is_stacked else spec for spec, is_stacked in given],
        list(map(tf.TensorSpec.from_tensor, states)),
        tf.TensorSpec([variant.clients + 1], tf.int32),
        None if variant.xla_batches else tf.TensorSpec([None], tf.int32),
        [_stack_of(spec, *variant.xla_batches or [None]) for spec in program.columns],
    )


def _stack_of(spec: Any, *leading: int | None) -> Any:
    return tf.TensorSpec([*leading, *spec.shape], spec.dtype)


def _for_clients(
    program: Program,
    variant: Variant,
    count: Any,
    inputs: list[Any],
    states: list[Any],
    first_batch: Any,
    first_row: Any,
    rows: list[Any],
) -> list[Any]:
    copier = Copier(program.functions, for_xla=bool(variant.xla_batches))

    def batch(index: Any) -> list[Any]:
        part = index if variant.xla_batches else slice(first_row[index], first_row[index + 1])
        return [column[part] for column in rows]

    def start(client: Any) -> tuple[dict[str, Any], Variables]:
        own = [t[client] if s else t for t, s in zip(inputs, variant.stacked, strict=True)]
        tensors = dict(zip(program.input_names, own, strict=True))
        variables = {ASSERTS_HOLD: tf.constant(True)}
        copier.copy(program.before, tensors, variables)
        return tensors, variables

    def one_client(client: Any) -> list[Any]:
        tensors, variables = start(client)
        captured = [tensors[name] for name in program.captured]

        def step(index: Any, state: list[Any]) -> tuple[Any, list[Any]]:
            now = dict(zip(variables, state, strict=True))
            copier.call(program.step, [*batch(index), *captured], now)
            return index + 1, [tf.ensure_shape(now[name], v.shape) for name, v in variables.items()]

        state = list(variables.values()) if variant.begins else [stack[client] for stack in states]
        state = _loop(first_batch[client], first_batch[client + 1], step, state)
        if not variant.ends:
            return state
        variables = dict(zip(variables, state, strict=True))
        copier.copy(program.after, tensors, variables)
        outputs = [*(tensors[name] for name in program.result_names), variables[ASSERTS_HOLD]]
        return [
            tf.concat([tf.reshape(outputs[at], [-1]) for at in pack], 0) for pack in program.packs
        ]

    def write(client: Any, stacks: list[Any]) -> tuple[Any, list[Any]]:
        pairs = zip(stacks, one_client(client), strict=True)
        return client + 1, [stack.write(client, row) for stack, row in pairs]

    if variant.ends:
        ends = (list(pack.items())[-1] for pack in program.packs)
        like = [
            tf.TensorSpec([part.stop], specs.tf_dtype(program.outputs[at].dtype))
            for at, part in ends
        ]
    else:
        like = list(start(0)[1].values())
    empty = [tf.TensorArray(one.dtype, variant.clients, element_shape=one.shape) for one in like]
    if variant.xla_batches:
        pairs = zip(empty, like, strict=True)
        empty = [stack.unstack(_zeros(variant.clients, one)) for stack, one in pairs]
    stacks = [stack.stack() for stack in _loop(0, count, write, empty)]
    if variant.xla_batches:
        in_windows = copier.windows.numbers // variant.xla_batches[1]
        program.row_work = program.weights + _WORK_OF_A_WINDOW_NUMBER * in_windows
    return stacks


def _zeros(length: int, row: Any) -> Any:
    """As a hidden argument of the function. XLA would compile a kernel for each stack of zeros."""
    with tf.init_scope():
        zeros = buffers.as_tensor(buffers.zeros((length, *row.shape), row.dtype.as_numpy_dtype))
    graph = tf.compat.v1.get_default_graph()
    return graph.capture_call_time_value(lambda: zeros, tf.TensorSpec.from_tensor(zeros))


def _loop(start: Any, stop: Any, body: Callable[..., Any], state: list[Any]) -> list[Any]:
    return tf.while_loop(lambda at, _: at < stop, body, (start, state), parallel_iterations=1)[1]
