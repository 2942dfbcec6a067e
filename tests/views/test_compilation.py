import html

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.views.reprs.compilation import MAX_LINES_SHOWN

explain = fl.framework.explain_compilation
AT_CLIENTS = fl.type_at_clients(tf.float32)


def changes(stage):
    return [line for line in stage.text.splitlines() if line.startswith(("+", "-"))]


@pytest.fixture
def wasteful(programs):
    def make(length):
        @fl.federated_computation(AT_CLIENTS)
        def program(values):
            for _ in range(length):
                values = fl.federated_map(programs["halve"], values)
            fl.federated_max(values)
            return fl.federated_sum(values)

        return program

    return make


def test_an_unused_step_goes_from_the_text_and_the_graph(wasteful):
    explained = explain(wasteful(0))
    bind, remove = explained
    assert (bind.changed, remove.name) == (False, "remove_unused")
    assert changes(remove) == ["-  v1 = federated_max(values)"]
    assert "federated_max" in remove.before.graph.svg
    assert "federated_max" not in remove.after.graph.svg
    page = explained._repr_html_()
    assert page.count("<img") == 2 and page.count("It changed nothing") == 1
    assert "-   v1 = federated_max(values)" in page


def test_fusing_shows_in_the_text_and_the_graph(programs):
    halve = programs["halve"]
    quarter = fl.federated_computation(lambda x: halve(halve(x)), tf.float32)
    program = fl.federated_computation(lambda x: fl.federated_map(quarter, x), AT_CLIENTS)
    fuse = explain(program, transform_math_to_tf=True)[-1]
    assert [line.count("halve") for line in changes(fuse)] == [2, 0]
    assert "uses halve ×2" in fuse.before.graph.text and "uses" not in fuse.after.graph.text


def test_the_body_that_replaces_a_secure_sum_is_spelled_out(programs):
    (stage,) = explain(programs["secure"], [fl.framework.replace_secure_intrinsics_with_bodies])
    added = changes(stage)
    assert added[0].startswith("+where federated_secure_sum = ")
    assert any("federated_sum(" in line for line in added)
    assert "check_range" in stage.after.graph.text


def test_a_long_program_is_shown_where_it_changed(wasteful):
    page = html.unescape(explain(wasteful(200))[1]._repr_html_())
    assert "= federated_max(" in page and "more lines" in page
    assert page.count("monospace") <= 2 * (MAX_LINES_SHOWN + 2)


def test_no_passes(wasteful):
    explained = explain(wasteful(0), [])
    assert explained.text == "No passes ran." and explained.text in explained._repr_html_()
