"""Runs one client's step again, on the input that a trace recorded."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.fastpaths.compiled_training import clients
from fedlab.frontend.roster import Roster
from fedlab.graphs.data import dataset_bytes, values
from fedlab.graphs.running import eager, loader
from fedlab.kernel import call_state
from fedlab.language import ir, source, structure
from fedlab.language.errors import short_tracebacks
from fedlab.language.types import Type
from fedlab.python_steps.function import PythonFunction
from fedlab.records import rounds
from fedlab.records.captured.series import Absent, HeldDataset
from fedlab.records.captured.values import Field
from fedlab.records.model import Run, Step
from fedlab.records.queries import client_values
from fedlab.records.queries.client_values import Side
from fedlab.records.summaries import layer_names
from fedlab.runtime import call
from fedlab.runtime.reference import Interpreter
from fedlab.tracing import print_capture, training

_ROUNDING = "Eager code rounds differently, which ReLU and max pooling can magnify."
_COMPILED_INSTEAD = (
    f"{_ROUNDING} The compiled step ran again and matches the record, so you get its result. "
    "If you have changed your code since, this result does not show that."
)


@short_tracebacks()
def replay(run: Run, step: Step, position: int | None) -> Any:
    function = run.step_values[step.id].function
    on_clients = step.result_placement == "clients"
    if on_clients and position is None:
        example = f", as in client={run.clients[0]!r}" if run.clients else ""
        raise ValueError(f"{step.name} ran on the clients. Say on which to replay it{example}.")
    if position is not None and not on_clients:
        raise ValueError(f"{step.name} ran on no client, so leave out client=.")
    argument = recorded_argument(run, step, position, copy_or_itself)
    prints = print_capture.PrintBuffer()
    prints.labels, prints.is_live = run.clients, True
    with call_state.changed(prints=prints, caller=None), print_capture.printing_as(position):
        try:
            runnable = Interpreter((), _plainly).evaluate(function, {}).value
            result = runnable() if argument is None else runnable(argument)
        finally:
            prints.end_step(None)
    # `Trace.batches` compares the loss, which is what it shows.
    if not training.batch_watcher() and (field := _first_difference(run, step, position, result)):
        compiled = _as_compiled(run, step, position, argument)
        if compiled is None or _first_difference(run, step, position, compiled):
            cause = _likely_cause(step, function, field.series.row(position))
        else:
            result, cause = compiled, _COMPILED_INSTEAD
        what = f"{step.name}'s {field.path}" if field.path else step.name
        earlier = run.round_text if run.after_round is None else rounds.which_call(run)
        source.warn(f"The replay of {what} differs from what {earlier} recorded. {cause}")
    return call.to_python(result, function.type_signature.result, Roster((), ""))


def _plainly(function: ir.LocalFunction, argument: Any) -> Any:
    """The user's errors pass unchanged, so that a debugger can look into them."""
    if isinstance(function, PythonFunction):
        return function.load().run(argument)
    return eager.call(function, argument)


def recorded_argument(
    run: Run, step: Step, position: int | None, copy: Callable[[Any, Type], Any]
) -> Any:
    parameter = run.step_values[step.id].function.type_signature.parameter
    if parameter is None:
        return None
    side = client_values.side_of(run, step, inputs=True)
    components = [recorded_row(side, field, position, copy) for field in side.value.fields()]
    return structure.pack_sequence_as(parameter, components)


def recorded_row(
    side: Side, field: Field, position: int | None, copy: Callable[[Any, Type], Any]
) -> Any:
    row = field.series.row(position)
    if isinstance(row, HeldDataset):
        dataset = row.get()
        row = Absent("dataset") if dataset is None else copy(dataset, field.type)
    if isinstance(row, Absent):
        raise client_values.explain_absence(row, field.series, side, position)
    return row.copy() if isinstance(row, np.ndarray) else row


def copy_or_itself(dataset: Any, sequence: Any) -> Any:
    """Reading the user's own dataset would move its shuffle on, and so change their next round."""
    try:
        return dataset_bytes.independent_copy(dataset, sequence.element)[0]
    except TypeError:
        return dataset


def _first_difference(run: Run, step: Step, position: int | None, result: Any) -> Field | None:
    output = run.step_values[step.id].output
    fields = layer_names.fields(run, step, output) if output else ()
    for field, component in zip(fields, structure.flatten(result), strict=False):
        recorded = field.series.row(position)
        if isinstance(recorded, np.ndarray) and not _agree(
            np.asarray(component, recorded.dtype), recorded
        ):
            return field
    return None


def _was_compiled(step: Step) -> bool:
    return any(path.startswith("compiled") for path in step.paths)


def _as_compiled(run: Run, step: Step, position: int | None, argument: Any) -> Any:
    """The client's result by the kernels that the round used, if that was compiled training."""
    recorded = run.step_values[step.id]
    if not (recorded.input and _was_compiled(step)):
        return None
    given = zip(recorded.input.fields(), structure.flatten(argument), strict=True)
    batch = [one if f.series.shared else values.Column(f.type, rows=[one]) for f, one in given]
    with call_state.changed(prints=None):
        outcome = clients.run(
            recorded.function, structure.pack_sequence_as(argument, batch), 1, None
        )
    return values.from_batch(outcome.batch, 1)[0] if outcome and not outcome.left else None


def _likely_cause(step: Step, function: ir.Node, recorded: Any) -> str:
    if recorded.dtype.kind == "f" and np.isnan(recorded).any():
        return "A NaN may spread differently in eager code than in an optimised graph."
    if _was_compiled(step) and len(step.paths) == 1:  # No client took the plain path.
        return f"{_ROUNDING} Or the data, or a variable that your code uses, has changed."
    graphs = [n.graph for n in ir.walk(function) if isinstance(n, ir.CompiledComputation)]
    if any(loader.load(graph).is_random for graph in graphs):
        return "It draws random numbers."
    return "It may shuffle its data, or use a variable that has changed since it was defined."


def _agree(replayed: Any, recorded: Any) -> bool:
    if replayed.shape != recorded.shape:
        return False
    if recorded.dtype.kind in "Obiu":
        return bool(np.array_equal(replayed, recorded))
    # A graph is optimised, so its roundings are not those of eager code.
    first, second = (array.astype(np.complex128) for array in (replayed, recorded))
    slack = 1e-3 * np.abs(second[np.isfinite(second)]).max(initial=1e-3)
    return bool(np.allclose(first, second, rtol=1e-2, atol=slack, equal_nan=True))
