"""What the training screen is sent: the chart, and the numbers of each round's clients.

With those the page answers a click by itself, in a report or while the kernel is busy.
"""

import base64
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.diagnosis import Problem
from fedlab.records.model import Run
from fedlab.records.queries.batches import ClientBatches
from fedlab.records.queries.training_rounds import TrainingRound, by_computation
from fedlab.records.queries.what_if import live_round
from fedlab.views import pages, theme, words
from fedlab.views.analysis.overview import TRAINING, Overview, named_calls, states_of
from fedlab.views.explorer.catalog import Catalog
from fedlab.views.explorer.packing import Json, client_name
from fedlab.views.pictures import training as picture

MAX_NUMBERS = 1_000_000


class TrainingFeed:
    """Describes a growing training again and again, and each of its rounds only once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._rounds: dict[tuple[int, int], Json] = {}
        self._chart: tuple[int, int, Json] | None = None

    def describe(self, computation: int, runs: Sequence[Run], draws: bool = True) -> Json:
        """Unless it `draws`, the chart is the last that was drawn of this computation, if any."""
        rounds, key_of = by_computation(runs)[computation], self._catalog.key_of
        version = computation, key_of(runs[-1])
        if draws and not (self._chart and self._chart[:2] == version):
            self._chart = *version, describe_chart(Overview(rounds, runs), self._catalog)
        named = {(key_of(one.run), len(one.tests)): one for one in with_room(rounds) if one.run}
        self._rounds = {at: self._rounds.get(at) or describe_round(named[at]) for at in named}
        return {
            "computation": str(computation),
            "chart": self._chart[2] if self._chart and self._chart[0] == computation else None,
            "rounds": {key: described for (key, _), described in self._rounds.items()},
        }


def describe_chart(overview: Overview, catalog: Catalog) -> Json:
    facts = [count_of(len(overview.runs), "round"), count_of(len(overview.rows), "client")]
    notes = list(overview.notes)
    if overview.map.tall * overview.map.wide > 1:
        share = f"{count_of(overview.map.tall, 'client')} in {count_of(overview.map.wide, 'round')}"
        notes.append(f"A cell of the map stands for {share}, and shows the worst.")
    return {
        "svg": picture.training_svg(overview),
        "frame": {
            "left": picture.LEFT,
            "right": picture.RIGHT,
            "top": picture.MAP_TOP,
            "bottom": picture.MAP_BOTTOM,
            "curve": {"y": picture.CURVE_TOP, "height": picture.CURVE_BOTTOM - picture.CURVE_TOP},
        },
        "name": words.clip(overview.runs[-1].name, 40),
        "facts": " · ".join(facts),
        "lastKey": catalog.key_of(overview.runs[-1]),
        "first": overview.first,
        "last": overview.last,
        "clients": _labels(list(overview.rows)),
        "clientsPerCell": overview.map.tall,
        "measures": list(overview.map.largest),
        "findings": [_finding(found, overview, catalog) for found in overview.findings],
        "notes": [words.gist(note, 300) for note in notes],
    }


def describe_round(round: TrainingRound) -> Json:
    """A client's row is text, since JSON has no NaN: its columns, and then its layers' norms."""
    run = round.run
    assert run and run.summary
    summary = run.summary
    metrics = _loss_first(summary.metrics)
    extras = [("seconds", summary.seconds), ("examples", summary.examples)]
    named = [
        ("update norm", summary.update_norms),
        *((name, summary.metrics[name]) for name in metrics),
        *extras,
    ]
    columns = [(name, numbers) for name, numbers in named if numbers is not None]
    layers = [] if summary.norms is None else summary.layers
    norms = [] if summary.norms is None else [summary.norms]
    table = np.column_stack([*(numbers for _, numbers in columns), *norms])
    form = ",".join(["%.4g"] * (len(columns) - 1) + ["%.10g"] + ["%.4g"] * len(layers))
    failures = (failure for step in run.final_steps for failure in step.failures)
    return {
        "labels": _labels(run.clients),
        "states": states_of(summary).tolist(),
        "columns": [words.clip(name, 24) for name, _ in columns],
        "layers": [[words.clip(layer.name, 80, tail=20), layer.size] for layer in layers],
        "rows": [form % tuple(row) for row in table.tolist()],
        "scores": [score for name, call in named_calls(round) for score in _scores(name, call)],
        "error": words.gist(run.error or "", 400),
        "failures": {}
        if summary.answered.all()  # Then the steps need not be read from the disk.
        else {failure.position: words.gist(failure.message, 400) for failure in failures},
        "droppedOut": _labels(run.dropped_out),
    }


def describe_batches(run: Run, position: int) -> Json:
    """Replays the client. The numbers are text that JavaScript reads, also NaN and Infinity."""
    replayed = ClientBatches(live_round([run], None, None, "Batches"), position)
    rows = [
        [json.dumps(number) for number in (at, batch.loss, batch.gradient_norm, batch.examples)]
        for at, batch in enumerate(replayed.batches)
    ]
    return {
        "rows": rows,
        "firstBad": replayed.first_bad,
        "note": words.gist(replayed.explanation(), 600),
    }


def with_room(rounds: Sequence[TrainingRound]) -> list[TrainingRound]:
    """The latest of those that ran, as far as their numbers fit."""
    chosen: list[TrainingRound] = []
    room = MAX_NUMBERS
    for round in reversed(rounds):
        if round.run and round.run.summary:
            room -= (len(round.run.clients) + 6) * (len(round.run.summary.layers) + 6)
            if room < 0 and chosen:
                break
            chosen.append(round)
    return chosen[::-1]


def still_html(chart: Json | None, name: str) -> str:
    """The screen as a picture, for a notebook that is opened with no kernel."""
    svg = chart["svg"] if chart else ""
    on_paper = svg.replace("<svg ", f'<svg style="background: {theme.PAPER}" ', 1)
    data = base64.b64encode(on_paper.encode()).decode()
    return str(pages.fill("training.html", chart=chart, data=data, name=name))


def _finding(found: Problem, overview: Overview, catalog: Catalog) -> Json:
    run, position = overview.place_of(found)
    clients = found.clients[:1] if position is None else [run.clients[position]]
    return {
        "key": catalog.key_of(run),
        "position": position,
        "client": next(iter(_labels(clients)), None),
        "title": words.clip(found.title, 120),
        "evidence": words.gist(found.evidence, 600),
        "next": words.clip(found.next, 300),
    }


def _scores(call: str, run: Run) -> Iterator[str]:
    pooled = run.summary.pooled if run.summary else {}
    prefix = "" if call == TRAINING else f"{words.clip(call, 20)} "
    for name in _loss_first(pooled)[:2]:
        yield f"{prefix}{words.clip(name, 24)} {words.number(pooled[name], 4)}"


def _loss_first(metrics: Mapping[str, Any]) -> list[str]:
    """Without the copy that a reported loss has under its own name, such as `train_loss`."""
    if "loss" not in metrics:
        return list(metrics)
    alike = (name for name in metrics if "loss" in name)
    copies = [name for name in alike if np.array_equal(metrics[name], metrics["loss"], True)]
    return ["loss", *(name for name in metrics if name not in copies)]


def _labels(clients: Sequence[Hashable]) -> list[str]:
    return [client_name(client) for client in clients]
