"""Runs a recorded step again, through the `Replayer` that the runtime left with its call."""

from typing import Any

from fedlab.language.errors import MissingValueError
from fedlab.records import rounds
from fedlab.records.captured.values import AT_SERVER
from fedlab.records.model import Run, Step
from fedlab.records.nonfinite import Flaw
from fedlab.records.queries.client_values import RAISE_THE_CAP

_RUNNING_CODE = ("map", "eval", "local")


def replay(run: Run, step: Step, position: int | None) -> Any:
    """The result of the step's function on a client's input, or else an error that says why not."""
    if run.is_reported:
        raise MissingValueError(
            f"{run.name} did not run on fedlab, so its steps cannot be run again. "
            "client_values('train_client', inputs=True) gives the model that each client received."
        )
    values = run.step_values.get(step.id)
    if run.replayer and values and values.function is not None:
        return run.replayer.replay(run, step, position)
    if step.kind not in _RUNNING_CODE or (step.operator or "").startswith("sequence"):
        names = [other.name for other in run.final_steps if other.kind in _RUNNING_CODE]
        others = f" These steps do: {', '.join(names[:8])}." if names else ""
        raise ValueError(f"{step.name} runs no function on one value, so it has no replay.{others}")
    if not (values and values.had_function):
        raise MissingValueError(
            f"This trace does not hold the function of {step.name}: only a live trace can. "
            f"client_values({step.name!r}, inputs=True) gives the input, to call yours with."
        )
    raise MissingValueError(
        f"The input of {step.name} {rounds.when(run)} was dropped to keep the trace within "
        f"its limits. {RAISE_THE_CAP}"
    )


def trace_back(flaw: Flaw) -> None:
    """Looks, once, for the operation that made a NaN, and notes it among the step's values."""
    run, values = flaw.run, flaw.run.step_values[flaw.step.id]
    key = AT_SERVER if flaw.position is None else flaw.position
    if run.replayer and values.function is not None and key not in values.origins:
        values.origins[key] = run.replayer.find_origin(run, flaw.step, flaw.position)
