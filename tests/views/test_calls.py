import dataclasses
import re

import pytest

from fedlab.views.pictures.steps.operations import Outline
from tests.views.drawn import calls


def test_depth_zero_is_the_steps_with_their_lines_and_no_operations(call, seen):
    run = call("three")
    picture = calls(run)
    drawn = seen(picture)
    assert {step.name for step in run.steps} <= set(drawn.texts)
    assert re.search(r"line \d+: delta = fl.federated_mean\(outputs.delta\)", drawn.text)
    assert picture.svg.count('class="edge"') == sum(len(step.inputs) for step in run.steps)
    assert "create_" not in drawn.text


def test_each_depth_unfolds_one_more_level(call):
    run = call("three")
    texts = [calls(run, depth).text for depth in range(6)]
    sizes = [text.count("\n") for text in texts]
    assert sizes == sorted(set(sizes))
    assert "ReferenceResolving." in texts[1] and "Federating." not in texts[1]
    assert "Federating." in texts[2] and "EagerTF." not in texts[4]
    assert "EagerTF.create_call(train) ×3" in texts[5]


def test_all_depths_account_for_every_event(any_call):
    outline = Outline(any_call, None)
    steps = [None, *(step.id for step in any_call.steps)]
    assert sum(part.count for step in steps for part in outline.beneath(step)) == len(
        any_call.events
    )


def test_a_child_listed_before_its_parent_still_lies_beneath_it(call):
    run = call("three")
    backwards = calls(dataclasses.replace(run, events=run.events[::-1]), None)
    assert sorted(backwards.text.splitlines()) == sorted(calls(run, None).text.splitlines())


def test_like_operations_fold_over_clients(call):
    assert "EagerTF.create_call(train) ×20" in calls(call("unbatched"), None).text
    assert re.search(r"\(train\) ×\d+ for 1,000 clients", calls(call("thousand"), None).text)
    assert "✗ EagerTF.create_call(train) ×3, 1 failed" in calls(call("failed"), None).text


def test_operations_have_a_budget(call, monkeypatch):
    monkeypatch.setattr("fedlab.views.pictures.steps.calls.MAX_OPERATIONS", 50)
    text = calls(call("deep"), None).text
    assert len(re.findall(r"\.(create_|compute)", text)) in range(30, 51)
    assert "more operations" in text and "not listed" in text


def test_a_nested_computation_frames_its_steps(call):
    picture = calls(call("nested"))
    assert picture.svg.count('class="cluster"') == 2
    assert "\none_round [federated computation]" in picture.text
    assert "\n    train [federated_map]" in picture.text


def test_a_failure_in_the_middle_of_a_long_program_stays_in_view(call, seen):
    run = call("long")
    steps = list(run.steps)
    steps[30] = dataclasses.replace(steps[30], error="It broke.")
    drawn = seen(calls(dataclasses.replace(run, steps=steps)))
    assert f"✗ {steps[30].name}" in drawn.texts
    assert drawn.text.count("more steps") == 2 and "Folded" in drawn.text


def test_dropped_events_are_owned_up_to(call):
    run = call("three")
    assert (
        f"dropped {len(run.events)} operations"
        in calls(dataclasses.replace(run, events=[]), 1).text
    )


@pytest.mark.parametrize(
    ("depth", "error"), [(-1, ValueError), (1.5, TypeError), ("2", TypeError), (True, TypeError)]
)
def test_a_bad_depth_is_refused(call, depth, error):
    with pytest.raises(error, match="None for all"):
        calls(call("three"), depth)


def test_steps_say_what_sets_their_operator_apart(call):
    assert "federated_mean [weighted]" in calls(call("weighted")).text
    assert "federated_select [keys up, parts down]" in calls(call("select")).text
    assert "TensorFlow" not in calls(call("sequence")).text


def test_a_secure_sum_is_simulated_and_quotes_its_line_once(call):
    text = calls(call("secure")).text
    assert "federated_secure_sum [simulated]" in text and "    check_range" in text
    assert text.count("fl.federated_secure_sum(votes, 10)") == 1


def test_the_reference_context_has_no_operations_to_list(call):
    assert "no executors" in calls(call("reference"), depth=1).text
