"""A round as a diagram: the server, a row of clients, and what passes between them."""

import collections

from fedlab.language.placements import NO_CLIENTS
from fedlab.records.model import Run, Step
from fedlab.views import theme, words
from fedlab.views.analysis.folding import Gap, folding_note, key_of, last_attempt
from fedlab.views.analysis.special_steps import is_stand_in
from fedlab.views.graphics.drawing import Drawing, card
from fedlab.views.graphics.fixed_layout import FixedLayout
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.pictures.placements.captions import captions_of, pill_name
from fedlab.views.pictures.placements.columns import (
    FIGURE_LEFT,
    MAX_CLIENT_COLUMNS,
    MIDDLE,
    Column,
    client_columns,
    single_column,
)
from fedlab.views.pictures.placements.phases import Phase, phases_of
from fedlab.views.type_text import short_type

# Left to right, in points: a band's name, the figure, and a caption for each step.
CAPTION_LEFT, PER_COLUMN = 476, 7.4
ROW, HEADER, PADDING = 38, 22, 8
FEWEST_COLUMNS, COLUMNS = 34, 49
SIMULATED = "Secure operators are simulated: the clients' values cross in the clear."


def draw_placements(run: Run, unfolded: range = NO_CLIENTS) -> Drawing:
    return _Placements(run, unfolded).drawing


