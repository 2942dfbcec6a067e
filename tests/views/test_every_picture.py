"""What holds for each view of each kind of call."""

import dataclasses

import pytest

from fedlab.records.model import Run, Span
from fedlab.views.explorer.narration import action, narrate_step
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.placements.view import draw_placements
from fedlab.views.pictures.steps.calls import draw_calls
from fedlab.views.pictures.tree.view import draw_tree
from tests.views.drawn import calls, placements, tree

VIEWS = pytest.mark.parametrize("view", [tree, placements, calls])


@VIEWS
def test_it_is_titled_has_a_legend_and_fits_a_page(any_call, view, seen):
    picture = view(any_call)
    drawn = seen(picture)
    title = f"of {any_call.name}, round 1"
    assert title in drawn.text and title in picture.text
    if any_call.executors or view is not tree:
        assert {"server", "clients", "unplaced"} <= {text.strip() for text in drawn.texts}
    assert ("✗" in drawn.text) == ("✗" in picture.text) == bool(any_call.error)
    assert drawn.width < (1300 if any_call.name == "wide" else 1000)
    assert len(picture.text.splitlines()) < 150


def test_steps_and_executors_light_parts_that_are_in_the_picture(any_call, seen):
    steps = {event.step for event in any_call.events} - {None}
    steps -= {step.id for step in any_call.steps if step.kind == "call"}
    for drawing, shown in [
        (draw_tree(any_call), any_call.executors),
        (draw_placements(any_call), steps),
        (draw_calls(any_call, brief=True), steps),
    ]:
        assert {key for keys in drawing.keys.values() for key in keys} <= seen(Picture(drawing)).ids
        assert all(map(drawing.keys.get, shown))


def test_every_event_is_told_in_one_line(any_call):
    for event in any_call.events[:2000]:
        sentence = action(event)
        assert sentence.isprintable() and len(sentence) < 400
        assert ("failed" in sentence) == bool(event.error)


def test_every_step_is_told_in_one_line(any_call):
    for step in any_call.steps:
        sentence = narrate_step(step)
        assert sentence.isprintable() and len(sentence) < 400
        assert ("failed" in sentence) == bool(step.error)


@VIEWS
def test_a_call_in_which_nothing_ran_says_so(view, seen):
    picture = view(Run("empty"))
    assert seen(picture).texts[-1] == picture.text.splitlines()[-1]
    assert picture.text.endswith(("No executor ran.", "recorded no steps."))


@VIEWS
def test_dropped_events_do_not_change_the_picture(call, view):
    run = call("three")
    assert view(dataclasses.replace(run, events=[])).dot == view(run).dot


@pytest.mark.parametrize("view", [placements, calls])
def test_a_retried_call_shows_its_last_attempt(call, view):
    lost, good = sorted([call("failed"), call("three")], key=lambda run: run.start)
    spans = [Span("invoke", lost.start, lost.end, "a lost worker"), *good.spans]
    text = view(dataclasses.replace(good, steps=lost.steps + good.steps, spans=spans)).text
    assert "2 attempts" in text and "The one before ended in a lost worker" in text
    assert text.count("federated_broadcast") == view(good).text.count("federated_broadcast")
