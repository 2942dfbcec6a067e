"""One HTML file with the explorer and a trace in it, which needs no kernel and no network."""

import base64
import gzip
import hashlib
from collections.abc import Hashable, Iterator
from functools import partial

import markupsafe

from fedlab.language.errors import count_of
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import is_round
from fedlab.views import pages, words
from fedlab.views.explorer import assets, pictures, training
from fedlab.views.explorer.catalog import Catalog
from fedlab.views.explorer.events import describe_events
from fedlab.views.explorer.packing import Json, dumps, reply_of
from fedlab.views.explorer.scene import describe_scene, steadied

# For the whole report. They keep it to a few megabytes, and to seconds in the making.
MAX_STEPS = 25_000
MAX_EVENTS = 150_000
MAX_CELLS = 200_000
MAX_PICTURES = 300
MAX_TIMELINES = 20
MAX_TRAININGS = 8
MAX_REPLAYS = 3
CELLS_OF_A_KEY_CALL = 100_000


def report_html(log: RunLog, title: str) -> str:
    script = assets.script("report")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    contents = _Contents(log)
    page = pages.fill(
        "report.html",
        title=title,
        omissions=contents.omissions(),
        calls=contents.index(),
        digest=digest,
        script=markupsafe.Markup(script),
        style=markupsafe.Markup(assets.style()),
        # As base64, no text of the user's can end the element that holds it.
        data=base64.b64encode(gzip.compress(dumps(contents.data).encode(), 4, mtime=0)).decode(),
    )
    return str(page)


class _Contents:
    """Gives out the room: to the first failure, the first NaN and both ends, and then backwards."""

    def __init__(self, log: RunLog) -> None:
        catalog = Catalog(log)
        self._runs = runs = [steadied(run) for run in log.runs]
        firsts = catalog.first_troubled(runs)
        key_calls = {id(run): run for run in [*firsts, *runs[-1:], *runs[:1]]}
        chosen, steps = {}, 0
        for run in (key_calls | {id(run): run for run in reversed(runs)}).values():
            steps += len(run.steps) + 1
            if steps <= MAX_STEPS or id(run) in key_calls:
                chosen[id(run)] = run

        self._numbers: dict[Hashable, int] = {}
        self._pictures: list[Json] = []
        self._events_left = MAX_EVENTS
        self._scenes: dict[int, Json] = {}
        for run in chosen.values():
            is_key = id(run) in key_calls
            cells = CELLS_OF_A_KEY_CALL if is_key else MAX_CELLS // len(chosen)
            self._scenes[catalog.key_of(run)] = self._scene(run, cells)
        listed = catalog.describe([run for run in runs if id(run) in chosen or is_round(run)])
        trained = list(dict.fromkeys(run.computation for run in reversed(runs) if is_round(run)))
        feed = training.TrainingFeed(catalog)
        self._trainings = [feed.describe(each, runs) for each in trained[:MAX_TRAININGS]]
        self.data = {
            "catalog": listed,
            "trainings": self._trainings,
            "batches": dict(self._batches(catalog)),
            "scenes": self._scenes,
            "pictures": self._pictures,
        }

    def _batches(self, catalog: Catalog) -> Iterator[tuple[str, Json]]:
        """Of the clients that the first findings lead to."""
        findings = (found for each in self._trainings for found in each["chart"]["findings"])
        places = [(one["key"], one["position"]) for one in findings if one["position"] is not None]
        for key, position in list(dict.fromkeys(places))[:MAX_REPLAYS]:
            if run := catalog.find(key):
                yield (
                    f"{key} {position}",
                    reply_of(partial(training.describe_batches, run, position)),
                )

    def _scene(self, run: Run, cells: int) -> Json:
        scene = describe_scene(run, len(run.clients), cells)
        scene["pictures"] = {
            name: self._picture(name, plan) for name, plan in pictures.plans(run).items()
        }
        if len(run.events) <= self._events_left:
            self._events_left -= len(run.events)
            scene["events"] = describe_events(run)
        if len(self._scenes) < MAX_TIMELINES:
            scene["timeline"] = pictures.timeline_of(run)
        return scene

    def _picture(self, name: str, plan: pictures.Plan) -> int | None:
        likeness, draw = plan
        if (name, likeness) not in self._numbers and len(self._pictures) < MAX_PICTURES:
            self._numbers[name, likeness] = len(self._pictures)
            self._pictures.append(draw())
        return self._numbers.get((name, likeness))

    def omissions(self) -> list[str]:
        scenes = self._scenes.values()
        counts = {
            "all of {}": len(self._runs) - len(scenes),
            "the executor operations of {}": sum(
                scene["eventCount"] > 0 and "events" not in scene for scene in scenes
            ),
            "some clients' values in {}": sum(
                sum(b - a for a, b in scene["values"]["clients"]) < scene["clientCount"]
                for scene in scenes
            ),
            "some pictures of {}": sum(None in scene["pictures"].values() for scene in scenes),
        }
        sent = sum(len(each["rounds"]) for each in self._trainings)
        rounds = {(run.computation, run.round) for run in self._runs if is_round(run)}
        counts["the training screen's tables of {}"] = len(rounds) - sent
        return [what.format(count_of(count, "call")) for what, count in counts.items() if count]

    def index(self) -> list[str]:
        """For a reader whose browser runs no scripts."""
        last = {run.computation: run for run in self._runs}
        return [
            f"{words.call_name(run)}: {', '.join(step.name for step in run.final_steps[:40])}"
            for run in last.values()
        ]
