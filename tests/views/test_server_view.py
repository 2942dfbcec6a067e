import dataclasses

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.views.analysis.disclosure import items_of
from fedlab.views.pictures.server_view import server_view


def fates(run):
    found = {}
    for item in items_of(run):
        found.setdefault(item.fate, []).append(item.name)
    return found


@pytest.mark.parametrize("name", ["three", "workers", "reference", "weighted"])
def test_fields_are_named_after_what_made_them(call, name):
    assert fates(call(name)) == {
        "down": ["model"],
        "up": ["train.delta", "train.count"],
        "stayed": ["readings"],
    }


def test_crossings_have_their_operator_and_bytes(call, seen):
    texts = seen(server_view(call("three"))).texts
    assert {"federated_mean", "the program gets only their sum"} <= set(texts)
    assert texts.count("4 B each, 12 B in all") == 3
    assert "as its weight in the mean" in seen(server_view(call("weighted"))).texts


def test_a_select_shows_its_keys_to_the_server(call):
    assert fates(call("select")) == {"up": ["keys", "sequence_sum"], "down": ["federated_select"]}


def test_a_secure_sum_is_called_simulated_and_its_input_does_not_stay(call, seen):
    assert fates(call("secure")) == {"up": ["votes"]}
    text = seen(server_view(call("secure"))).text
    assert "federated_secure_sum (simulated)" in text and "Nothing is encrypted" in text
    assert "the server saw these" not in text


def test_a_secure_select_is_called_simulated_both_ways(call, seen):
    run = call("secure_select")
    assert fates(run) == {"up": ["keys", "sequence_sum"], "down": ["federated_secure_select"]}
    drawn = seen(server_view(run))
    assert drawn.texts.count("federated_secure_select (simulated)") == 2
    assert "here they arrive in the clear" in drawn.texts and "Nothing is encrypted" in drawn.text
    assert "simulated" not in seen(server_view(call("select"))).text


def test_a_constant_that_goes_up_is_named_after_what_placed_it():
    count = fl.federated_computation(lambda: fl.federated_sum(fl.federated_value(1, fl.CLIENTS)))
    with fl.contexts.local(default_num_clients=2), fl.trace() as trace:
        count()
    assert fates(trace.runs[0]) == {"up": ["federated_value"]}


def test_after_a_failure_nothing_went_up(call):
    assert "Sent up: nothing" in server_view(call("failed")).text


def test_what_is_returned_and_what_left_under_another_name(shared_contexts):
    @fl.tf_computation(tf.float32)
    def split(x):
        return {"copy": x, "twice": 2 * x, "square": x * x}

    @fl.federated_computation(fl.type_at_clients(tf.float32))
    def leak(x):
        parts = fl.federated_map(split, x)
        return fl.federated_sum(parts["copy"]), parts["twice"]

    with fl.framework.get_context_stack().install(shared_contexts("flat")), fl.trace() as trace:
        leak([3.0, 4.0])
    assert fates(trace.runs[0]) == {
        "up": ["split.copy"],
        "returned": ["split.twice"],
        "stayed": ["x", "split.square"],
    }
    [line] = [line for line in trace.server_view().text.splitlines() if "equal to" in line]
    assert line.startswith("  x:") and "split.copy, which left" in line
    svg = trace.server_view().svg
    assert ">but it equals what left as<" in svg and "…" not in svg
    assert "some left as a copy" in svg and "Never left" not in svg


def test_so_do_rows_of_different_lengths_and_a_copy_that_is_returned(shared_contexts):
    rows = fl.TensorType(tf.float32, [None])
    copy = fl.tf_computation(lambda x: {"same": x}, rows)
    middle = fl.tf_computation(lambda x: tf.where(x == 2, 0.0, x), rows)

    def text_of(function):
        program = fl.federated_computation(
            lambda x: fl.federated_map(function, x), fl.type_at_clients(rows)
        )
        with fl.framework.get_context_stack().install(shared_contexts("flat")), fl.trace() as trace:
            program([[1.0], [], [2.0, 3.0]])
        return trace.server_view().text

    assert ".same, which left" in text_of(copy)
    assert "which left" not in text_of(middle)


def test_the_picture_folds_and_the_text_lists(call, seen):
    picture = server_view(call("many_tensors"))
    assert "100 fields" in seen(picture).texts and "x.layer_99" in picture.text
    assert seen(server_view(call("wide"))).height < 700


def test_it_says_why_there_is_nothing_to_draw(call):
    assert "placed nothing" in server_view(call("plain")).text
    assert "did not record" in server_view(dataclasses.replace(call("three"), step_values={})).text
