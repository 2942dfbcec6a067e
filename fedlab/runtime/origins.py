"""Looks inside a step for where its NaN came from. None of the user's Python runs."""

import functools
from typing import Any

from fedlab.graphs.data import dataset_bytes
from fedlab.graphs.operators import fusion
from fedlab.graphs.running import loader, numerics
from fedlab.graphs.running.numerics import Search
from fedlab.language import structure
from fedlab.language.errors import ComputationError, MissingValueError
from fedlab.language.types import SequenceType
from fedlab.records.model import Run, Step
from fedlab.records.values import Origin, components_of
from fedlab.runtime.replay import recorded_argument


def find_origin(run: Run, step: Step, position: int | None) -> Origin | None:
    try:
        return _Inquiry(run, step, position).origin()
    except (TypeError, ValueError, MissingValueError, ComputationError):
        return None  # The finding stands without its line.


class _Inquiry:
    def __init__(self, run: Run, step: Step, position: int | None) -> None:
        values = run.step_values[step.id]
        self._where, self._node = (run, step, position), fusion.fuse(values.function)
        self._is_random = loader.load(self._node.graph).is_random
        # An Inf that was there already is not what is being looked for.
        given = values.input.series if values.input else ()
        self._only_nan = any(series.summary.flaws is not None for series in given)

    def origin(self) -> Origin:
        """A flaw in the data is blamed unless the step makes one of its own from sound numbers."""
        element = self._flawed_element()
        made = self._search(Search(True, self._only_nan, with_reads=not element))
        found = made or (self._search(Search(False, self._only_nan)) if element else None)
        operation, line = found or ("", None)
        return Origin(operation, line, bool(element) and not made, element, self._is_random)

    def _argument(self, shuffled: bool) -> Any:
        copy = functools.partial(self._copy, shuffled)
        return recorded_argument(*self._where, copy)

    def _copy(self, shuffled: bool, dataset: Any, sequence: Any) -> Any:
        copy, is_random = dataset_bytes.independent_copy(dataset, sequence.element, shuffled)
        self._is_random |= is_random
        return copy

    def _search(self, search: Search) -> Any:
        if not numerics.can_run_again(self._node.graph):
            return None
        return numerics.first_operation(self._node, self._argument(shuffled=True), search)

    def _flawed_element(self) -> str:
        parameter = self._node.type_signature.parameter
        if parameter is None:
            return ""
        was_random, self._is_random = self._is_random, False
        components = structure.flatten(self._argument(shuffled=False))
        order, self._is_random = " (unshuffled)" * self._is_random, was_random
        for (path, _, component), value in zip(components_of(parameter), components, strict=True):
            if isinstance(component, SequenceType):
                found = numerics.first_element(value, component.element, self._only_nan)
                if found:
                    field = [name for name, _, _ in components_of(component.element)][found[1]]
                    element = f"element {found[0]} of {path or 'the dataset'}{order}"
                    return f"field {field} of {element}" if field else element
        return ""
