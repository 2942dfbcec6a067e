"""Looks inside a step for where its NaN came from. Only a Python step is run as Python."""

import functools
import itertools
from typing import Any

from fedlab.graphs import has_tensorflow
from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data import values as graph_values
from fedlab.graphs.operators import fusion
from fedlab.graphs.running import loader, numerics
from fedlab.graphs.running.numerics import Search
from fedlab.kernel import call_state, local_function
from fedlab.language import structure
from fedlab.language.errors import ComputationError, MissingValueError
from fedlab.language.types import SequenceType, Type
from fedlab.python_steps import search
from fedlab.python_steps.function import calls_python
from fedlab.records.captured.measures import INFINITE, NAN
from fedlab.records.captured.values import Origin, components_of
from fedlab.records.model import Run, Step
from fedlab.runtime.replaying.replay import recorded_argument

_MOST_READ = 100_000  # Elements of a sequence that Python looks through.


def find_origin(run: Run, step: Step, position: int | None) -> Origin | None:
    try:
        is_python = calls_python(run.step_values[step.id].function)
        return (_in_python if is_python else _in_graph)(run, step, position)
    except (TypeError, ValueError, MissingValueError, ComputationError):
        return None  # The finding stands without its line.


def _had_flaws(run: Run, step: Step) -> bool:
    """Then only a NaN is looked for: an Inf was there already."""
    given = run.step_values[step.id].input
    return any(series.summary.flaws is not None for series in (given.series if given else ()))


def _where(path: str, element: Type, found: tuple[int, int], order: str = "") -> str:
    field = [name for name, _, _ in components_of(element)][found[1]]
    text = f"element {found[0]} of {path or 'the dataset'}{order}"
    return f"field {field} of {text}" if field else text


def _in_python(run: Run, step: Step, position: int | None) -> Origin:
    values, only_nan = run.step_values[step.id], _had_flaws(run, step)
    function, shuffles = fusion.as_local(values.function), []

    def copy(shuffled: bool, dataset: Any, sequence: Any) -> Any:
        copied, is_random = dataset_bytes.independent_copy(dataset, sequence.element, shuffled)
        shuffles.append(is_random)
        return copied

    in_order, as_given = (
        recorded_argument(run, step, position, functools.partial(copy, shuffled))
        for shuffled in (False, True)
    )
    element, flaw = _first_flawed(
        in_order, function.type_signature.parameter, only_nan, any(shuffles)
    )
    with call_state.changed(caller=None, on_print=lambda text, to_stdout: None):
        seen, draws = search.watch(lambda: local_function.call(function, as_given), only_nan)
    made = next((one for one in seen if one.operation), None)
    read = next((one for one in seen if element and one.flaw >= flaw and one is not made), None)
    # An Inf that NumPy did not make may be there on purpose, so it counts only without a NaN.
    found = read or made or max(seen, key=lambda one: one.flaw, default=None)
    if found is None:
        return Origin("", None, bool(element), element)
    operation, may_differ = found.operation or "Python code", draws or any(shuffles)
    return Origin(operation, found.line, found is read, element, may_differ)


def _first_flawed(
    argument: Any, parameter: Type | None, only_nan: bool, shuffles: bool
) -> tuple[str, int]:
    """Where a sequence first has a NaN or an Inf, and which of the two."""
    components = () if parameter is None else components_of(parameter)
    for (path, _, kind), value in zip(components, graph_values.components(argument), strict=True):
        if not isinstance(kind, SequenceType):
            continue
        items = itertools.islice(datasets.iterate(value, kind.element), _MOST_READ)
        for index, item in enumerate(items):
            for field, tensor in enumerate(structure.flatten(item)):
                flaw = search.flaw_in(graph_values.view(tensor))
                if flaw >= (NAN if only_nan else INFINITE):
                    order = " (unshuffled)" * shuffles
                    return _where(path, kind.element, (index, field), order), flaw
    return "", 0


def _in_graph(run: Run, step: Step, position: int | None) -> Origin | None:
    if not has_tensorflow():  # Then it is fedlab's own arithmetic, which has no line.
        return None
    return _Inquiry(run, step, position).origin()


class _Inquiry:
    def __init__(self, run: Run, step: Step, position: int | None) -> None:
        values = run.step_values[step.id]
        self._where, self._node = (run, step, position), fusion.fuse(values.function)
        self._is_random = loader.load(self._node.graph).is_random
        self._only_nan = _had_flaws(run, step)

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
                    return _where(path, component.element, found, order)
        return ""
