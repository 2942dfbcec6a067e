"""Records steps that run once for each chunk of clients as if they had run once."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from fedlab.kernel import call_state
from fedlab.records.captured.series import Absent, Series, join
from fedlab.records.captured.values import Captured, StepValues
from fedlab.records.model import Step
from fedlab.tracing import scopes
from fedlab.tracing.notes import note

_UNREACHED = Absent("withheld", "the call ended before the chunk of these clients.")


class ChunkRecord:
    """It does nothing if nothing is being recorded."""

    def __init__(self, clients: int, bytes_per_client: int) -> None:
        self._recorder = scopes.current().recorder
        self._clients = clients
        self._steps: dict[str, Step] = {}
        self._values: dict[int, list[StepValues]] = {}
        # By the id of a slice, which is kept so that the id stays its own: what it is a slice of.
        self._wholes: dict[int, tuple[Series, Series]] = {}
        self._has_room = bool(self._recorder and self._recorder.room >= clients * bytes_per_client)

    def hand_down(self, whole: Any, part: Any, chunk: range) -> None:
        """`part` is the chunk's share of `whole`, whose values are in the trace already."""
        note(part).origins = note(whole).origins
        if captured := note(whole).captured:
            slices = tuple(one if one.shared else one.sliced(chunk) for one in captured.series)
            pairs = zip(slices, captured.series, strict=True)
            self._wholes |= {id(some): (some, every) for some, every in pairs}
            note(part).captured = Captured(captured.type, slices)

    def hand_up(self, name: str, whole: Any) -> None:
        """`whole` is what a step gave over all the chunks."""
        if self._recorder and name in self._steps:
            step = self._steps[name]
            values = self._recorder.run.step_values.get(step.id)
            note(whole).origins, note(whole).captured = (
                (step.id,),
                values.output if values else None,
            )

    @contextlib.contextmanager
    def chunk(self, chunk: range) -> Iterator[None]:
        """If not all will fit, each chunk gets its share of the room."""
        recorder = self._recorder
        if recorder is None:
            yield
            return
        held_back = (
            0 if self._has_room else recorder.room * (self._clients - len(chunk)) // self._clients
        )
        recorder.room -= held_back
        try:
            yield
        finally:
            recorder.room += held_back
            for step in self._steps.values():
                if values := recorder.run.step_values.pop(step.id, None):
                    self._values.setdefault(step.id, []).append(values)

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        steps = self._recorder.run.steps if self._recorder else []
        count, scope = len(steps), scopes.current()._replace(repeats=self._steps.get(name))
        try:
            with call_state.changed(scope=scope):
                yield
        finally:
            if len(steps) > count:
                self._steps[name] = steps[count]

    def fail(self, name: str, error: Exception) -> None:
        """The steps after the one that failed ran only for the early chunks."""
        if self._recorder and name in self._steps:
            failed = self._steps[name]
            self._recorder.fail_step(failed, error)
            later = {step.id for step in self._steps.values() if step.id > failed.id}
            self._recorder.run.steps[:] = [s for s in self._recorder.run.steps if s.id not in later]
            self._values = {key: value for key, value in self._values.items() if key not in later}
            events = self._recorder.run.events
            for event in (event for event in events if event.step in later):
                event.step = None

    def finish(self) -> None:
        joined: dict[tuple[int, ...], Series] = {}

        def whole(parts: Sequence[Series]) -> Series:
            key = tuple(map(id, parts))
            if key not in joined:
                joined[key] = self._joined(parts)
            return joined[key]

        def side(chunks: list[Captured | None]) -> Captured | None:
            seen = [captured for captured in chunks if captured]
            columns = zip(*(captured.series for captured in seen), strict=True)
            return Captured(seen[0].type, tuple(map(whole, columns))) if seen else None

        for key, chunks in self._values.items():
            assert self._recorder
            self._recorder.run.step_values[key] = dataclasses.replace(
                chunks[0],
                input=side([w.input for w in chunks]),
                output=side([w.output for w in chunks]),
                origins={at: origin for w in chunks for at, origin in w.origins.items()},
            )

    def _joined(self, parts: Sequence[Series]) -> Series:
        if parts[-1].shared:  # Evidence may have been kept in only one chunk.
            return next((part for part in reversed(parts) if _has_array(part)), parts[-1])
        if all(id(part) in self._wholes for part in parts):
            return self._wholes[id(parts[0])][1]
        unreached = self._clients - sum(part.count for part in parts)
        return join([*parts, *([Series(unreached, missing=_UNREACHED)] if unreached else [])])


def _has_array(series: Series) -> bool:
    return hasattr(series.row(0), "shape")
