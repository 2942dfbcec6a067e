"""Where the first NaN or Inf of a run began."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import nonfinite, rounds
from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import round_of
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.model import Run
from fedlab.records.nonfinite import Flaw
from fedlab.records.queries.training_rounds import is_round


def find(runs: Sequence[Run]) -> Problem | None:
    flaw = nonfinite.first_flaw(suspects(runs))
    if flaw is None:
        return None
    run, clients = flaw.run, tuple(flaw.run.clients[at] for at in flaw.positions)
    layers = _layers(flaw)
    if layers:
        evidence = _in_update(flaw, layers)
        next_ = commands.look_into(run, clients[0]) if run.replayer else "trace.first_nonfinite()"
    else:
        evidence = _in_step(flaw)
        next_ = "trace.first_nonfinite()"
    if next_ == "trace.first_nonfinite()":
        next_ = f"trace.first_nonfinite(round={run.round}, computation={run.name!r})"
    return Problem("nonfinite", round_of(run, runs), clients, evidence, next_, layers)


def suspects(runs: Sequence[Run]) -> Iterator[Run]:
    """The calls whose steps are worth reading, which in a large file takes time.

    A NaN that the server made shows only in the summary of the next call.
    """
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        if following is None or not (_looks_finite(run) and _looks_finite(following)):
            yield run


def _looks_finite(run: Run) -> bool:
    if (summary := run.summary) is None or run.error:
        return False
    norms = () if summary.norms is None else summary.norms[summary.answered]
    model = () if summary.model_norms is None else summary.model_norms
    parts = norms, model, summary.pooled.get("loss", 0.0)
    return all(np.isfinite(part).all() for part in parts)


def _layers(flaw: Flaw) -> tuple[str, ...]:
    """Those of the first client's update that are not finite."""
    summary = flaw.run.summary
    if not (summary and is_round(flaw.run)) or summary.norms is None or flaw.position is None:
        return ()
    if flaw.step.kind == "argument" or not summary.answered[flaw.position]:
        return ()
    pairs = zip(summary.layers, summary.norms[flaw.position], strict=True)
    return tuple(layer.name for layer, norm in pairs if not np.isfinite(norm))


def _in_update(flaw: Flaw, layers: Sequence[str]) -> str:
    count, others = len(flaw.positions), len(flaw.run.clients) - len(flaw.positions)
    whose = "Its update has" if count == 1 else f"The updates of {count:,} clients have"
    more = f" and {count_of(len(layers) - 1, 'more layer')}" if layers[1:] else ""
    layer = f"layer {layers[0]}" if layers[0].isdecimal() else layers[0]
    text = f"{whose} the run's first {flaw.kind}, in {layer}{more}."
    if others < count:
        return text
    rest = "The other client is" if others == 1 else f"The other {others:,} clients are"
    return f"{text} {rest} finite in that round, so check the data."


def _in_step(flaw: Flaw) -> str:
    step = flaw.step
    what = f"the argument {step.name}" if step.kind == "argument" else f"the output of {step.name}"
    what = f"field {flaw.field.path} of {what}" if flaw.field.path else what
    where = ", at the server" if flaw.field.placement == "server" else ""
    return f"The run's first {flaw.kind} is in {what}{where}, in {rounds.which_call(flaw.run)}."