class _Placements:
    def __init__(self, run: Run, unfolded: range) -> None:
        self.run = run
        self.layout = FixedLayout()
        explanation = "Time runs downwards. Arrows are communication."
        self.drawing = Drawing.of_run("Placements of", run, explanation, self.layout.graph)
        self.drawing.keys = self.keys = collections.defaultdict[int, list[str]](list)
        self.columns = client_columns(run, unfolded)
        self.top = 0.0

        steps, self.drawing.notes = last_attempt(run)
        self.steps = {step.id: step for step in steps}
        story = phases_of(steps)
        if not story:
            self.drawing.say("This call recorded no steps.")
            return
        self.drawing.subtitle = words.call_facts(run, origin=True)
        if len(run.clients) > MAX_CLIENT_COLUMNS:
            folded = len(run.clients) - MAX_CLIENT_COLUMNS + 1
            self.drawing.notes.append(f"Folded: {folded:,} clients share one column.")
        self.drawing.notes += folding_note([item for item in story if isinstance(item, Gap)])
        self.drawing.notes += [SIMULATED] * any(map(is_stand_in, steps))
        self.caption_width = PER_COLUMN * (self._caption_columns(story) + 3)
        self.width = CAPTION_LEFT + self.caption_width + 4
        for previous, item in zip([None, *story], story, strict=False):
            if isinstance(item, Gap):
                self._gap(item)
            elif item.crosses:
                self._crossing(item)
            else:
                self.top += 4 * (isinstance(previous, Phase) and not previous.crosses)
                self._band(item)
        for step in steps:
            if step.kind == "result":
                self._result(step)
        self._lend_keys()

    def _caption_columns(self, story: list[Phase | Gap]) -> int:
        """No more than the captions need, since a narrower picture can be shown larger."""
        steps = [step for item in story if isinstance(item, Phase) for step in item.steps]
        captions = [caption for step in steps for caption in captions_of(step, self.steps)]
        texts = [text for caption in captions for text in (caption.title, caption.types(COLUMNS))]
        return min(COLUMNS - 2, max([FEWEST_COLUMNS, *map(words.columns, texts)]))

    def _key(self, step: Step, column: Column | None = None) -> str:
        keys = self.keys[step.id]
        keys.append(f"{key_of(step)}-{len(keys)}")
        if column and column.clients:
            self.drawing.columns[keys[-1]] = column.positions
        return keys[-1]

    def _lend_keys(self) -> None:
        """A zip or a selection has no place here, so it lights the step that it prepares."""
        for step in reversed(self.steps.values()):
            for source in step.inputs:
                if not self.keys[source]:
                    self.keys[source] = self.keys[step.id]

    def _band(self, phase: Phase) -> None:
        tone, layout = theme.tone_of(phase.where), self.layout
        inner = HEADER + ROW * len(phase.steps) + (0 if phase.steps else 6)
        height = inner + 2 * PADDING
        layout.box(0, self.top, self.width, height, style="rounded,filled", fillcolor=tone.wash)
        name = phase.where.upper()
        count = {"server": "×1", "clients": f"×{len(self.run.clients):,}"}.get(phase.where, "")
        rows = [Row(Text(name, 13 if count else 11, tone.ink, bold=True))]
        rows += [Row(Text(count, 13, tone.ink))] if count else []
        layout.box(4, self.top, FIGURE_LEFT - 6, height, rows)

        columns = self.columns
        if phase.where == "clients":
            everyone = words.held(self.run.clients, range(len(self.run.clients)), 60)
            self.drawing.lines.append(f"{name} {count}: {everyone}")
        else:
            holder = "server" if phase.where == "server" else "no placement"
            columns = [single_column(holder)]
            self.drawing.lines.append(f"{name} {count}")
        top = self.top + PADDING
        for column in columns:
            style = card(tone)
            if len(column.clients) != 1 and phase.where == "clients":
                style["style"] += ",dashed"
            layout.box(column.left, top, column.width, inner, [], **style)
            title = Row(Text(column.name, 13, tone.ink, bold=True), align="CENTER")
            key = f"column{column.left:.0f}-{top:.0f}"
            layout.box(column.left, top + 3, column.width, HEADER, [title], id=key)
            if column.positions:
                self.drawing.columns[key] = column.positions
        for index, step in enumerate(phase.steps):
            for column in columns:
                self._pill(step, column, top + HEADER + ROW * index, tone)
            self._caption(step, top + HEADER + ROW * index, "  ")
        if phase.idle:
            text = "no step ran here"
            if self.run.error:
                text = f"the call {words.ended(self.run.error)} before any step here"
            row = Row(Text(text, 13, theme.MUTED))
            layout.box(CAPTION_LEFT, self.top, self.caption_width, height, [row])
            self.drawing.lines.append(f"  {text}")
        self.top += height

    def _pill(self, step: Step, column: Column, top: float, tone: theme.Tone) -> None:
        """Code is a box with an outline; data that was handed in is one without."""
        name = pill_name(step)
        style = {"style": "filled", "fillcolor": tone.wash}
        ink = theme.MUTED
        if not step.is_boundary:
            style, ink = card(tone, theme.PAPER), theme.INK
        anyone = not (step.failed_clients and column.clients)
        blamed = anyone or not column.clients.isdisjoint(step.failed_clients)
        if step.error and blamed:
            style = card(theme.FAILED, failed=True)
            name, ink = f"{theme.CROSS} {name}", theme.FAILED.ink
        size = 13 if words.columns(name) * 7 < column.width - 14 else 10.5
        text = Text(words.clip(name, int((column.width - 12) / (size * 0.53))), size, ink)
        row = Row(text, align="CENTER", tooltip=step.name)
        self.layout.box(
            column.left + 5,
            top + 4,
            column.width - 10,
            ROW - 11,
            [row],
            id=self._key(step, column),
            **style,
        )

    def _caption(self, step: Step, top: float, bullet: str) -> None:
        ink = theme.FAILED.ink if step.error else theme.INK
        tooltip = [" → ".join(filter(None, [step.operand_type, step.result_type]))]
        tooltip += [step.source.quote()] if step.source else []
        tooltip += [step.error] if step.error else []
        rows = []
        for caption in captions_of(step, self.steps):
            title = Text(words.clip(caption.title, COLUMNS), 13, ink, bold=not step.is_boundary)
            types = Text(caption.types(COLUMNS), 12, theme.MUTED, mono=True)
            rows += [Row(title, padding=0), Row(types, tooltip="\n".join(tooltip), padding=0)]
            self.drawing.lines.append(f"{bullet}{caption.title}: {caption.types(80)}")
        height = self._height(step) - 2
        self.layout.box(CAPTION_LEFT, top, self.caption_width, height, rows, id=self._key(step))

    def _height(self, step: Step) -> int:
        return ROW * len(captions_of(step, self.steps))

    def _crossing(self, phase: Phase) -> None:
        captions = sum(map(self._height, phase.steps))
        height = max(56, captions + 12)
        down = phase.where == "down"
        tone = theme.SERVER if down else theme.CLIENTS
        tone = theme.FAILED if any(step.error for step in phase.steps) else tone
        top, bottom = self.top - PADDING, self.top + height + PADDING - 1
        for column in self.columns:
            hub = MIDDLE + (column.middle - MIDDLE) * 0.25
            start, end = (hub, column.middle) if down else (column.middle, hub)
            key = self._key(phase.steps[0], column)
            for step in phase.steps[1:]:
                self.keys[step.id].append(key)
            self.layout.arrow(
                (start, top),
                (end, bottom),
                id=key,
                color=tone.line,
                penwidth="2.2",
                arrowsize="0.9",
                style="solid" if len(column.clients) == 1 else "dashed",
            )
        top = self.top + (height - captions) / 2
        for step in phase.steps:
            self._caption(step, top, "    ↓ ")
            top += self._height(step)
        self.top += height

    def _gap(self, gap: Gap) -> None:
        text = f"{gap.title}: {gap.contents}"
        row = Row(Text(words.clip(text, 100), 12, theme.MUTED), align="CENTER")
        style = card(theme.UNPLACED, theme.PAPER) | {"style": "rounded,dashed,filled"}
        self.layout.box(0, self.top + 8, self.width, 28, [row], id=key_of(gap), **style)
        self.keys.update({step.id: [key_of(gap)] for step in gap.steps})
        self.drawing.lines.append(text)
        self.top += 44

    def _result(self, step: Step) -> None:
        ink = theme.FAILED.ink if step.error else theme.MUTED
        name = Text(f"{theme.CROSS} result" if step.error else "returns", 12, ink, bold=True)
        self.layout.box(4, self.top + 4, FIGURE_LEFT - 6, 24, [Row(name)])
        text = short_type(step.result_type, int((self.width - FIGURE_LEFT) / PER_COLUMN) - 1)
        row = Row(Text(text, 12, ink, mono=True), tooltip=step.result_type)
        self.layout.box(
            FIGURE_LEFT, self.top + 4, self.width - FIGURE_LEFT, 24, [row], id=self._key(step)
        )
        self.drawing.lines.append(f"{name.text} {text}")
