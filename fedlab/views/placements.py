"""A round as on a blackboard: the server, a row of clients, and what passes between them."""

import collections
from collections.abc import Iterator

from fedlab.language.errors import name_clients
from fedlab.records.model import Event, Run, Step
from fedlab.views import theme, words
from fedlab.views.board import Board
from fedlab.views.drawing import Drawing, card
from fedlab.views.folding import Gap, folding_note, is_plumbing, key_of, last_attempt
from fedlab.views.labels import Row, Text
from fedlab.views.phases import Phase, phases_of
from fedlab.views.picture import Picture
from fedlab.views.seats import FIGURE_LEFT, MAX_SEATS, MIDDLE, Seat, client_seats, lone_seat
from fedlab.views.type_text import short_type

# Left to right, in points: a band's name, the figure, and a caption for each step.
CAPTION_LEFT, CAPTION_WIDTH = 476, 364
WIDTH = CAPTION_LEFT + CAPTION_WIDTH + 4
ROW, HEADER, PADDING = 38, 22, 8
COLUMNS = 49


def placements(run: Run) -> Picture:
    """Where each step of a call ran, and what moved between the server and the clients."""
    return Picture(draw_placements(run))


def draw_placements(run: Run) -> Drawing:
    return _Placements(run).drawing


class _Placements:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.board = Board()
        explanation = "Time runs downwards. Arrows are communication."
        self.drawing = Drawing.of_run("Placements", run, explanation, self.board.graph)
        self.keys: dict[int | None, list[str]] = collections.defaultdict(list)
        self.owners: dict[str, Seat] = {}
        self.drawing.keys_of = self._keys_of
        self.seats = client_seats(run)
        self.top = 0.0

        steps, self.drawing.notes = last_attempt(run)
        self.steps = {step.id: step for step in steps}
        story = phases_of(steps)
        if not story:
            self.drawing.say("This call recorded no steps.")
            return
        self.drawing.subtitle = words.call_facts(run, origin=True)
        if len(run.clients) > MAX_SEATS:
            folded = len(run.clients) - MAX_SEATS + 1
            self.drawing.notes.append(f"Folded: {folded:,} clients share one column.")
        self.drawing.notes += folding_note([item for item in story if isinstance(item, Gap)])
        for item in story:
            if isinstance(item, Gap):
                self._gap(item)
            elif item.crosses:
                self._crossing(item)
            else:
                self._band(item)
        for step in steps:
            if step.kind == "result":
                self._result(step)
        self._lend_keys()

    def _key(self, step: Step, seat: Seat | None = None) -> str:
        keys = self.keys[step.id]
        keys.append(f"{key_of(step)}-{len(keys)}")
        if seat and seat.clients:
            self.owners[keys[-1]] = seat
        return keys[-1]

    def _keys_of(self, event: Event) -> Iterator[str]:
        """The step's parts, less those of the clients that the event is not for."""
        for key in self.keys.get(event.step, ()):
            seat = self.owners.get(key)
            if not (seat and event.clients and seat.clients.isdisjoint(event.clients)):
                yield key

    def _lend_keys(self) -> None:
        """A zip or a selection has no place here, so it lights the step that it prepares."""
        for step in reversed(self.steps.values()):
            for source in step.inputs:
                if not self.keys[source]:
                    self.keys[source] = self.keys[step.id]

    def _band(self, phase: Phase) -> None:
        tone, board = theme.tone_of(phase.where), self.board
        inner = HEADER + ROW * len(phase.steps) + (0 if phase.steps else 6)
        height = inner + 2 * PADDING
        board.box(0, self.top, WIDTH, height, style="rounded,filled", fillcolor=tone.wash)
        name = phase.where.upper()
        count = {"server": "×1", "clients": f"×{len(self.run.clients):,}"}.get(phase.where, "")
        rows = [Row(Text(name, 13 if count else 11, tone.ink, bold=True))]
        rows += [Row(Text(count, 13, tone.ink))] if count else []
        board.box(4, self.top, FIGURE_LEFT - 6, height, rows)

        seats = self.seats
        if phase.where == "clients":
            everyone = words.held(self.run.clients, range(len(self.run.clients)), 60)
            self.drawing.lines.append(f"{name} {count}: {everyone}")
        else:
            holder = "server" if phase.where == "server" else "no placement"
            seats = [lone_seat(holder)]
            self.drawing.lines.append(f"{name} {count}")
        top = self.top + PADDING
        for seat in seats:
            style = card(tone)
            if len(seat.clients) != 1 and phase.where == "clients":
                style["style"] += ",dashed"
            board.box(seat.left, top, seat.width, inner, [], **style)
            title = Row(Text(seat.name, 13, tone.ink, bold=True), align="CENTER")
            board.box(seat.left, top + 3, seat.width, HEADER, [title])
        for index, step in enumerate(phase.steps):
            for seat in seats:
                self._pill(step, seat, top + HEADER + ROW * index, tone)
            self._caption(step, top + HEADER + ROW * index, "  ")
        self.top += height + (4 if phase.where == "unplaced" else 0)

    def _pill(self, step: Step, seat: Seat, top: float, tone: theme.Tone) -> None:
        """Code is a box with an outline; data that was handed in is one without."""
        name = step.function or (step.name if step.is_boundary else step.operator) or step.name
        name = name.removeprefix("federated_") if name == step.operator else name
        style = {"style": "filled", "fillcolor": tone.wash}
        ink = theme.MUTED
        if not step.is_boundary:
            style, ink = card(tone, theme.PAPER), theme.INK
        blamed = not step.failed_clients or not seat.clients.isdisjoint(step.failed_clients)
        if step.error and blamed:
            style = card(theme.FAILED, failed=True)
            name, ink = f"{theme.CROSS} {name}", theme.FAILED.ink
        size = 13 if words.columns(name) * 7 < seat.width - 14 else 10.5
        text = Text(words.clip(name, int((seat.width - 12) / (size * 0.53))), size, ink)
        row = Row(text, align="CENTER", tooltip=step.name)
        self.board.box(
            seat.left + 5,
            top + 4,
            seat.width - 10,
            ROW - 11,
            [row],
            id=self._key(step, seat),
            **style,
        )

    def _caption(self, step: Step, top: float, bullet: str) -> None:
        title, ink = _title(step), theme.INK
        if step.kind in ("broadcast", "aggregate") and (senders := self._senders(step)):
            title += f" of {words.some(senders, 2)}"
        if step.error:
            who = f" on {name_clients(step.failed_clients, 3)}" if step.failed_clients else ""
            title, ink = f"{theme.CROSS} {step.name} failed{who}", theme.FAILED.ink
        types = _types(step)
        tooltip = [" → ".join(filter(None, [step.operand_type, step.result_type]))]
        tooltip += [step.source.quote()] if step.source else []
        tooltip += [step.error] if step.error else []
        rows = [
            Row(Text(words.clip(title, COLUMNS), 13, ink, bold=not step.is_boundary), padding=0),
            Row(Text(types, 12, theme.MUTED, mono=True), tooltip="\n".join(tooltip), padding=0),
        ]
        self.board.box(CAPTION_LEFT, top, CAPTION_WIDTH, ROW - 2, rows, id=self._key(step))
        self.drawing.lines.append(f"{bullet}{title}: {_types(step, 80)}")

    def _senders(self, step: Step) -> list[str]:
        """The steps whose values this one takes, seen through any zips and selections."""
        names, seen, pending = [], set(), list(reversed(step.inputs))
        while pending:
            source = self.steps.get(pending.pop())
            if source and source.id not in seen:
                seen.add(source.id)
                if is_plumbing(source):
                    pending += reversed(source.inputs)
                elif source.result_placement == step.operand_placement:
                    names.append(source.function or source.name)
        return names

    def _crossing(self, phase: Phase) -> None:
        height = max(56, ROW * len(phase.steps) + 12)
        down = phase.where == "down"
        tone = theme.SERVER if down else theme.CLIENTS
        tone = theme.FAILED if any(step.error for step in phase.steps) else tone
        top, bottom = self.top - PADDING, self.top + height + PADDING - 1
        for seat in self.seats:
            hub = MIDDLE + (seat.middle - MIDDLE) * 0.25
            start, end = (hub, seat.middle) if down else (seat.middle, hub)
            key = self._key(phase.steps[0], seat)
            for step in phase.steps[1:]:
                self.keys[step.id].append(key)
            self.board.arrow(
                (start, top),
                (end, bottom),
                id=key,
                color=tone.line,
                penwidth="2.2",
                arrowsize="0.9",
                style="solid" if len(seat.clients) == 1 else "dashed",
            )
        first = self.top + (height - ROW * len(phase.steps)) / 2
        for index, step in enumerate(phase.steps):
            self._caption(step, first + ROW * index, "    ↓ ")
        self.top += height

    def _gap(self, gap: Gap) -> None:
        text = f"{gap.title}: {gap.contents}"
        row = Row(Text(words.clip(text, 110), 12, theme.MUTED), align="CENTER")
        style = card(theme.UNPLACED, theme.PAPER) | {"style": "rounded,dashed,filled"}
        self.board.box(0, self.top + 8, WIDTH, 28, [row], id=key_of(gap), **style)
        self.keys.update({step.id: [key_of(gap)] for step in gap.steps})
        self.drawing.lines.append(text)
        self.top += 44

    def _result(self, step: Step) -> None:
        ink = theme.FAILED.ink if step.error else theme.MUTED
        name = Text(f"{theme.CROSS} result" if step.error else "returns", 12, ink, bold=True)
        self.board.box(4, self.top + 4, FIGURE_LEFT - 6, 24, [Row(name)])
        text = short_type(step.result_type, 2 * COLUMNS)
        row = Row(Text(text, 12, ink, mono=True), tooltip=step.result_type)
        self.board.box(
            FIGURE_LEFT, self.top + 4, WIDTH - FIGURE_LEFT, 24, [row], id=self._key(step)
        )
        self.drawing.lines.append(f"{name.text} {text}")


def _title(step: Step) -> str:
    if step.kind == "argument":
        return f"argument {step.name}"
    if step.operator and step.function:
        return f"{step.operator}({step.function})"
    return step.operator or step.function or step.name


def _types(step: Step, width: int = COLUMNS) -> str:
    """What a step makes; and for a crossing, what it takes too if there is room."""
    both = f"{step.operand_type} → {step.result_type}"
    if (
        step.kind in ("broadcast", "aggregate")
        and step.operand_type
        and words.columns(both) <= width
    ):
        return both
    return short_type(step.result_type, width)
