"""The explorer as a widget: it pushes the call on show, and answers for what was not pushed."""

import threading
from collections.abc import Hashable
from typing import Any

import anywidget
import traitlets

from fedlab.records import lookup, replaying
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.views import words
from fedlab.views.explorer import assets, pictures
from fedlab.views.explorer.catalog import Catalog
from fedlab.views.explorer.events import describe_events
from fedlab.views.explorer.flaws import describe_finding, new_flaws
from fedlab.views.explorer.following import Follower
from fedlab.views.explorer.inspection import Inspection
from fedlab.views.explorer.packing import Json, dumps
from fedlab.views.explorer.scene import describe_scene, failure_of, steadied

# What comes with a call, so that it can be stepped through while the kernel is busy.
PUSHED_CLIENTS = 20
PUSHED_CELLS = 4_000
PUSHED_EVENTS = 5_000


class Explorer(anywidget.AnyWidget):
    """A widget that steps through the calls of a trace. Get one from `Trace.explore`.

    You can read and set all of its attributes.

    Attributes:
        by: `"step"` to move by federated operator, or `"operation"` to move by executor operation.
        cursor: An index into the call's steps or events, depending on `by`.
        round: The round that is shown, or None if the trace is empty.
        client: The label of the client to filter by, or None.
        follow: Whether the widget moves to each new call.
    """

    _esm = assets.script("widget")
    _css = assets.style()

    by = traitlets.Enum(["step", "operation"], "step").tag(sync=True)
    cursor = traitlets.Int(0, min=0).tag(sync=True)
    follow = traitlets.Bool(True).tag(sync=True)
    _call = traitlets.Int(None, allow_none=True).tag(sync=True)
    _client = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _pushed = traitlets.Unicode("{}").tag(sync=True)

    def __init__(self, log: RunLog, run: Run | None) -> None:
        self._catalog = Catalog(log)
        self._drawn: dict[str, tuple[Hashable, Json]] = {}
        self._troubled_pushed: set[int] = set()
        self._lock = threading.RLock()  # Pushes and answers come from different threads.
        self._follower = Follower(log, self._push_latest)
        super().__init__(follow=run is None, _view_count=0)
        self._open(run or next(reversed(log.runs), None))
        self.on_msg(self._reply)
        self.observe(self._count_views, "_view_count")

    def _open(self, run: Run | None) -> None:
        with self._lock, self.hold_sync():
            self._push(run)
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
        run = self._catalog.log.find(round, shown.name if shown else None)
        with self._lock, self.hold_sync():
            self._push(run)
            self.follow, self._call = False, self._catalog.key_of(run)

    @property
    def client(self) -> Hashable | None:
        """The label of the client to filter by, or None."""
        run = self._run()
        labels = run.clients if run and self._client is not None else ()
        return next((label for label in labels if words.label(label, 40) == self._client), None)

    @client.setter
    def client(self, client: Hashable | None) -> None:
        if client is not None:
            lookup.positions_of(self._run() or self._catalog.log.find(), [client])
        self._client = None if client is None else words.label(client, 40)

    def _run(self) -> Run | None:
        if self.follow:
            return next(reversed(self._catalog.log.runs), None)
        with self._lock:
            return self._catalog.find(self._call)

    def _push_latest(self, with_charts: bool) -> None:
        self._push(next(reversed(self._catalog.log.runs), None), with_charts)

    def _push(self, run: Run | None, with_charts: bool = False) -> None:
        """A trait, and not a message, so that a view that opens later has it too."""
        with self._lock:
            pushed: Json = {}
            try:
                runs = self._catalog.log.runs
                pushed["catalog"] = self._catalog.describe(runs)
                pushed["troubled"] = self._troubled_scenes(runs, run)
                if run:
                    pushed |= {
                        "key": self._catalog.key_of(run),
                        "scene": self._scene(steadied(run)),
                    }
                    if with_charts and "events" in pushed["scene"]:
                        pushed["scene"]["timeline"] = pictures.timeline_of(steadied(run))
                self._pushed = dumps(pushed)
            except Exception as error:
                self._pushed = dumps({"catalog": pushed.get("catalog"), "fault": _fault(error)})

    def _troubled_scenes(self, runs: list[Run], pushed: Run | None) -> list[tuple[int, Json]]:
        """Of the first failure and the first NaN, so that their buttons work during a loop.

        Each is pushed once, and the page keeps it.
        """
        scenes = []
        for run in self._catalog.first_troubled(runs):
            key = self._catalog.key_of(run)
            is_new = key not in self._troubled_pushed
            self._troubled_pushed.add(key)
            if is_new and run is not pushed:
                scenes.append((key, self._scene(steadied(run))))
        return scenes

    def _reply(self, _: object, request: Json, buffers: object) -> None:
        try:
            reply = dumps({"answer": self._answer(request)})
        except _DroppedCallError:
            reply = dumps({"fault": "The trace has dropped this call to stay within max_bytes."})
        except Exception as error:
            reply = dumps({"fault": _fault(error)})
        self.send({"id": request.get("id")}, [reply.encode()])

    def _answer(self, request: Json) -> Json:
        with self._lock:
            run = self._catalog.find(request["key"])
        if run is None:
            raise _DroppedCallError
        run = steadied(run)
        match request["what"]:
            case "scene":
                return self._scene(run)
            case "events":
                return describe_events(run)
            case "timeline":
                return pictures.timeline_of(run)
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
        self._pushed = "{}"
        super().close()

    def __repr__(self) -> str:
        run = self._run()
        subject = words.call_name(run) if run else "an empty trace"
        return f"<explorer of {subject}: run this cell in Jupyter to use it>"


class _DroppedCallError(LookupError):
    """The page asked about a call that the trace no longer lists."""


def _fault(error: Exception) -> str:
    return (
        f"The explorer could not show this: {type(error).__name__}: {words.gist(str(error), 300)}"
    )
