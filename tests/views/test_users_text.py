"""Whatever users write stays text, in DOT, SVG, HTML and the terminal."""

import dataclasses
from html.parser import HTMLParser

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import fedlab as fl
from fedlab.language.source import SourceLine
from fedlab.views import words
from fedlab.views.pictures.steps.dataflow import computation_html, dataflow
from fedlab.views.reprs.context import context_html
from fedlab.views.reprs.summary import Summary
from fedlab.views.type_text import short_type
from tests.views.drawn import calls, placements, tree

AWKWARD = {
    "<script>": "<script>",
    "</TD>>": "</TD>>",
    "&amp;&": "&amp;&",
    "\"a'": "\"a'",
    r"\N\G\l": r"\N\G\l",
    "a\\": "a\\",
    "]]>-->": "]]>-->",
    "{{ 1 }}": "{{ 1 }}",
    "a\nb": r"a\nb",
    "\x00\x1b": r"\x00\x1b",
    "\ud800": r"\ud800",
    "\u202e": r"\u202e",
    "東京 Ωж": "東京 Ωж",
}
EACH = pytest.mark.parametrize(("text", "shown"), AWKWARD.items(), ids=map(ascii, AWKWARD))
SVG_TAGS = {"svg", "g", "a", "text", "path", "polygon"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def everywhere(run, text):
    """`run`, with `text` in every field that a user can fill."""
    replace, line = dataclasses.replace, SourceLine(text, 1, text)
    names = {"name": text, "function": text, "result_type": text, "operand_type": text}
    return replace(
        run,
        name=text,
        context=text,
        clients=[text, *run.clients[1:]],
        clients_from=text,
        error=text,
        steps=[
            replace(step, **names, source=line, error=step.error and text) for step in run.steps
        ],
        events=[replace(event, label=text, type=text) for event in run.events],
        executors={
            key: replace(executor, kind=text, thread=text, detail=text, process=text)
            for key, executor in run.executors.items()
        },
    )


@EACH
def test_in_a_small_hierarchy(call, seen, text, shown):
    picture = tree(everywhere(call("fanout_3"), text))
    drawn = seen(picture)
    assert shown in drawn.texts and drawn.tags <= SVG_TAGS
    assert picture.text.replace("\n", "").isprintable()


@EACH
def test_in_an_explained_compilation(text, shown):
    def inner(values):
        return fl.federated_sum(values)

    inner.__name__ = "a<script>b"
    called = fl.federated_computation(inner, fl.type_at_clients(tf.int32))
    before = fl.federated_computation(lambda x: called(x), fl.type_at_clients(tf.int32))

    def rewrite(comp):
        return called

    rewrite.__name__ = rewrite.__doc__ = text
    explained = fl.framework.explain_compilation(before, [rewrite])
    page = Page(explained._repr_html_())
    assert shown in page.text and "where a<script>b = " in page.text
    assert page.tags <= {"div", "strong", "span", "table", "tr", "td", "img"}
    assert shown in explained.text and explained.text.replace("\n", "").isprintable()


@EACH
def test_in_the_pictures_of_a_call(call, seen, capfd, text, shown):
    run = everywhere(call("failed"), text)
    capfd.readouterr()
    for picture in (tree(run), placements(run), calls(run, None)):
        drawn = seen(picture)
        assert f" of {shown}, round 1" in drawn.text
        assert shown in drawn.texts
        assert (text if "\n" in text else shown) in drawn.tooltips  # A tooltip has lines.
        assert drawn.tags <= SVG_TAGS
        assert shown in picture.text and picture.text.replace("\n", "").isprintable()
        assert Page(picture._repr_html_()).tags == {"img"}
    assert capfd.readouterr() == ("", "")


@EACH
def test_in_the_summary_and_the_context_card(call, text, shown):
    run = everywhere(call("failed"), text)
    for html in (Summary([run])._repr_html_(), context_html(text, [(text, text)])):
        page = Page(html)
        assert page.text.count(shown) >= 3 and "script" not in page.tags


@pytest.mark.parametrize("text", ["a<script>b", r"\N\G", "東京"])
def test_as_a_real_label_field_and_function_name(seen, text):
    def function(values):
        return fl.federated_broadcast(values)

    function.__name__ = text
    computation = fl.federated_computation(function, fl.type_at_server({text: tf.float32}))
    node = computation.to_building_block()
    assert f"<{text}=float32>@CLIENTS" in seen(dataflow(node)).texts
    assert Page(computation_html(node)).text.count(text) == 3

    total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(tf.int32))
    with fl.contexts.local(), fl.trace() as trace:
        total({text: 1, "": 2, (1, None): 3})
    assert {text, "''", "(1, None)"} <= set(seen(trace.placements()).texts)


@settings(deadline=None, max_examples=200)
@given(st.text(st.sampled_from("<>{}[](),=-@ a東\n"), max_size=200), st.integers(12, 60))
def test_any_type_text_fits_its_width(text, width):
    assert words.columns(short_type(text, width)) <= width


@pytest.mark.parametrize(
    ("text", "width", "short"),
    [
        ("{<a=int32,b=int32>}@CLIENTS", 27, "{<a=int32,b=int32>}@CLIENTS"),
        ("{<a=int32,b=int32,c=int32>}@CLIENTS", 26, "{<a=int32,…+2>}@CLIENTS"),
        ("<m=<w=int32[2,3],b=int32>@SERVER,n=int32>", 25, "<m=<…>@SERVER,n=int32>"),
        ("{<x=float32[?,64],y=int32[?]>*}@CLIENTS", 20, "{<…>*}@CLIENTS"),
        ("(<a=int32,b=int32,c=int32,d=int32> -> int32)", 30, "(<a=int32,…+3> -> int32)"),
    ],
)
def test_a_type_keeps_its_outline(text, width, short):
    assert short_type(text, width) == short
