"""The explorer as a widget: it pushes the call on show, and answers for what was not pushed."""

import threading
import time
from collections.abc import Hashable
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from fedlab.language.errors import MissingValueError
from fedlab.records import lookup, replaying
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import TrainingRound, is_round
from fedlab.views import words
from fedlab.views.analysis.overview import followed
from fedlab.views.explorer import assets, pictures, training
from fedlab.views.explorer.catalog import Catalog
from fedlab.views.explorer.events import describe_events
from fedlab.views.explorer.flaws import describe_finding, new_flaws
from fedlab.views.explorer.following import Follower
from fedlab.views.explorer.inspection import Inspection
from fedlab.views.explorer.packing import Json, client_name, dumps, reply_of
from fedlab.views.explorer.scene import describe_scene, failure_of, steadied

# What comes with a call, so that it can be stepped through while the kernel is busy.
PUSHED_CLIENTS = 20
PUSHED_CELLS = 4_000
PUSHED_EVENTS = 5_000
# What a push may spend on the steps of the rounds that have ended since the last.
SECONDS_FOR_EARLIER = 0.05


class Explorer(anywidget.AnyWidget):
    """A widget that shows a training, and steps through calls. Get one from `Trace.explore`.

    You can read and set all of its attributes.

    Attributes:
        view: `"training"` for the loss and the clients in every round, or `"runtime"` for the steps
            of one call. A call that is no round of training always shows its steps.
        by: `"step"` to move by federated operator, or `"operation"` to move by executor operation.
        cursor: An index into the call's steps or events, depending on `by`.
        round: The round that is shown, or None if the trace is empty.
        client: The label of the client to filter by, or None.
        follow: Whether the widget moves to each new call.
    """

    _esm = assets.script("widget")
    _css = assets.style()

    view = traitlets.Enum(["training", "runtime"], "training").tag(sync=True)
    by = traitlets.Enum(["step", "operation"], "step").tag(sync=True)
    cursor = traitlets.Int(0, min=0).tag(sync=True)
    follow = traitlets.Bool(True).tag(sync=True)
    _call = traitlets.Int(None, allow_none=True).tag(sync=True)
    _client = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _pushed = traitlets.Unicode("{}").tag(sync=True)
    _rounds = traitlets.Unicode("{}").tag(sync=True)
    _still = traitlets.Unicode().tag(sync=True)

    def __init__(self, log: RunLog, run: Run | None) -> None:
        self._catalog = Catalog(log)
        self._drawn: dict[str, tuple[Hashable, Json]] = {}
        self._feed = training.TrainingFeed(self._catalog)
        self._scenes_pushed: set[int] = set()
        self._rounds_pushed: dict[int, Json] = {}
        self._opened = time.time()
        self._chart: Json | None = None
        self._picture = DisplayHandle()
        self._is_displayed = False
        self._lock = threading.RLock()  # Pushes and answers come from different threads.
        self._follower = Follower(log, self._push_latest)
        super().__init__(follow=run is None, _view_count=0)
        self._still = f"fedlab-still-{self._picture.display_id}"
        self._open(run or followed(log.runs))
        self.on_msg(self._reply)
        self.observe(self._count_views, "_view_count")

    def _open(self, run: Run | None) -> None:
        with self._lock, self.hold_sync():
            self._push(run, with_charts=run is not None and is_round(run))
            if run:
                self._call = self._catalog.key_of(run)
                self.by = "step" if run.steps else "operation"
                self.cursor = (failure_of(run) or {"step": 0})["step"]

    @property
    def round(self) -> int | None:
        """The round that is shown, or None if the trace is empty."""
        run = self._run()
        return run.round if run else None

    @round.setter
    def round(self, round: int) -> None:
        shown = self._run()
        run = self._catalog.log.find(round, lookup.name_of(shown) if shown else None)
        with self._lock, self.hold_sync():
            self._push(run, with_charts=is_round(run))
            self.follow, self._call = False, self._catalog.key_of(run)

    @property
    def client(self) -> Hashable | None:
        """The label of the client to filter by, or None."""
        run = self._run()
        labels = run.clients if run and self._client is not None else ()
        return next((label for label in labels if client_name(label) == self._client), None)

    @client.setter
    def client(self, client: Hashable | None) -> None:
        if client is not None:
            lookup.positions_of(self._run() or self._catalog.log.find(), [client])
        self._client = None if client is None else client_name(client)

    def _run(self) -> Run | None:
        if self.follow:
            return followed(self._catalog.log.runs)
        with self._lock:
            return self._catalog.find(self._call)

    def _push_latest(self, with_charts: bool) -> None:
        self._push(followed(self._catalog.log.runs), with_charts)

    def _push(self, run: Run | None, with_charts: bool) -> None:
        """A trait, and not a message, so that a view that opens later has it too."""
        with self._lock:
            runs = self._catalog.log.runs
            catalog = self._catalog.describe(runs)
            reply = reply_of(lambda: self._shown(run, runs, with_charts))
            self._pushed = dumps({"catalog": catalog, **reply.get("answer", reply)})

    def _shown(self, run: Run | None, runs: list[Run], with_charts: bool) -> Json:
        if run is None:
            return {}
        shown: Json = {"key": self._catalog.key_of(run), "scene": self._scene(steadied(run))}
        self._scenes_pushed.add(shown["key"])
        if is_round(run):
            shown["training"] = self._training(run, runs, with_charts)
        if (
            with_charts
            and (self.view == "runtime" or not is_round(run))
            and "events" in shown["scene"]
        ):
            shown["scene"]["timeline"] = pictures.timeline_of(steadied(run))
        return shown | {"earlier": self._earlier_scenes(runs)}

    def _training(self, run: Run, runs: list[Run], with_charts: bool) -> Json:
        """Most rounds are in a trait of their own, which is sent again only when it lacks many."""
        described = self._feed.describe(run.computation, runs, with_charts)
        rounds, known = described["rounds"], self._rounds_pushed
        recent = {key: round for key, round in rounds.items() if known.get(key) is not round}
        if 4 * len(recent) > len(rounds):
            self._rounds, self._rounds_pushed, recent = dumps(rounds), rounds, {}
        if described["chart"] and described["chart"] is not self._chart:
            self._chart = described["chart"]
            if self._is_displayed:
                self._picture.update(self._still_bundle(), raw=True)
        return {**described, "rounds": recent}

    def _earlier_scenes(self, runs: list[Run]) -> list[tuple[int, Json]]:
        """Each is pushed once, and the page keeps it for the time that the kernel is busy.

        They are the first failure, the first NaN, and the rounds that ended between two pushes.
        """
        troubled = self._catalog.first_troubled(runs)
        passed = [run for run in runs if is_round(run) and run.end > self._opened]
        scenes, deadline = [], time.thread_time() + SECONDS_FOR_EARLIER
        for number, run in enumerate([*troubled, *passed]):
            key = self._catalog.key_of(run)
            has_time = number < len(troubled) or time.thread_time() < deadline
            if has_time and key not in self._scenes_pushed:
                self._scenes_pushed.add(key)
                scenes.append((key, self._scene(steadied(run))))
        return scenes

    def _reply(self, _: object, request: Json, buffers: object) -> None:
        reply = dumps(reply_of(lambda: self._answer(request)))
        self.send({"id": request.get("id")}, [reply.encode()])

    def _answer(self, request: Json) -> Json:
        with self._lock:
            run = self._catalog.find(request["key"])
        if run is None:
            raise MissingValueError("The trace has dropped this call to stay within max_bytes.")
        run = steadied(run)
        match request["what"]:
            case "scene":
                return self._scene(run)
            case "events":
                return describe_events(run)
            case "timeline":
                return pictures.timeline_of(run)
            case "training":
                with self._lock:
                    return self._feed.describe(run.computation, self._catalog.log.runs)
            case "round":
                return training.describe_round(TrainingRound(run.round, run))
            case "batches":
                return training.describe_batches(run, request["position"])
            case "values":
                return Inspection(run).page(request["clients"], request["step"])
            case "pictures":
                return pictures.draw(run, range(*request["unfolded"]))
            case "finding":
                flaw = new_flaws(run)[request.get("number", 0)]
                replaying.trace_back(flaw)
                return describe_finding(flaw)
        raise ValueError(f"The explorer got an unknown request: {request['what']!r}.")

    def _scene(self, run: Run) -> Json:
        scene = describe_scene(run, PUSHED_CLIENTS, PUSHED_CELLS)
        scene["pictures"] = {}
        for name, (likeness, draw) in pictures.plans(run).items():
            last = self._drawn.get(name)
            self._drawn[name] = last = last if last and last[0] == likeness else (likeness, draw())
            scene["pictures"][name] = last[1]
        if len(run.events) <= PUSHED_EVENTS:
            scene["events"] = describe_events(run)
        return scene

    def _count_views(self, change: Any) -> None:
        """A widget outlives its cell's output, and should then cost a loop nothing."""
        self._follower.is_wanted = change.new > 0
        if change.new > 0:
            self._follower.catch_up()

    def close(self) -> None:
        """Closes the widget and releases its trace."""
        self._follower.stop()
        self._catalog = Catalog(RunLog())
        self._feed = training.TrainingFeed(self._catalog)
        self._pushed = self._rounds = "{}"
        self._rounds_pushed = {}
        super().close()

    def _ipython_display_(self) -> None:
        """The picture has an output of its own: JupyterLab shows nothing else for a lost widget."""
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        display(bundle, metadata=metadata, raw=True)
        self._picture.display(self._still_bundle(), raw=True)
        self._is_displayed = True

    def _still_bundle(self) -> Json:
        return {"text/html": training.still_html(self._chart, self._still)}

    def __repr__(self) -> str:
        run = self._run()
        subject = f" of {words.call_name(run)}" if run else ""
        return f"<explorer{subject}: run this cell in Jupyter to use it>"
