"""Writes the function that does with an iterator and a While what a chain of tf.data ops does."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal

from fedlab.fastpaths.loops import iterators
from fedlab.graphs.protos.function_defs import (
    BOOL,
    RESOURCE,
    VARIANT,
    Library,
    Value,
    Writer,
    dtypes,
    outputs,
    type_list,
    unknown_shapes,
)

# As on `tf.while_loop` and `tf.cond`: the functions become part of the graph around them.
_INLINED: dict[str, Any] = {"_lower_using_switch_merge": {"b": True}}


@dataclasses.dataclass(frozen=True)
class Stage:
    """`function` takes the stage's state, an element and the tensors that it captured.

    A `transform` returns its next state and the element to pass on. The others return whether to
    pass it on; if not, `filter` goes to the next element and `take_while` ends the loop.
    """

    kind: Literal["transform", "filter", "take_while"]
    function: Any
    state: Sequence[int]
    captured: Sequence[int]


class LoopWriter:
    """The loop carries each stage's state and captured tensors, in the order of the stages."""

    def __init__(self, library: Library, stages: Sequence[Stage], scope: str) -> None:
        self._library, self._stages, self._scope = library, stages, scope
        self._carried = [dtype for stage in stages for dtype in (*stage.state, *stage.captured)]
        sizes = (len(stage.state) + len(stage.captured) for stage in stages)
        self._starts = [0, *itertools.accumulate(sizes)]
        first = stages[0]
        taken = [each.type for each in library.signature(first.function).input_arg]
        self._element = taken[len(first.state) : len(taken) - len(first.captured)]

    def write(self, shapes: Sequence[Any]) -> Any:
        """From a dataset, its origin and what the loop carries, to the last stage's final state.

        That must have the `shapes`, as tf.data checks too: a `set_shape` may have been wrong.
        """
        writer = self._writer(VARIANT, VARIANT, *self._carried)
        dataset, origin, *carried = writer.parameters
        iterator = iterators.start(writer, dataset, origin, self._element)
        inputs = [iterators.next_element(writer, iterator, self._element), iterator, *carried]
        loop = writer.effect(
            "While",
            inputs,
            T=type_list(dtypes(inputs)),
            cond={"func": self._condition()},
            body={"func": self._body()},
            output_shapes=unknown_shapes(len(inputs)),
            parallel_iterations={"i": 1},
            **_INLINED,
        )
        final = outputs(loop, dtypes(inputs))[2 + self._starts[-2] :]
        return writer.finish(list(map(writer.with_shape, final, shapes)))

    def _writer(self, *parameters: int) -> Writer:
        return Writer(self._library, parameters, self._scope)

    def _condition(self) -> Any:
        writer = self._writer(VARIANT, RESOURCE, *self._carried)
        return writer.finish([iterators.has_element(writer, writer.parameters[0])])

    def _body(self) -> Any:
        writer = self._writer(VARIANT, RESOURCE, *self._carried)
        optional, iterator, *carried = writer.parameters
        element = iterators.tensors_of(writer, optional, self._element)
        optional, carried = self._pass_on(writer, 0, iterator, carried, element)
        return writer.finish([optional, iterator, *carried])

    def _pass_on(
        self,
        writer: Writer,
        first: int,
        iterator: Value,
        carried: list[Value],
        element: list[Value],
    ) -> tuple[Value, list[Value]]:
        """Runs the stages from `first` on. Returns the next element, if any, and what to carry."""
        carried = list(carried)
        for index, stage in enumerate(self._stages[first:], first):
            start, end = self._starts[index : index + 2]
            middle = start + len(stage.state)
            inputs = [*carried[start:middle], *element, *carried[middle:end]]
            results = writer.call(stage.function, inputs)
            if stage.kind != "transform":
                return self._branch(writer, index, results[0], iterator, carried, element)
            carried[start:middle], element = results[: middle - start], results[middle - start :]
        return iterators.next_element(writer, iterator, self._element), carried

    def _branch(
        self,
        writer: Writer,
        index: int,
        passes: Value,
        iterator: Value,
        carried: list[Value],
        element: list[Value],
    ) -> tuple[Value, list[Value]]:
        """Runs the stages after `index` if the element `passes` it. Returns as `_pass_on` does."""
        inputs = [iterator, *carried, *element]
        # Only states go through the If, since a While wants its resources returned untouched.
        changing = [
            position
            for stage, start in zip(self._stages, self._starts, strict=False)
            for position in range(start, start + len(stage.state))
        ]

        def branch(passed: bool) -> Any:
            inner = self._writer(*dtypes(inputs))
            iterator, *rest = inner.parameters
            kept, element = rest[: len(carried)], rest[len(carried) :]
            if passed:
                optional, kept = self._pass_on(inner, index + 1, iterator, kept, element)
            elif self._stages[index].kind == "filter":
                optional = iterators.next_element(inner, iterator, self._element)
            else:
                optional = iterators.no_element(inner)
            return inner.finish([optional, *(kept[position] for position in changing)])

        results = [VARIANT, *(self._carried[position] for position in changing)]
        name = writer.effect(
            "If",
            [passes, *inputs],
            Tcond={"type": BOOL},
            Tin=type_list(dtypes(inputs)),
            Tout=type_list(results),
            then_branch={"func": branch(True)},
            else_branch={"func": branch(False)},
            **_INLINED,
        )
        optional, *states = outputs(name, results)
        changed = dict(zip(changing, states, strict=True))
        return optional, [changed.get(position, value) for position, value in enumerate(carried)]
