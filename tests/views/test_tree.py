import asyncio
import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.views.analysis.stacks import MAX_STACKS, stacks_of
from fedlab.views.pictures.tree.view import draw_tree
from tests.fastpaths import test_chunks
from tests.views.drawn import tree


def test_three_clients_have_a_box_each_with_threads_and_counts(call, seen):
    run = call("three")
    drawn = seen(tree(run))
    assert {"SERVER", "CLIENT ann", "CLIENT bo", "CLIENT cy"} <= set(drawn.texts)
    rows = list(zip(drawn.texts, drawn.texts[1:], strict=False))
    for executor in run.executors.values():
        assert (executor.kind, str(executor.counts.total())) in rows
        assert executor.thread in drawn.text
    assert "Folded" not in drawn.text


def test_folding_loses_no_executor(any_call):
    stacks = [stack for root in stacks_of(any_call) for stack in root.walk()]
    drawn = [executor.id for stack in stacks for chain in stack.chains for executor in chain]
    assert sorted(drawn) == sorted(any_call.executors)


def test_workers_are_processes_of_their_own_with_aggregators(call, seen):
    run = call("workers")
    drawn = seen(tree(run))
    for executor in run.executors.values():
        assert f"{executor.process} · pid {executor.pid}" in drawn.texts
    assert drawn.texts.count("SERVER") == 1
    assert drawn.texts.count("aggregator") == drawn.texts.count("5 CLIENTS") == 2


def test_leaves_show_their_ranges(call):
    text = tree(call("thousand")).text
    assert "CLIENTS 0 … " in text and " … 999 (" in text


def test_a_hierarchy_folds_level_by_level_and_has_one_server(call, seen):
    drawn = seen(tree(call("deep")))
    assert {"2 groups, for 37 clients", "4 groups, for 37 clients"} <= set(drawn.texts)
    assert drawn.texts.count("SERVER") == 1
    assert "Folded" in drawn.text


def test_a_failed_client_is_not_folded_away(call):
    members = [line for line in tree(call("failed_among_many")).text.splitlines() if " - " in line]
    assert [line.split()[3] for line in members if "✗" in line] == ["17"]


def test_an_event_lights_the_range_that_holds_its_client(call):
    run = call("failed_among_many")
    keys = draw_tree(run).keys

    def lit(client):
        return keys[next(event.executor for event in run.events if event.clients == (client,))]

    assert lit(5) == lit(10) != lit(17)


def test_executors_that_are_all_unlike_stay_within_the_budget(call, seen):
    run = call("deep")
    unlike = {key: dataclasses.replace(e, kind=f"Kind_{key}") for key, e in run.executors.items()}
    run = dataclasses.replace(run, executors=unlike)
    assert sum(1 for root in stacks_of(run) for _ in root.walk()) <= MAX_STACKS
    assert "more executors below" in seen(tree(run)).text
    drawing = draw_tree(run)
    assert drawing.keys.keys() == run.executors.keys()


def test_a_users_executor_driven_by_hand_is_drawn(seen):
    class Mine(EagerTFExecutor):
        def describe(self):
            return "home-made"

    with fl.trace() as trace, ThreadPoolExecutor() as pool:  # Playwright may have this one's loop.
        pool.submit(asyncio.run, Mine().create_value(1.0, tf.float32)).result()
    assert {"Mine", "(home-made)"} <= {text.strip() for text in seen(trace.tree()).texts}
    assert "Mine.create_value" in trace.calls(1).text
    assert "Mine" in repr(trace)


def test_a_small_hierarchy_shows_its_real_branching(call, seen):
    picture = tree(call("fanout_3"))
    drawn = seen(picture)
    groups = sorted(text[-1] for text in drawn.texts if text.startswith("group of"))
    assert groups == list("223346")
    assert (drawn.texts.count("aggregator"), drawn.texts.count("SERVER")) == (6, 1)
    assert picture.svg.count('class="edge"') == 6 + 10
    assert "Folded" not in drawn.text and "EagerTFExecutor" in drawn.text
    outline = [line.partition(":")[0] for line in picture.text.splitlines()]
    start = outline.index("└─ group of 4")
    assert outline[start + 1 : start + 6] == [
        "   ├─ aggregator",
        "   ├─ group of 2",
        "   │  ├─ aggregator",
        "   │  ├─ client 6",
        "   │  └─ client 7",
    ]


@pytest.mark.parametrize("name", ["fanout_3", "fanout_2"])
def test_a_small_hierarchy_has_each_client_in_order(call, name):
    run = call(name)
    found = re.findall(r'x="(\S+)" y="(\S+)"[^>]*>client (\d+)<', tree(run).svg)
    found.sort(key=lambda label: (round(float(label[1])), float(label[0])))
    assert [int(client) for _, _, client in found] == list(run.clients)


def test_a_small_hierarchy_marks_the_way_to_a_failure(call, seen):
    marked = [text for text in seen(tree(call("fanout_4_failed"))).texts if text.startswith("✗")]
    assert sorted(marked[1:]) == ["✗ client 6", "✗ group of 4", "✗ top level, for 16 clients"]


def test_longer_stacks_show_every_layer(call, seen):
    assert seen(tree(call("sizing"))).texts.count("SizingExecutor") == 3
    assert seen(tree(call("caching"))).texts.count("CachingExecutor") == 4


def test_the_reference_context_says_that_it_has_no_executors(call, seen):
    run = call("reference")
    assert "has no executors" in seen(tree(run)).text and "has no executors" in tree(run).text


def test_chunks_are_named_and_are_no_aggregators(monkeypatch):
    test_chunks.limit(monkeypatch, 1000, 8000)
    _, trace = test_chunks.call([3.0] * 40)
    text = trace.tree().text
    assert "aggregator" not in text
    for view in (text, trace.timeline().text):
        assert re.search(r"The clients ran in \d+ chunks", view)
