"""A reported round as a `Run`, with the steps that every federated round has."""

from collections.abc import Sequence

from fedlab.language import types
from fedlab.language.errors import ClientFailure, name_clients
from fedlab.language.programs.steps import StepKind, StepSummary
from fedlab.records.captured.values import Captured, StepValues
from fedlab.records.model import Run, Step
from fedlab.records.reported import arrays
from fedlab.records.reported.arrays import Column
from fedlab.records.reported.reports import ClientReport, Report
from fedlab.records.reported.summary import summary_of


def run_of(report: Report, name: str, framework: str) -> Run:
    """`name` is that of the training. Its evaluations are computations of their own."""
    if report.is_training:
        computation = 1
    else:
        computation, name = (2, "evaluate") if report.clients else (3, "evaluate_at_server")
    run = Run(
        name,
        computation=computation,
        context=framework,
        source=report.source,
        clients=tuple(report.clients),
        start=report.start,
        end=report.end,
        error=report.error,
        training_round=report.round if report.is_training else None,
        after_round=None if report.is_training else report.round,
        is_reported=True,
    )
    model = arrays.shared(report.weights)
    # An evaluation's steps have names of their own, so that a name and a round pick one value.
    prefix = "" if report.is_training else "test_"
    steps = _Steps(run, f"{prefix}weights", _at_server(model))
    server = {"weights": arrays.shared(report.new_weights)} if report.new_weights else {}
    server |= {"metrics": arrays.shared(report.metrics)} if report.metrics else {}
    result = _at_server(arrays.struct(server))
    parts: dict[str, Column] = {}
    if computation == 3:
        last = steps.add(name, "map", _at_server(model), result, report.start, report.end)
    else:
        clients = list(report.clients.values())
        parts = _parts(clients)
        sent = _add_clients(steps, prefix, report, model, parts)
        last = steps.add(
            f"{prefix}aggregate", "aggregate", sent, result, report.replied, report.end
        )
    if report.error:
        last.error, run.step_values[last.id].output = report.error, None
    run.signature = f"({run.steps[0].result_type} -> {last.result_type})"
    run.summary = summary_of(report, parts["update"][1] if "update" in parts else [])
    return run


def _parts(clients: Sequence[ClientReport]) -> dict[str, Column]:
    """All that is known of the clients, without what none of them has."""
    parts = {
        "update": arrays.per_client([client.update for client in clients]),
        "weights": arrays.per_client([client.weights for client in clients]),
        "metrics": arrays.per_client([client.metrics for client in clients]),
    }
    for name in ("examples", "seconds"):
        numbers = [getattr(client, name) for client in clients]
        if any(number is not None for number in numbers):
            parts[name] = arrays.numbers(numbers)
    return {name: part for name, part in parts.items() if part[1]}


def _add_clients(
    steps: "_Steps", prefix: str, report: Report, model: Column, parts: dict[str, Column]
) -> Captured:
    """Adds the way down and the clients' work. Returns what they sent up."""
    clients = list(report.clients.values())
    is_alike = all(client.received is report.weights for client in clients)
    got = model if is_alike else arrays.per_client([client.received for client in clients])
    down = _at_clients(got, is_alike)
    steps.add(
        f"{prefix}broadcast", "broadcast", _at_server(model), down, report.start, report.start
    )
    name = "train_client" if report.is_training else "test_client"
    made = _at_clients(arrays.struct(parts))
    work = steps.add(name, "map", down, made, report.start, report.replied)
    work.failures = tuple(_failures(report))
    if work.failures:
        work.error = f"{name} failed on {name_clients(work.failed_clients)}."
    derived = ("seconds", "update") if "weights" in parts else ("seconds",)
    return _at_clients(arrays.struct({k: v for k, v in parts.items() if k not in derived}))


def _failures(report: Report) -> list[ClientFailure]:
    return [
        ClientFailure(position, label, client.error)
        for position, (label, client) in enumerate(report.clients.items())
        if client.error is not None
    ]


class _Steps:
    """Each step takes what the one before it gave. The first is the server's model."""

    def __init__(self, run: Run, name: str, weights: Captured) -> None:
        self._run = run
        self.add(name, "argument", None, weights, run.start, run.start)

    def add(
        self,
        name: str,
        kind: StepKind,
        given: Captured | None,
        made: Captured,
        start: float,
        end: float,
    ) -> Step:
        number = len(self._run.steps)
        function = name if kind == "map" else None
        summary = StepSummary(kind, None, function, given.type if given else None, made.type)
        step = Step.begun(number, name, summary, None, None, start)
        step.end, step.inputs = end, (number - 1,) if number else ()
        self._run.steps.append(step)
        self._run.step_values[number] = StepValues(given, made)
        return step


def _at_server(column: Column) -> Captured:
    return Captured(types.type_at_server(column[0]), tuple(column[1]))


def _at_clients(column: Column, all_equal: bool = False) -> Captured:
    return Captured(types.type_at_clients(column[0], all_equal), tuple(column[1]))
