"""Stages a client's loop over its batches, with two marks that tell a leaf what the loop does.

The graph runs as it stands. The marks let `fastpaths.compiled_training` run it without tf.data, in
any process that the graph is sent to.
"""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

from fedlab.graphs import tf

BEGIN, STEP, END = "_fedlab_loop", "_fedlab_step", "_fedlab_loop_end"
"""Attributes of the marks. The first mark's inputs are the seed, and what the step captures."""

_SHUFFLED_TOGETHER = 4096


@dataclasses.dataclass(frozen=True)
class BatchLoop:
    """It goes through the function's only dataset, and passes on nothing but through variables."""

    columns: tuple[int, ...]
    """For each tensor of a batch, its position among the tensors of the dataset's element type.
    It is empty for ragged and sparse tensors."""
    size: int | None
    """None if the elements are batches already."""
    epochs: int = 1
    shuffles: bool = False

    @property
    def window(self) -> int:
        """How many examples are shuffled together."""
        assert self.size
        return self.size * -(-_SHUFFLED_TOGETHER // self.size)

    @classmethod
    def read(cls, mark: Any) -> "BatchLoop":
        fields = json.loads(mark.attr[BEGIN].s)
        return cls(**fields | {"columns": tuple(fields["columns"])})


def run(
    loop: BatchLoop,
    dataset: Any,
    pick: Callable[[Any], Any],
    visit: Callable[[Any], None],
    seed: Any,
) -> None:
    """Calls `visit` with each batch. `pick` takes a batch's tensors from an element."""
    if tf.executing_eagerly():
        _visit_all(loop, dataset, pick, visit, seed)
    else:
        step = _begin(loop, pick(dataset.element_spec), visit, seed)
        _visit_all(loop, dataset, pick, step, seed)
        _mark("NoOp", [], {END: {"b": True}})


def _visit_all(
    loop: BatchLoop,
    dataset: Any,
    pick: Callable[[Any], Any],
    visit: Callable[[Any], None],
    seed: Any,
) -> None:
    """`compiled_training.shuffles` draws the same orders, which the seed alone decides."""

    def visit_in_order(state: Any, element: Any) -> Any:
        visit(pick(element))
        return state

    def visit_window(seed: Any, examples: Any) -> Any:
        many = pick(examples)
        count = tf.shape(tf.nest.flatten(many[1])[0])[0]
        seed, draw = tf.unstack(tf.random.split(seed))
        order = tf.argsort(tf.random.stateless_uniform([count], draw), stable=True)

        def visit_rows(start: Any) -> None:
            rows = order[start : start + loop.size]
            visit(tf.nest.map_structure(lambda column: tf.gather(column, rows), many))

        _count_to(count, loop.size, visit_rows)
        return seed

    if loop.shuffles:
        seeds = tf.random.split(tf.random.split(seed)[1], loop.epochs)
        _count_to(
            loop.epochs, 1, lambda at: _fold(dataset.batch(loop.window), seeds[at], visit_window)
        )
    else:
        batches = dataset.batch(loop.size) if loop.size else dataset
        _count_to(loop.epochs, 1, lambda _: _fold(batches, 0, visit_in_order))


def _count_to(stop: Any, step: int | None, body: Callable[[Any], object]) -> None:
    def advance(at: Any) -> list[Any]:
        body(at)
        return [at + step]

    if isinstance(stop, int) and stop == 1:
        body(0)
    else:
        tf.while_loop(lambda at: at < stop, advance, [0], parallel_iterations=1)


def _fold(dataset: Any, state: Any, body: Callable[[Any, Any], Any]) -> None:
    if tf.executing_eagerly():  # `reduce` would stage the body, and no breakpoint would stop it.
        functools.reduce(body, dataset, state)
    else:
        dataset.reduce(state, tf.autograph.experimental.do_not_convert(body))


def _begin(loop: BatchLoop, specs: Any, visit: Callable[[Any], None], seed: Any) -> Any:
    """Returns `visit` as a function of the graph."""
    if loop.size:
        specs = tf.nest.map_structure(lambda spec: spec._batch(None), specs)
    step = tf.function(visit, autograph=False).get_concrete_function(specs)
    inputs = [tf.convert_to_tensor(seed, tf.int64), *step.captured_inputs]
    graph = tf.compat.v1.get_default_graph()
    attributes = {
        "T": {"list": {"type": [tensor.dtype.as_datatype_enum for tensor in inputs]}},
        BEGIN: {"s": json.dumps(dataclasses.asdict(loop)).encode()},
        STEP: {"func": {"name": step.name}},
    }
    step.add_to_graph(graph)
    _mark("IdentityN", inputs, attributes)
    return step


def _mark(op: str, inputs: list[Any], attributes: dict[str, Any]) -> None:
    attrs = {name: tf.compat.v1.AttrValue(**value) for name, value in attributes.items()}
    tf.compat.v1.get_default_graph().create_op(op, inputs, attrs=attrs)
