import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.views.pictures.steps.dataflow import computation_html, dataflow
from fedlab.views.pictures.steps.ir_steps import MAX_OPENED_STEPS, read_steps


def steps_of(node):
    return read_steps(node)[0]


def outline(steps):
    """The steps and the arrows between them, without their ids."""
    place = {step.id: index for index, step in enumerate(steps)}
    return [
        (step.kind, step.result_type, place.get(step.parent))
        + (() if step.kind == "call" else tuple(sorted(place[i] for i in step.inputs)))
        for step in steps
    ]


@pytest.mark.parametrize(
    ("program", "name"), [("one_round", "three"), ("two_rounds", "nested"), ("halve", "plain")]
)
def test_the_ir_foretells_the_steps_of_a_real_call(programs, call, program, name):
    assert outline(steps_of(programs[program].to_building_block())) == outline(call(name).steps)


def test_it_shows_names_and_types(programs, seen):
    drawn = seen(dataflow(programs["one_round"].to_building_block()))
    assert {"Dataflow of one_round", "train", "readings", "{float32}@CLIENTS"} <= set(drawn.texts)


def test_a_computation_without_parameters_has_no_argument():
    one = fl.federated_computation(lambda: fl.federated_value(1, fl.SERVER))
    assert [step.kind for step in steps_of(one.to_building_block())] == ["place", "result"]


def test_a_long_program_folds(programs, seen):
    drawn = seen(dataflow(programs["long"](2000).to_building_block()))
    assert "more steps" in drawn.text and len(drawn.texts) < 200


def test_calls_that_double_at_each_level_stay_within_the_budget(programs, seen):
    def twice(inner):
        return fl.federated_computation(lambda x: inner(inner(x)), tf.float32)

    program = programs["halve"]
    for _ in range(16):
        program = twice(program)
    node = program.to_building_block()
    assert len(steps_of(node)) < MAX_OPENED_STEPS + 100
    drawn = seen(dataflow(node))
    assert "Folded: the steps inside" in drawn.text and len(drawn.texts) < 300


def test_a_cells_result_has_the_name_the_signature_and_an_image(programs):
    html = computation_html(programs["halve"].to_building_block())
    assert "<strong>halve</strong>" in html and "(float32 -&gt; float32)" in html
    assert '<img src="data:image/svg+xml;base64,' in html


def test_operators_name_the_functions_that_they_use(programs, seen):
    assert {"uses halve", "uses update"} <= set(seen(programs["fold_halves"].dataflow()).texts)
    assert "uses row" in seen(programs["lookup"].dataflow()).texts
    assert "uses" not in programs["one_round"].dataflow().text


def test_data_shows_its_uri_wherever_it_is_loaded(programs):
    @fl.federated_computation
    def loads():
        own = fl.federated_computation(lambda: fl.data("own", tf.float32))
        return fl.federated_eval(own, fl.CLIENTS), programs["halve"](fl.data("one", tf.float32))

    text = loads.dataflow().text
    assert "uses data('own')" in text and "halve [TensorFlow] ← data('one')" in text
